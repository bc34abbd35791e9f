"""Compares `lockstep predict` with examples/run_onnx.py on a model's export."""

import json
import sys
from pathlib import Path

import cv2
import h5py
import numpy as np
import onnx
import onnxruntime
from text_reference import distance_between
from torch_models import run

sys.path.append(str(Path(__file__).parents[2] / "examples"))
import run_onnx

QUIET = ["--threads", 1, "--device", "cpu"]
cv2.setNumThreads(0)


def load(file):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return run_onnx.Model(file, options)


def gaps(ours, theirs):
    """From each of our findings to the nearest of theirs: in pixels, and relative to the score."""

    def gap(a, b):
        if "points" in a:
            pixels = distance_between(np.array(a["points"]), np.array(b["points"]))
        else:
            pixels = abs(np.subtract(a.get("box", 0), b.get("box", 0))).max()
        return pixels, abs(b["score"] / a["score"] - 1)

    return [
        min((gap(a, b) for b in theirs if a.get("class") == b.get("class")), default=(99, 1))
        for a in ours
    ]


def agreeing(gaps, task):
    """Polygons are of whole pixels, which OpenCV's releases round differently."""
    return (gaps.reshape(-1, 2) <= ([2, 0.02] if task == "text" else [0.05, 1e-3])).all(1)


def compare(model, images, folder, *options):
    """For batches of 1 and 3: the `gaps` of all findings, and how many ONNX Runtime gives. A
    feature vector is one finding, whose error is a share of its length."""
    file, out = folder / "model.onnx", folder / "predicted"
    run("lockstep", "export", model, "--out", file, *options, *QUIET)
    onnx.checker.check_model(file, full_check=True)
    everything = ["--min-score", 0, "--no-pictures"]
    run("lockstep", "predict", model, *images, "--out", out, *everything, *options, *QUIET)
    ours = json.loads((out / "predictions.json").read_text())["images"]
    pixels = [run_onnx.read_image(image["file"]) for image in ours]
    exported, results = load(file), {}
    exported.after["score_threshold"] = 0
    for batch in (1, 3):
        starts = range(0, len(pixels), batch)
        theirs = [one for i in starts for one in exported.predict(pixels[i : i + batch])]
        if exported.task == "reid":
            with h5py.File(out / "predictions.h5") as predictions:
                features = predictions["images/features"][...]
            lengths = np.linalg.norm(features, axis=1, keepdims=True)
            scaled = np.array([one["features"] for one in theirs])
            scaled *= lengths if exported.after["normalize"] else 1
            errors = np.linalg.norm((scaled - features) / lengths, axis=1)
            results[batch] = np.stack([0 * errors, errors], 1), len(theirs)
        else:
            found = [gaps(a["found"], b["found"]) for a, b in zip(ours, theirs, strict=True)]
            count = sum(len(one["found"]) for one in theirs)
            results[batch] = np.array([gap for some in found for gap in some]), count
    return results
