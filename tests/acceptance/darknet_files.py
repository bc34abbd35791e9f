#!/usr/bin/env python3
"""Checks Darknet networks against the files of github.com/dog-qiuqiu/Yolo-Fastest (96a2900d).

The built-in networks must equal its cfg files, and its COCO weights must give known raw outputs and
find the dog, the bicycle and the car in data/dog.jpg. Needs h5py, and the tests built in build/
(or $LOCKSTEP_BUILD).
"""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import h5py

BUILD = Path(os.environ.get("LOCKSTEP_BUILD", "build"))
ZOO = Path("ModelZoo/yolo-fastest-1.1_coco")
# By layer: the mean, and the first channels of the first cell.
RAW = {
    120: [-6.0066, 1.0586, 0.9190, -0.7086, -0.1341, -5.4254],
    129: [-6.9316, 1.0846, 0.0967, 0.6358, -0.0072, -5.9284],
}
# OpenCV 4.13's score, left, top, width and height.
FOUND = {
    "yolo-fastest-1.1": {
        "car": [0.897, 454, 76, 231, 104],
        "dog": [0.654, 123, 221, 242, 295],
        "bicycle": [0.529, 243, 187, 346, 235],
    },
    "yolo-fastest-1.1-xl": {
        "dog": [0.958, 114, 188, 272, 347],
        "bicycle": [0.894, 113, 127, 460, 371],
        "car": [0.841, 450, 78, 235, 84],
    },
}


def run(program: str, *arguments: object) -> None:
    command = [str(part) for part in (BUILD / program, *arguments)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def report(good: bool, words: str) -> bool:
    print("ok    " if good else "FAILED", words)
    return good


def is_built_in(cfg: Path, name: str, scratch: Path) -> bool:
    run("tests/darknet_probe", cfg, "none", 32, 32, scratch / "probe.h5")
    with h5py.File(scratch / "probe.h5") as probe:
        return report(probe.attrs.get("built_in") == name, f"{name} has the layers of {cfg.name}")


def raw_outputs(model: Path, scratch: Path) -> list[bool]:
    run("tests/darknet_probe", f"{model}.cfg", f"{model}.weights", 320, 320, scratch / "probe.h5")
    results = []
    with h5py.File(scratch / "probe.h5") as probe:
        for layer, expected in RAW.items():
            raw = probe[f"layer/{layer}"][0]
            ours = [raw.mean(), *raw[0, 0, :5]]
            error = max(abs(a - b) for a, b in zip(ours, expected, strict=True))
            results.append(report(error < 1e-4, f"layer {layer} is within {error:.1e}"))
    return results


def detections(root: Path, name: str, scratch: Path) -> list[bool]:
    """Through `eval`, on a dataset of the one picture."""
    classes = (root / ZOO / "coco.names").read_text().splitlines()
    data, out = scratch / name / "data", scratch / name / "out"
    for split in ["train", "val"]:
        for kind in ["images", "labels"]:
            (data / kind / split).mkdir(parents=True)
        shutil.copy(root / "data/dog.jpg", data / "images" / split)
        (data / "labels" / split / "dog.txt").write_text("16 0.3 0.65 0.25 0.55\n")
    (data / "data.yaml").write_text(f"names: {classes}\ntrain: images/train\nval: images/val\n")
    model = root / ZOO / name
    options = ["--set", f"model.weights={model}.weights", "--set", "nms.kind=greedy"]
    options += ["--cache-dir", str(scratch / "cache"), "--threads", "1"]
    run("lockstep", "eval", f"{model}.cfg", "--data", data, "--out", out / "eval.h5", *options)
    found = json.loads(next(out.glob("*detections.json")).read_text())
    results = []
    for word, (score, *box) in FOUND[name].items():
        own = [one for one in found if one["category_id"] == classes.index(word)]
        best = max(own, key=lambda one: one["score"])
        pixels = max(abs(a - b) for a, b in zip(best["bbox"], box, strict=True))
        words = f"{name}: {word} {best['score']:.3f} (OpenCV {score}), within {pixels:.1f} pixels"
        results.append(report(abs(best["score"] - score) < 0.01 and pixels < 2, words))
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    root = parser.parse_args().checkout.resolve()
    small = root / ZOO / "yolo-fastest-1.1"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        results = [is_built_in(Path(f"{small}.cfg"), "yolo-fastest", scratch)]
        for name in ["yolov3", "yolov3-tiny", "yolov4", "yolov4-tiny"]:
            results.append(is_built_in(root / f"cfg/{name}.cfg", name, scratch))
        results += raw_outputs(small, scratch)
        for name in FOUND:
            results += detections(root, name, scratch)
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
