"""A short run of each task on drawn shapes. Names of classes, files and runs hold markup."""

import json
import os
import subprocess
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

LOCKSTEP = Path(os.environ.get("LOCKSTEP_BUILD", "build")).resolve() / "lockstep"
# Each would make an element that no report has.
CLASSES = ["<img src=x onerror=alert(1)>", '"><marquee>a&amp;b', "Käfer<script>alert(2)"]
FILE = "<u title='x'>"
COLOURS = [(230, 60, 50), (60, 200, 80), (70, 110, 240)]
RUNS = {task: f'{task} <em>&amp;"' for task in ("classify", "reid", "detect", "text")}

RESNET = {"batch": 16, "image.size": [16, 16], "model.backbone": "resnet8"}
LAYERS = [
    "convolutional filters=8 size=3 stride=4 pad=1 batch_normalize=1 activation=leaky",
    "convolutional filters=8 size=3 stride=2 pad=1 batch_normalize=1 activation=leaky",
    "convolutional filters=8 activation=linear",
    "yolo classes=3 num=1 anchors=20,16",
]
RECIPES = {
    "classify": RESNET | {"ema.decay": 0.5},
    "reid": RESNET,
    "detect": {
        "batch": 8,
        "image.size": [48, 64],
        "model": {"backbone": "darknet", "layers": LAYERS},
        "sparsity.strength": 0.001,
        "checkpoint_every": 4,
    },
    "text": {
        "batch": 2,
        "image.size": [64, 64],
        "model": {"backbone": "resnet18", "width": 4, "fpn_channels": 16, "weights": "none"},
        "eval.short_side": 0,
    },
}
COMMON = {"steps": 12, "eval_every": 4, "optimizer": {"kind": "adam", "lr": 0.01}}


def lockstep(*arguments):
    result = subprocess.run([LOCKSTEP, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def draw(file, label, random):
    """Writes an image with one box of the label's colour, and returns the box's corners."""
    left, top = (int(value) for value in random.integers(2, 26, 2))
    box = [left, top, left + int(random.integers(16, 30)), top + int(random.integers(12, 20))]
    image = Image.new("RGB", (64, 48), (40, 40, 40))
    ImageDraw.Draw(image).rectangle([*box[:2], box[2] - 1, box[3] - 1], COLOURS[label % 3])
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)
    return box


def write_classify(folder, random):
    for label, name in enumerate(CLASSES + [f"class {i}" for i in range(27)]):
        for split in ("train", "val"):
            draw(folder / split / name / f"{FILE}.png", label, random)


def write_reid(folder, random):
    for camera, split in enumerate(["bounding_box_train", "query", "bounding_box_test"], 1):
        first = 1 if split == "bounding_box_train" else 9
        for i in range(8 if split == "query" else 32):
            draw(folder / split / f"{i % 8 + first}_c{camera}_{FILE}{i}.png", i % 8, random)


def write_detect(folder, random):
    for split, count in (("train", 12), ("val", 6)):
        images, annotations = [], []
        for i in range(count):
            name = f"{FILE}{i}.png"
            left, top, right, bottom = draw(folder / split / name, i, random)
            images.append({"id": i, "file_name": name, "width": 64, "height": 48})
            box = [left, top, right - left, bottom - top]
            annotations.append({"id": i + 1, "image_id": i, "category_id": i % 3, "bbox": box})
        categories = [{"id": i, "name": name} for i, name in enumerate(CLASSES)]
        coco = {"images": images, "annotations": annotations, "categories": categories}
        (folder / split / "_annotations.coco.json").write_text(json.dumps(coco))


def write_text(folder, random):
    for split in ("train", "val"):
        lines = []
        for i in range(4):
            name = f"{split}/{FILE}{i}.png"
            left, top, right, bottom = draw(folder / name, i, random)
            points = [[left, top], [right, top], [right, bottom], [left, bottom]]
            lines.append(f"{name}\t{json.dumps([{'transcription': 'a', 'points': points}])}\n")
        (folder / f"{split}.txt").write_text("".join(lines))


WRITERS = {
    "classify": write_classify,
    "reid": write_reid,
    "detect": write_detect,
    "text": write_text,
}


def on_data(folder, task):
    return ["--data", folder / task / "shards", "--threads", "1", "--device", "cpu"]


def train(folder, task, out, *more):
    lockstep("train", folder / task / "recipe.yaml", *on_data(folder, task), "--out", out, *more)


def small_runs(tmp_path_factory):
    """A folder with TASK/{raw,shards,recipe.yaml,eval.h5}, each of RUNS, and `pruned`."""
    return fill(tmp_path_factory.getbasetemp() / "small-runs")


@cache
def fill(folder):
    for task, write in WRITERS.items():
        write(folder / task / "raw", np.random.default_rng(0))
        lockstep("pack", folder / task / "raw", "--out", folder / task / "shards", "--threads", "1")
        recipe = {"task": task} | COMMON | RECIPES[task]
        (folder / task / "recipe.yaml").write_text(json.dumps(recipe))
        run = folder / RUNS[task]
        train(folder, task, run)
        last = run / "checkpoint.h5"
        lockstep("eval", last, *on_data(folder, task), "--out", folder / task / "eval.h5")
    pruning = ["--ratio", "0.3", "--force", "--multiple", "1", "--calibration-batches", "1"]
    source = folder / RUNS["detect"]
    lockstep("prune", source, *on_data(folder, "detect"), *pruning, "--out", folder / "pruned")
    return folder
