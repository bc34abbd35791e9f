#!/usr/bin/env python3
"""CPU time for a sample of PP-YOLO's augmentation, 1440 x 1440 to 608 x 608: Lockstep and OpenCV.

Both run on one thread, in turns, on the same files. The exit status is 1 unless Lockstep is 2 times
as fast without its image cache, and 5 times with it.

The OpenCV pipeline has the files in memory, keeps pixels in bytes and in OpenCV's channel order,
changes colours by tables where it can, and tries all crops of a round at once.
"""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray
from ppyolo_peer import write_scenes

ROOT = Path(__file__).resolve().parent.parent
SIZE, FILL = 608, (103, 116, 123)
OVERLAPS, ATTEMPTS = (0, 0.1, 0.3, 0.5, 0.7, 0.9, None), 50
FILTERS = (cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_AREA, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4)
LUMA, LEVELS = np.array([0.114, 0.587, 0.299]), np.arange(256)
TARGETS = {"uncached": 2, "cached": 5}

Boxes: TypeAlias = NDArray[np.float64]
"""Rows of left, top, right and bottom."""

draws = np.random.default_rng(0)


@dataclass
class Scene:
    jpeg: NDArray[np.uint8]
    boxes: Boxes


def read_scenes(folder: Path) -> list[Scene]:
    document = json.loads((folder / "annotations/instances_train.json").read_text())
    scenes = []
    for image in document["images"]:
        boxes = np.array(
            [a["bbox"] for a in document["annotations"] if a["image_id"] == image["id"]]
        )
        boxes[:, 2:] += boxes[:, :2]
        scenes.append(Scene(np.fromfile(folder / "images" / image["file_name"], np.uint8), boxes))
    return scenes


def mix(first: Scene, second: Scene) -> tuple[MatLike, Boxes]:
    a, b = (cv2.imdecode(scene.jpeg, cv2.IMREAD_COLOR) for scene in (first, second))
    assert a is not None and b is not None
    share = random.betavariate(1.5, 1.5)
    return cv2.addWeighted(a, share, b, 1 - share, 0, dst=a), np.vstack([first.boxes, second.boxes])


def distort(pixels: MatLike) -> None:
    for change in random.sample(["brightness", "contrast", "saturation", "hue"], 4):
        if random.random() < 0.5:
            continue
        factor = random.uniform(0.5, 1.5)
        if change == "saturation":
            cv2.transform(pixels, factor * np.eye(3) + (1 - factor) * LUMA, dst=pixels)
        elif change == "hue":
            table = np.stack([LEVELS + random.randint(-18, 18), LEVELS, LEVELS], -1)
            hsv = cv2.cvtColor(pixels, cv2.COLOR_BGR2HSV_FULL)
            cv2.LUT(hsv, table.astype(np.uint8)[None], dst=hsv)
            cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL, dst=pixels)
        else:
            pivot = LUMA @ cv2.mean(pixels)[:3] if change == "contrast" else 0
            table = np.clip(pivot + factor * (LEVELS - pivot), 0, 255)
            cv2.LUT(pixels, table.astype(np.uint8), dst=pixels)


def expand(pixels: MatLike, boxes: Boxes) -> tuple[MatLike, Boxes]:
    if random.random() < 0.5:
        return pixels, boxes
    extra = int(len(pixels) * random.uniform(0, 3))
    top, left = random.randint(0, extra), random.randint(0, extra)
    margins = (top, extra - top, left, extra - left)
    larger = cv2.copyMakeBorder(pixels, *margins, cv2.BORDER_CONSTANT, value=FILL)
    return larger, boxes + np.array([left, top, left, top])


def area(boxes: Boxes) -> Boxes:
    return np.asarray(np.prod(np.maximum(boxes[..., 2:] - boxes[..., :2], 0), -1))


