"""See ../coco_scores.sh."""

import json
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
from coco_reference import pycocotools_figures
from detection_scores import (
    noisy_detections,
    our_figures,
    output_of,
    twelve_of,
)


def agree(title, ours, annotations, detections):
    theirs, _ = pycocotools_figures(annotations, detections)
    difference = max(abs(ours.get(name, -1) - figure) for name, figure in theirs.items())
    figures = f"AP {ours['AP']:.4f}, AP50 {ours['AP50']:.4f}"
    print(f"{title}: {len(detections)} detections, {figures}, largest difference {difference:.1e}")
    return difference <= 1e-9


def check(folder, annotations, model):
    coco = json.loads(annotations.read_text())
    shards = folder / "shards"
    output_of("lockstep", "pack", annotations, "--out", shards)
    detections = noisy_detections(coco, np.random.default_rng(0))
    figures = our_figures(shards, [category["id"] for category in coco["categories"]], detections)
    agreed = agree("Disturbed truths", twelve_of(figures), annotations, detections)
    if not model:
        return agreed
    output_of("lockstep", "eval", *model, "--data", shards, "--out", folder / "eval.h5")
    with h5py.File(folder / "eval.h5") as results:
        ours = {k: v[-1] for k, v in results["eval"].items() if isinstance(v, h5py.Dataset)}
    detections = json.loads((folder / "eval.detections.json").read_text())
    return agree("The model", ours, annotations, detections) and agreed


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if check(Path(scratch), Path(sys.argv[1]), sys.argv[2:]) else 1)
