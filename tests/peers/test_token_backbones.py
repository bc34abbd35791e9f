"""ViT, DINOv2 and ConvNeXt against timm: gradients and AdamW steps, beside timm's own in fp64."""

import copy
import json
import subprocess

import h5py
import numpy as np
import onnx
import onnxruntime
import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch_models import BUILD, augmented, run, write_classes

torch.set_num_threads(1)

STEPS, RATE, DECAY, LAYER_DECAY = 3, 1e-3, 0.05, 0.75
VIT = {"embed_dim": 64, "depth": 3, "num_heads": 2, "patch_size": 8, "dynamic_img_size": True}
THIN = {"width": 64, "depth": 3, "heads": 2, "patch": 8}
CONVNEXT = {"dims": (8, 16, 32, 64), "depths": (1, 1, 4, 1)}
# timm's model and its arguments, and our keys. The images are 48x40.
CASES = {
    "vit": (
        "vit_tiny_patch16_224",
        VIT | {"img_size": (48, 40)},
        THIN | {"backbone": "vit_tiny", "position_grid": [6, 5]},
    ),
    "dinov2-more-positions": (
        "vit_small_patch14_dinov2",
        VIT | {"img_size": 32},
        THIN
        | {"backbone": "dinov2_small", "position_grid": [4, 4], "position_resize": "antialiased"},
    ),
    "registers-fewer-positions": (
        "vit_small_patch14_reg4_dinov2",
        VIT | {"img_size": 104},
        THIN | {"backbone": "dinov2_small", "position_grid": [13, 13], "registers": 4},
    ),
    "convnext-filters": (
        "convnext_atto",
        CONVNEXT,
        {"backbone": "convnext_atto", "width": 8, "blocks": [1, 1, 4, 1]},
    ),
    "convnext-matrices": (
        "convnext_tiny",
        CONVNEXT,
        {"backbone": "convnext_tiny", "width": 8, "blocks": [1, 1, 4, 1]},
    ),
}


def our_name(name):
    module, _, leaf = name.rpartition(".")
    return f"fc.{leaf}" if module in ("head", "head.fc") else name


def layers_above(name):
    """As the authors of MAE and of ConvNeXt count, for these thin models."""
    words = name.split(".")
    if words[0] == "blocks":
        return 3 - int(words[1])
    if words[0] == "stages":
        within = int(words[3]) // 3 if words[2] == "blocks" else 0
        return (5, 4, 3, 1)[int(words[1])] - within
    return {"head": 0, "norm": 0, "stem": 6}.get(words[0], 4)


class Peer:
    def __init__(self, model, dtype):
        self.model, self.dtype = copy.deepcopy(model).to(dtype), dtype
        self.parameters = {our_name(k): p for k, p in self.model.named_parameters()}
        groups = [
            {
                "params": [p],
                "lr": RATE * LAYER_DECAY ** layers_above(name),
                "weight_decay": DECAY if p.ndim in (2, 4) else 0,
            }
            for name, p in self.model.named_parameters()
        ]
        # At the usual 1e-8, a key's bias takes full steps on a gradient that is only rounding.
        self.optimizer = torch.optim.AdamW(groups, eps=1e-5)

    def step(self, batch):
        pairs = zip(batch["pixels"], batch["augmentations"], strict=True)
        images = torch.stack([augmented(*pair) for pair in pairs]).to(self.dtype)
        self.optimizer.zero_grad()
        F.cross_entropy(
            self.model(images), torch.from_numpy(batch["labels"][...]).long()
        ).backward()
        self.optimizer.step()


def errors(tensors, exact, start=None):
    """Each tensor's, in proportion to the exact one or to its change."""
    return {
        name: float((tensors[name] - t).norm() / (t - start[name] if start else t).norm())
        for name, t in exact.items()
    }


