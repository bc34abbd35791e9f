#!/usr/bin/env python3
"""Usage: tests/acceptance/exported_weights.py fast-reid|paddle|pytorchocr|darknet CHECKOUT CONFIG

Builds the peer's own model from its config, and has Lockstep read its random weights and export
them as safetensors. Fails unless the peer then loads that file, with no name missing or left over,
and has the same weights again. `darknet` is YOLOv3v4-ModelCompression; `pytorchocr` is the master
branch, and its CONFIG one of Lockstep's names for a backbone. Needs the peer's requirements.
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import safetensors.numpy
import torch
from torch import nn

sys.path.extend([str(Path(__file__).resolve().parents[1] / "peers"), *sys.argv[2:3]])
from torch_models import run


def leave_out(*modules):
    """The peers import these for drawing and for other kinds of model."""
    sys.modules.update({name: MagicMock() for name in modules})


def fast_reid(config, _):
    from fast_reid_models import random_model

    return random_model(config), config


def paddle_detection(config, _):
    from paddle_models import workspace

    return workspace.create(workspace.load_config(config)["architecture"]), config


def pytorchocr(backbone, folder):
    leave_out("torchocr.networks.architectures", "torchocr.networks.losses")
    from torchocr.networks.backbones import DetMobilenetV3, DetResNetvd
    from torchocr.networks.heads.DetDbHead import DBHead
    from torchocr.networks.necks.DB_fpn import DB_fpn

    model, mobile = nn.Module(), backbone.startswith("mobilenet")
    if mobile:
        model.backbone = DetMobilenetV3.MobileNetV3(3, pretrained=False, disable_se=False)
    else:
        model.backbone = DetResNetvd.ResNet(3, int(backbone[6:-3]), pretrained=False)
    model.neck, model.head = DB_fpn(model.backbone.out_channels), DBHead(256)
    recipe = {
        "task": "text",
        "batch": 1,
        "model.backbone": backbone,
        "model.squeeze_excite": mobile,
    }
    recipe["eval.size"] = [64, 64]
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return model, folder / "recipe.yaml"


def darknet(config, _):
    leave_out("matplotlib", "matplotlib.pyplot")
    from models import Darknet

    return Darknet(config), config


def arrays(model):
    state = model.state_dict().items()
    return {k: np.array(v.numpy()) for k, v in state if not k.endswith("num_batches_tracked")}


def load(model, tensors):
    if isinstance(model, nn.Module):
        model.load_state_dict({name: torch.from_numpy(array) for name, array in tensors.items()})
    elif any(misfits := model.set_state_dict(tensors)):
        sys.exit(f"missing, and left over: {misfits}")


def main():
    peers = {"fast-reid": fast_reid, "paddle": paddle_detection}
    peers |= {"pytorchocr": pytorchocr, "darknet": darknet}
    if len(sys.argv) != 4 or sys.argv[1] not in peers:
        sys.exit(__doc__)
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        model, recipe = peers[sys.argv[1]](sys.argv[3], Path(folder))
        given = {k: random.random(v.shape, np.float32) for k, v in arrays(model).items()}
        theirs, ours = Path(folder, "theirs.safetensors"), Path(folder, "ours.safetensors")
        safetensors.numpy.save_file(given, theirs)
        options = ["--set", f"model.weights={theirs}", "--threads", 1, "--device", "cpu"]
        run("lockstep", "export", recipe, "--out", ours, *options)
        load(model, safetensors.numpy.load_file(ours))
    same = sum(np.array_equal(array, given[name]) for name, array in arrays(model).items())
    print(f"{sys.argv[3]}: {same} of {len(given)} tensors came back")
    sys.exit(int(same != len(given)))


if __name__ == "__main__":
    main()
