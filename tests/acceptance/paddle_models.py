#!/usr/bin/env python3
"""Usage: tests/acceptance/paddle_models.py PADDLEDETECTION CONFIG_NAME...

Builds each model of configs/ppyolo with PaddleDetection itself, saves it as .pdparams, and gives
Lockstep the same config, weights and images. Fails unless the first training loss and the
detections agree. Needs PaddleDetection's requirements, and h5py.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import MagicMock

import h5py
import numpy as np
import paddle
from PIL import Image

sys.path.insert(0, sys.argv[1])
# Only other kinds of model use these, and imgaug cannot be imported with NumPy 2.
for unused in (
    *("imgaug", "imgaug.augmenters", "imgaug.augmentables.lines", "imgaug.augmentables.segmaps"),
    *("matplotlib", "matplotlib.pyplot", "mpl_toolkits", "mpl_toolkits.mplot3d"),
):
    sys.modules[unused] = MagicMock()
from ppdet.core import workspace  # noqa: E402
from ppdet.data.transform import Gt2YoloTarget  # noqa: E402

PROGRAM = os.environ.get("LOCKSTEP", "build/lockstep")
SIDE, IMAGES, BOXES, CLASSES = 96, 2, 6, 4
rng = np.random.default_rng(0)
PIXELS = rng.integers(0, 256, (IMAGES, SIDE, SIDE, 3), np.uint8)
SIZES = rng.uniform(0.1, 0.9, (IMAGES, BOXES, 2))
CORNERS = rng.uniform(0, 1 - SIZES)
LABELS = rng.integers(0, CLASSES, (IMAGES, BOXES))


def write_dataset(root):
    for name in ("images", "annotations"):
        (root / name).mkdir(parents=True)
    document = {
        "images": [{"id": i, "file_name": f"{i}.png"} for i in range(IMAGES)],
        "categories": [{"id": i, "name": str(i)} for i in range(CLASSES)],
        "annotations": [
            {"image_id": i, "category_id": int(label), "bbox": [*corner * SIDE, *size * SIDE]}
            for i in range(IMAGES)
            for label, corner, size in zip(LABELS[i], CORNERS[i], SIZES[i], strict=True)
        ],
    }
    for i, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(root / f"images/{i}.png")
    for split in ("train", "val"):
        (root / f"annotations/instances_{split}.json").write_text(json.dumps(document))


def batch_for(config):
    images = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    samples = [
        {
            "image": images[i].transpose(2, 0, 1),
            "gt_bbox": np.hstack([CORNERS[i] + SIZES[i] / 2, SIZES[i]]),
            "gt_class": LABELS[i],
            "gt_score": np.ones(BOXES),
            "im_shape": [SIDE, SIDE],
            "scale_factor": [1, 1],
        }
        for i in range(IMAGES)
    ]
    options = config["TrainReader"]["batch_transforms"][-1]["Gt2YoloTarget"]
    samples = Gt2YoloTarget(**options | {"num_classes": CLASSES})(samples)
    return {k: paddle.to_tensor(np.float32([s[k] for s in samples])) for k in samples[0]}


def run_paddle(file, weights):
    """Its loss, and its detections once the running statistics are those of the images."""
    config = workspace.load_config(str(file))
    config["num_classes"] = CLASSES
    config[config["YOLOv3"]["neck"]]["keep_prob"] = 1
    paddle.seed(0)
    model = workspace.create(config["architecture"])
    for name, tensor in model.named_parameters():
        if "conv_offset" in name:
            tensor.set_value(paddle.normal(0, 0.01, tensor.shape))
    for layer in model.sublayers():
        if isinstance(layer, paddle.nn.BatchNorm2D):
            layer._momentum = 0
            layer.weight.set_value(paddle.uniform(layer.weight.shape, min=0.3, max=0.7))
            layer.bias.set_value(paddle.normal(0, 0.3, layer.bias.shape))
    batch = batch_for(config)
    with paddle.no_grad():
        loss = float(model(batch)["loss"])
        model.eval()
        found = model(batch)
    paddle.save(model.state_dict(), str(weights))
    return loss, np.split(found["bbox"].numpy(), np.cumsum(found["bbox_num"].numpy())[:-1])


def run_lockstep(file, weights, data, out):
    common = [
        f"image.size=[{SIDE},{SIDE}]",
        "model.drop_block.keep=1",
        f"batch={IMAGES}",
    ]
    training = ["augment.transforms=[]", "augment.sizes=[]", "steps=1"]

    def call(command, target, *settings):
        words = [word for setting in (*common, *settings) for word in ("--set", setting)]
        words += ["--data", data, "--out", target, "--threads", "1", "--device", "cpu"]
        done = subprocess.run([PROGRAM, command, file, *words], capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stdout + done.stderr)

    call("train", out / "run", *training, f"pretrain_weights={weights}", "use_ema=false")
    call("eval", out / "eval.h5", f"weights={weights.with_suffix('')}")
    with h5py.File(out / "run/results.h5") as results:
        loss = float(results["train/loss"][0])
    found = json.loads(next(out.glob("*detections.json")).read_text())
    rows = np.array([[d["image_id"], d["category_id"], d["score"], *d["bbox"]] for d in found])
    rows[:, 5:] += rows[:, 3:5]
    return loss, [rows[rows[:, 0] == i, 1:] for i in range(IMAGES)]


def main():
    agreed = True
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as folder:
            out, file = Path(folder), Path(sys.argv[1], "configs/ppyolo", name)
            write_dataset(out / "data")
            # PaddleDetection merges every config that a process loads.
            with multiprocessing.get_context("fork").Pool(1) as child:
                their_loss, theirs = child.apply(run_paddle, (file, out / "model.pdparams"))
            our_loss, ours = run_lockstep(file, out / "model.pdparams", out / "data", out)
        # The same label, a score within 0.001, and corners within 0.1 pixels.
        tolerance = [1e-6, 1e-3, 0.1, 0.1, 0.1, 0.1]
        matched = sum(
            int((np.abs(a[:, None] - b[None]) < tolerance).all(-1).any(1).sum())
            for a, b in zip(theirs, ours, strict=True)
        )
        total = sum(map(len, theirs))
        print(f"{name}: loss {our_loss:.3f} and {their_loss:.3f}; {matched} of {total} detections")
        agreed &= abs(our_loss - their_loss) < 1e-3 * their_loss and matched >= 0.98 * total > 0
    sys.exit(0 if agreed else 1)


if __name__ == "__main__":
    main()
