#!/usr/bin/env python3
"""Usage: tests/acceptance/fast_reid_models.py FAST_REID_CHECKOUT [CONFIG=RECIPE]...

Builds fast-reid's own models from its Market-1501 configs, with random weights, and for each:
- saves a checkpoint, has `lockstep eval` rank generated people with it under the matching recipe
  of inputs/reid/, and compares the figures with those of fast-reid's features;
- compares fast-reid's loss and gradients with those of tests/peers/reid_models.py under that
  recipe, which is what the test suite holds Lockstep to.

Needs the packages of tests/peers/requirements.txt, and yacs, termcolor and tabulate.
"""

import sys
import tempfile
from pathlib import Path

import h5py
import torch
import yaml
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "tests/peers"), *sys.argv[1:2]]

from reid_models import Network, Objective, flat  # noqa: E402
from test_evaluation import ranking_metrics  # noqa: E402
from test_reid_models import worst_error  # noqa: E402
from torch_models import DEVIATION, MEAN, normalised, run, write_market  # noqa: E402

PAIRS = [
    "AGW_R50=agw-r50",
    "sbs_R50=sbs-r50",
    "sbs_R101-ibn=sbs-r101-ibn",
    "mgn_R50-ibn=mgn-r50-ibn",
]
BLOCKS = {"resnet50": [3, 4, 6, 3], "resnet101": [3, 4, 23, 3]}
SIZE = (48, 32)


def pixels(images):
    return (images * DEVIATION + MEAN).to(images.dtype) * 255


def random_model(config):
    from fastreid.config import get_cfg
    from fastreid.modeling import build_model

    settings = get_cfg()
    settings.merge_from_file(str(config))
    settings.MODEL.DEVICE, settings.MODEL.BACKBONE.PRETRAIN = "cpu", False
    settings.MODEL.HEADS.NUM_CLASSES = 6
    model = build_model(settings)
    # Small residuals keep an untrained network from magnifying rounding.
    for name, parameter in model.named_parameters():
        if name.endswith(("bn3.weight", "W.1.weight")):
            parameter.data.uniform_(0.02, 0.1)
        elif parameter.ndim == 1 or name.startswith(("b2.", "b3.")):
            parameter.data.add_(0.01 * torch.randn_like(parameter))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    return model


def training_errors(model, recipe, people):
    """Also leaves the norms with the statistics of those people."""
    from fastreid.utils.events import EventStorage

    settings = flat(yaml.safe_load(recipe.read_text()))
    settings["model.blocks"] = BLOCKS[settings["model.backbone"]]
    files = sorted((people / "bounding_box_train").iterdir())
    images = torch.stack([normalised(Image.open(file).resize(SIZE[::-1])) for file in files])
    labels = torch.tensor([int(file.name[:4]) - 1 for file in files])
    state = {name: tensor.clone() for name, tensor in model.double().state_dict().items()}
    with EventStorage():
        theirs = sum(model({"images": pixels(images), "targets": labels}).values())
    theirs.backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.requires_grad}
    for name in gradients:
        state[name].requires_grad_()
    ours = Objective(settings)(Network(settings, state)(images), labels)
    ours.backward()
    error, _ = worst_error({name: state[name].grad for name in gradients}, gradients)
    return abs(ours.item() / theirs.item() - 1), error


def evaluations(model, recipe, folder):
    torch.save({"model": model.float().eval().state_dict()}, folder / "model.pth")
    settings = [f"model.weights={folder}/model.pth", f"image.size={list(SIZE)}"]
    options = [word for setting in settings for word in ("--set", setting)]
    options += ["--cache-dir", folder / "cache", "--threads", 1, "--device", "cpu"]
    out = folder / f"{recipe.stem}.h5"
    run("lockstep", "eval", recipe, "--data", folder / "people", "--out", out, *options)
    theirs = ranking_metrics(lambda images: model(pixels(images)), folder / "people", SIZE)
    with h5py.File(out) as results:
        return {name: (results[f"eval/{name}"][-1], theirs[name]) for name in theirs}


def main():
    if len(sys.argv) < 2 or not Path(sys.argv[1], "fastreid").is_dir():
        sys.exit(__doc__)
    torch.manual_seed(0)
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        people = write_market(Path(scratch, "people"))
        for config, name in (pair.split("=") for pair in sys.argv[2:] or PAIRS):
            model = random_model(Path(sys.argv[1], f"configs/Market1501/{config}.yml"))
            recipe = ROOT / f"inputs/reid/{name}.yaml"
            loss, gradient = training_errors(model, recipe, people)
            print(f"{name}: relative error of the loss {loss:.1e}, of a gradient {gradient:.1e}")
            failed |= max(loss, gradient) > 1e-3
            for metric, (ours, theirs) in evaluations(model, recipe, Path(scratch)).items():
                print(f"  {metric}: Lockstep {ours:.6f}, fast-reid {theirs:.6f}")
                failed |= abs(ours - theirs) > 1e-3
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
