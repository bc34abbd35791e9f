"""Random detections, and what Lockstep's scoring and NMS make of them."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

BUILD = Path(os.environ.get("LOCKSTEP_BUILD", "build"))
PROBE = "tests/detection_probe"
SIZES = ["_small", "_medium", "_large"]
TWELVE = ["AP", "AP50", "AP75", *("AP" + size for size in SIZES)]
TWELVE += ["AR1", "AR10", "AR100", *("AR" + size for size in SIZES)]


def output_of(program, *arguments, text=None):
    command = [str(part) for part in (BUILD / program, *arguments)]
    result = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def our_figures(shards, category_ids, detections):
    """By metric, a figure for each class."""
    lines = [
        [json.dumps(d["image_id"]), category_ids.index(d["category_id"]), *d["bbox"], d["score"]]
        for d in detections
    ]
    text = "".join(" ".join(map(str, line)) + "\n" for line in lines)
    rows = map(str.split, output_of(PROBE, "score", shards, text=text).splitlines())
    return {name: np.array(values, dtype=float) for name, *values in rows}


def twelve_of(figures):
    """With pycocotools' -1 for what is not defined."""
    return {n: -1 if np.isnan(figures[n]).all() else np.nanmean(figures[n]) for n in TWELVE}


def noisy_detections(coco, random):
    """Copies of the truths, moved by whole pixels and often repeated, with scores that tie."""
    detections = []
    for truth in coco["annotations"]:
        for _ in range(random.choice([0, 1, 2, 3, 120], p=[0.2, 0.4, 0.2, 0.19, 0.01])):
            reach = random.choice([0, 1, 4, 16])
            box = np.array(truth["bbox"]) + random.integers(-reach, reach + 1, 4)
            confused = coco["categories"][random.integers(len(coco["categories"]))]["id"]
            detections.append(
                {
                    "image_id": truth["image_id"],
                    "category_id": truth["category_id"] if random.random() < 0.9 else confused,
                    "bbox": [*box[:2].tolist(), *np.abs(box[2:]).tolist()],
                    "score": int(random.integers(1, 17)) / 16,
                }
            )
    return detections


def clustered_candidates(random, count, classes):
    """Rows of corners and scores. Corners are multiples of 1/1024, and so exact in pixels."""
    centres = random.uniform(0.1, 0.9, (12, 2))[random.integers(12, size=count)]
    centres += random.normal(0, 0.03, (count, 2))
    halves = random.uniform(0.04, 0.15, (count, 2))
    boxes = np.round(np.hstack([centres - halves, centres + halves]) * 1024) / 1024
    scores = (random.permutation(count * classes).reshape(count, classes) / (count * classes)) ** 4
    return np.hstack([boxes, scores]).astype(np.float32)


def our_nms(folder, candidates, side, **keys):
    """Rows of corners, score and label, for a square image."""
    candidates.tofile(folder / "candidates")
    settings = [f"nms.{key}={json.dumps(value)}" for key, value in keys.items()]
    shape = candidates.shape[1] - 4, side, side
    text = output_of(PROBE, "nms", folder / "candidates", *shape, *settings)
    return np.array(text.split(), dtype=np.float32).reshape(-1, 6)
