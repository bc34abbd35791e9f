#!/usr/bin/env python3
"""Usage: tests/acceptance/fast_reid_parts.py FAST_REID_CHECKOUT [CASE]...

For ResNeSt, OSNet, ViT, the other norms and distillation, builds fast-reid's own model at its full
width with random weights, and gives Lockstep its config and its checkpoint. Compares the features
in evaluation, and the loss and every gradient of a training step, with fast-reid's in fp64.

Needs the packages of tests/peers/requirements.txt, and yacs, termcolor and tabulate.
"""

import json
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import torch
import yaml
from PIL import Image
from safetensors.numpy import save_file

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/peers"), *sys.argv[1:2]]

from rectifiers import OurRectifiers  # noqa: E402
from reid_models import flat  # noqa: E402
from test_reid_models import batch_of, tensors_of, worst_error  # noqa: E402
from torch_models import DEVIATION, MEAN, run, write_market  # noqa: E402

SIZE = [80, 48]
SMALL = {
    "INPUT.SIZE_TRAIN": SIZE,
    "INPUT.SIZE_TEST": SIZE,
    "INPUT.REA.ENABLED": False,
    "SOLVER.IMS_PER_BATCH": 8,
    "SOLVER.WARMUP_ITERS": 1,
    "SOLVER.FREEZE_ITERS": 0,
    "DATALOADER.NUM_INSTANCE": 2,
    "MODEL.DEVICE": "cpu",
    "MODEL.HEADS.NUM_CLASSES": 6,
    "MODEL.BACKBONE.PRETRAIN": False,
    "MODEL.BACKBONE.DROP_PATH_RATIO": 0.0,
}


def backbone(**keys):
    return {f"MODEL.BACKBONE.{key}": value for key, value in keys.items()}


def osnet(size, width, ibn):
    return backbone(NAME="build_osnet_backbone", DEPTH=size, FEAT_DIM=width, WITH_IBN=ibn)


R18 = backbone(DEPTH="18x", FEAT_DIM=512)
TEACHER = "sbs_R50", backbone(DEPTH="34x", FEAT_DIM=512, WITH_IBN=True)
CASES = {
    "resnest50": ("sbs_S50", {}),
    "osnet_x0_5": ("bagtricks_R50", osnet("x0_5", 256, False)),
    "osnet_ibn_x1_0": ("sbs_R50", osnet("x1_0", 512, True)),
    "vit_base": ("bagtricks_vit", {}),
    "vit_small_overlapping": ("bagtricks_vit", backbone(DEPTH="small", STRIDE_SIZE=(12, 12))),
    "GN": ("bagtricks_R50", R18 | backbone(NORM="GN") | {"MODEL.HEADS.NORM": "GN"}),
    "FrozenBN": ("bagtricks_R50", R18 | backbone(NORM="FrozenBN")),
    "GhostBN": ("bagtricks_R50", R18 | backbone(NORM="GhostBN")),
    "Distiller": (
        "sbs_R50",
        R18 | {"MODEL.META_ARCHITECTURE": "Distiller", "KD.EMA.ENABLED": True},
    ),
}
QUIET = ["--threads", 1, "--device", "cpu"]
BOUNDS = {"features": 1e-4, "loss": 1e-5, "gradient": 1e-3}


def saved_model(stem, config, changes):
    """Writes STEM.yml and STEM.pth."""
    from fastreid.config import get_cfg
    from fastreid.modeling import build_model

    settings = get_cfg()
    settings.merge_from_file(f"{sys.argv[1]}/configs/Market1501/{config}.yml")
    settings.merge_from_list([part for pair in (SMALL | changes).items() for part in pair])
    model = build_model(settings)
    for name, tensor in model.state_dict().items():
        # Small residuals keep an untrained network from magnifying rounding.
        if name.endswith(("bn3.weight", "conv3.bn.weight")):
            tensor.uniform_(0.02, 0.1)
        elif tensor.ndim == 1 and not name.startswith("heads.bottleneck.0.bias"):
            tensor.add_(0.02 * torch.randn_like(tensor))
    if settings.KD.EMA.ENABLED:
        model.model_ts[0].load_state_dict(model.state_dict())
    stem.with_suffix(".yml").write_text(settings.dump())
    torch.save({"model": model.state_dict()}, stem.with_suffix(".pth"))
    for teacher in getattr(model, "model_ts", []):
        teacher.double()
    return model.double()