def assert_as_close(what, ours, single):
    worst = max(ours, key=ours.get)
    print(
        f"{what}: {ours[worst]:.1e} from fp64, where PyTorch's fp32 is {max(single.values()):.1e}"
    )
    # Another order of sums moves one tensor's rounding error by a small factor.
    assert ours[worst] <= 2 * max(single.values()), worst


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    run("lockstep", "pack", write_classes(folder / "source"), "--out", folder / "shards")
    return folder / "shards"


@pytest.mark.parametrize("case", CASES)
def test_gradients_and_adamw_steps_are_as_close_to_fp64_as_pytorchs(case, shards, tmp_path):
    name, arguments, keys = CASES[case]
    torch.manual_seed(0)
    model = timm.create_model(name, num_classes=5, **arguments)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    start = {our_name(k): p.detach() for k, p in model.named_parameters()}
    save_file({f"model/{k}": t.contiguous() for k, t in start.items()}, tmp_path / "start")
    optimizer = {
        "kind": "adamw",
        "weight_decay": DECAY,
        "layer_decay": LAYER_DECAY,
        "epsilon": 1e-5,
    }
    recipe = {"task": "classify", "batch": 8, "image.size": [48, 40], "model": keys}
    text = json.dumps(recipe | {"optimizer": optimizer})
    run("tests/step_probe", text, shards, RATE, STEPS, tmp_path / "trace.h5", tmp_path / "start")

    exact, single = Peer(model, torch.float64), Peer(model, torch.float32)
    with h5py.File(tmp_path / "trace.h5") as trace:
        assert set(trace["1/gradient"]) == set(start)
        for step in range(1, STEPS + 1):
            for peer in exact, single:
                peer.step(trace[f"{step}/batch"])
            if step == 1:
                gradients = {k: p.grad for k, p in exact.parameters.items()}
                ours = {k: torch.from_numpy(trace[f"1/gradient/{k}"][...]) for k in start}
                theirs = {k: p.grad for k, p in single.parameters.items()}
                assert_as_close("gradients", errors(ours, gradients), errors(theirs, gradients))
        ours = {k: torch.from_numpy(trace[f"{STEPS}/state/model/{k}"][...]) for k in start}
    with torch.no_grad():
        last = exact.parameters
        assert_as_close("steps", errors(ours, last, start), errors(single.parameters, last, start))


def test_the_other_token_ops_agree_with_pytorch_and_onnx_runtime(tmp_path):
    torch.manual_seed(0)
    x = torch.randn(2, 5, 24)
    picks = torch.tensor([[8, 0, 8, -3], [9, 4, 11, 2]], dtype=torch.int32)
    heads = x.reshape(2, 5, 3, 8).transpose(1, 2)
    mixed = (heads @ heads.mT).softmax(-1).mT @ heads
    tokens = F.scaled_dot_product_attention(heads, mixed, heads, scale=0.6)
    tokens = tokens[:, :, 1:4].reshape(2, 9, 8)
    inside = ((picks >= 0) & (picks < 9))[..., None]
    expected = torch.take_along_dim(tokens, picks.clamp(0, 8).long()[..., None], 1) * inside

    save_file({"x": x, "picks": picks}, tmp_path / "in")
    command = [BUILD / "tests/tokens_probe", tmp_path / "in", tmp_path / "out.h5"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    with h5py.File(tmp_path / "out.h5") as out:
        np.testing.assert_allclose(out["y"][...], expected, atol=1e-5)
        constants = [onnx.numpy_helper.from_array(v[...], k) for k, v in out["constants"].items()]
    make = onnx.helper
    nodes = [make.make_node(op, i, [o], **more) for op, i, o, more in map(json.loads, lines)]
    kinds = {"x": onnx.TensorProto.FLOAT, "picks": onnx.TensorProto.INT32}
    inputs = [make.make_tensor_value_info(name, kind, None) for name, kind in kinds.items()]
    graph = make.make_graph(
        nodes, "ops", inputs, [make.make_empty_tensor_value_info("y")], constants
    )
    model = make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (theirs,) = session.run(None, {"x": x.numpy(), "picks": picks.numpy()})
    np.testing.assert_allclose(theirs, expected, atol=1e-5)
