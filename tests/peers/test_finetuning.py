"""Fine-tuning against timm and PyTorch."""

import json

import h5py
import pytest
import torch
from timm.models.vision_transformer import VisionTransformer
from timm.optim import param_groups_layer_decay
from torch_models import run, write_classes

RECIPE = {
    "task": "classify",
    "batch": 8,
    "image.size": [32, 32],
    "model": {"backbone": "vit_tiny", "width": 32, "depth": 3, "patch": 8, "position_grid": [4, 4]},
}
RATE = 0.01


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    run("lockstep", "pack", write_classes(folder / "source"), "--out", folder / "shards")
    return folder / "shards"


def traced(shards, path, settings, steps):
    run("tests/step_probe", json.dumps(RECIPE | settings), shards, RATE, steps, path)
    return h5py.File(path)


def for_timm(group):
    return {
        "head" + name[2:] if name.startswith("fc.") else name: torch.from_numpy(data[...])
        for name, data in group.items()
    }


def thin_vit(state):
    model = VisionTransformer(32, 8, num_classes=5, embed_dim=32, depth=3, num_heads=1)
    model.load_state_dict(for_timm(state))
    return model


def test_adamw_with_timms_groups(shards, tmp_path):
    settings = {"optimizer": {"kind": "adamw", "weight_decay": 5, "layer_decay": 0.65}}
    with traced(shards, tmp_path / "trace.h5", settings, 3) as trace:
        model = thin_vit(trace["0/state/model"])
        final_norm = list(model.norm.parameters())
        # timm counts the final norm to the last block; MAE and BEiT to the head, as we do.
        model.norm.requires_grad_(False)
        groups = param_groups_layer_decay(model, 5, model.no_weight_decay(), layer_decay=0.65)
        groups.append({"params": final_norm, "weight_decay": 0, "lr_scale": 1})
        optimizer = torch.optim.AdamW([g | {"lr": RATE * g["lr_scale"]} for g in groups])
        for step in (1, 2, 3):
            for name, gradient in for_timm(trace[f"{step}/gradient"]).items():
                model.get_parameter(name).grad = gradient
            optimizer.step()
        first, last = (for_timm(trace[f"{step}/state/model"]) for step in (0, 3))
    for name, theirs in model.named_parameters():
        allowed = 1e-5 * (theirs - first[name]).norm() + 3e-7 * theirs.norm()
        assert (last[name] - theirs).norm() <= allowed, name
        assert not torch.equal(first[name], last[name]), name