def crop(pixels: MatLike, boxes: Boxes) -> tuple[MatLike, Boxes]:
    """SSD's."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    for overlap in random.sample(OVERLAPS, len(OVERLAPS)):
        if overlap is None:
            break
        scale = draws.uniform(0.3, 1, ATTEMPTS)
        stretch = np.sqrt(draws.uniform(np.maximum(0.5, scale**2), np.minimum(2, scale**-2)))
        sides = np.floor(len(pixels) * np.stack([scale * stretch, scale / stretch], -1))
        corners = np.floor(draws.uniform(0, len(pixels) - sides))
        frames = np.hstack([corners, corners + sides])[:, None]
        clipped = np.clip(boxes, np.tile(frames[..., :2], 2), np.tile(frames[..., 2:], 2))
        shared = area(clipped)
        inside = np.asarray(((centres >= frames[..., :2]) & (centres < frames[..., 2:])).all(-1))
        enough = shared >= overlap * (area(boxes) + area(frames) - shared)
        for i in np.flatnonzero(enough.any(1) & inside.any(1))[:1]:
            left, top, right, bottom = frames[i, 0].astype(int)
            return pixels[top:bottom, left:right], clipped[i, inside[i]] - np.tile(corners[i], 2)
    return pixels, boxes


def make_sample(scenes: list[Scene], interpolation: int) -> tuple[MatLike, Boxes]:
    pixels, boxes = mix(*random.choices(scenes, k=2))
    distort(pixels)
    pixels, boxes = crop(*expand(pixels, boxes))
    boxes = boxes / np.tile(pixels.shape[1::-1], 2)
    pixels = cv2.resize(pixels, (SIZE, SIZE), interpolation=interpolation)
    if random.random() < 0.5:
        pixels = cv2.flip(pixels, 1)
        boxes[:, [0, 2]] = 1 - boxes[:, [2, 0]]
    return pixels, boxes


def time_opencv(scenes: list[Scene], samples: int) -> float:
    began = time.process_time()
    for number in range(samples):
        make_sample(scenes, FILTERS[number % len(FILTERS)])
    return 1000 * (time.process_time() - began) / samples


def time_lockstep(program: Path, shards: Path, samples: int, seed: int) -> dict[str, float]:
    """A batch has one filter, so small batches give an even mix of them."""
    command = [
        str(program),
        "bench",
        str(ROOT / "inputs/detect/ppyolo.yaml"),
        "--data",
        str(shards),
    ]
    command += ["--loader-only", "--json", "--threads", "1", "--steps", str(samples // 2)]
    for setting in ("batch=2", f"seed={seed}", f"augment.sizes=[{SIZE}]", "model.weights=none"):
        command += ["--set", setting]
    loader = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["loader"]
    if not loader["cached"] or loader["cached"]["hit_rate"] < 1:
        sys.exit("The image cache cannot hold these images; free some memory, or use fewer.")
    return {name: loader[name]["cpu_ms_per_sample"] for name in TARGETS}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--lockstep", type=Path, default=ROOT / "build/lockstep")
    parser.add_argument("--images", type=int, default=24)
    parser.add_argument("--samples", type=int, default=150, help="of each side, in a round")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    cv2.setNumThreads(1)
    random.seed(0)
    times: dict[str, list[float]] = {name: [] for name in ("OpenCV", *TARGETS)}
    with tempfile.TemporaryDirectory() as temporary:
        jpegs, shards = Path(temporary, "jpegs"), Path(temporary, "shards")
        write_scenes(jpegs, args.images)
        subprocess.check_output([args.lockstep, "pack", jpegs, "--out", shards])
        scenes = read_scenes(jpegs)
        for seed in range(args.rounds):
            times["OpenCV"].append(time_opencv(scenes, args.samples))
            for name, taken in time_lockstep(args.lockstep, shards, args.samples, seed).items():
                times[name].append(taken)

    size = statistics.mean(len(scene.jpeg) for scene in scenes)
    print(f"JPEGs of {size / 1000:.0f} kB; OpenCV {cv2.__version__}; CPU ms for a sample")
    gains = {
        name: statistics.mean(times["OpenCV"]) / statistics.mean(times[name]) for name in times
    }
    for name, own in times.items():
        gain = (
            f"  {gains[name]:.1f} times as fast (aim: {TARGETS[name]})" if name in TARGETS else ""
        )
        print(f"{name:<9} {statistics.mean(own):5.1f}  ({min(own):.1f} to {max(own):.1f}){gain}")
    sys.exit(any(gains[name] < target for name, target in TARGETS.items()))


if __name__ == "__main__":
    main()