def feature_error(model, folder, people):
    files = sorted((people / "query").iterdir())[:4]
    run(
        "lockstep",
        "predict",
        folder / "run",
        *files,
        "--out",
        folder / "seen",
        "--no-pictures",
        *QUIET,
    )
    pixels = [np.array(Image.open(file).resize(SIZE[::-1], Image.BICUBIC)) for file in files]
    with torch.no_grad():
        theirs = model.eval()(torch.from_numpy(np.stack(pixels)).movedim(-1, 1).double())
    with h5py.File(folder / "seen/predictions.h5") as seen:
        ours = torch.from_numpy(seen["images/features"][...])
    return float((ours - theirs).norm() / theirs.norm())


def step_errors(model, folder, shards):
    """From the state that `train` has loaded, with its teacher."""
    from fastreid.utils.events import EventStorage

    recipe = flat(yaml.safe_load((folder / "run/recipe.yaml").read_text()))
    groups = ("task", "batch", "model.", "loss.", "image.", "sampler.", "distill.")
    recipe = {key: value for key, value in recipe.items() if key.startswith(groups)}
    del recipe["model.weights"]
    recipe.pop("image.bits", None)
    with h5py.File(folder / "run/checkpoint.h5") as checkpoint:
        paths = [f"model/{name}" for name in checkpoint["model"]]
        paths += [f"optimizer/{name}" for name in checkpoint["optimizer"] if "teacher." in name]
        save_file({path: checkpoint[path][...] for path in paths}, folder / "start")
    run("tests/step_probe", json.dumps(recipe), shards, 0, 1, folder / "trace.h5", folder / "start")
    with h5py.File(folder / "trace.h5") as trace:
        images, labels = batch_of(trace["1/batch"])
        batch = {"images": (images * DEVIATION + MEAN) * 255, "targets": labels}
        with EventStorage(), OurRectifiers(trace["1"]):
            loss = sum(model.train()(batch).values())
        loss.backward()
        ours = tensors_of(trace["1/gradient"])
        theirs = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
        assert set(ours) == set(theirs), set(ours) ^ set(theirs)
        gap = abs(trace["1/loss"][()] / loss.item() - 1)
        return {"loss": gap, "gradient": worst_error(ours, theirs)[0]}


def errors(case, folder, people, shards):
    config, changes = CASES[case]
    if case == "Distiller":
        saved_model(folder / "teacher", *TEACHER)
        changes["KD.MODEL_CONFIG"] = [f"{folder}/teacher.yml"]
        changes["KD.MODEL_WEIGHTS"] = [f"{folder}/teacher.pth"]
    model = saved_model(folder / "model", config, changes)
    options = ["--data", shards, "--out", folder / "run", "--stop-after", 0, *QUIET]
    run("lockstep", "train", folder / "model.yml", *options, "MODEL.WEIGHTS", folder / "model.pth")
    return {"features": feature_error(model, folder, people)} | step_errors(model, folder, shards)


def main():
    if len(sys.argv) < 2 or not Path(sys.argv[1], "fastreid").is_dir():
        sys.exit(__doc__)
    torch.set_num_threads(1)
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        people, shards = write_market(Path(scratch, "people")), Path(scratch, "shards")
        run("lockstep", "pack", people, "--out", shards)
        for case in sys.argv[2:] or CASES:
            torch.manual_seed(0)
            with tempfile.TemporaryDirectory() as folder:
                found = errors(case, Path(folder), people, shards)
            print(f"{case}:", ", ".join(f"{name} {e:.1e}" for name, e in found.items()), flush=True)
            failed |= not all(error <= BOUNDS[name] for name, error in found.items())
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
