#!/usr/bin/env python3
"""Trains small cfg files with Darknet (github.com/AlexeyAB/darknet, 59596d78) and with Lockstep.

Both start from the same weights and see one image, without augmentation, so they must end with the
same weights. Darknet's plain CPU build will do. Needs NumPy, Pillow and h5py, and Lockstep built in
build/ (or $LOCKSTEP_BUILD).
"""

import argparse
import os
import struct
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
from PIL import Image

LOCKSTEP = Path(os.environ.get("LOCKSTEP_BUILD", "build")).resolve() / "lockstep"
SIDE, STRIDE = 64, 16
BIASES = [0.3, -0.2, 0.1, -0.3, -2, 0.5, -3, -3]
ONE_STEP = "max_batches=1 learning_rate=1 momentum=0 decay=0"
NEAR, APART = "0 0.45 0.3 0.4 0.25", "0 0.49 0.27 0.04 0.03"
# Both the slot of NEAR and a neighbour overlap it by more than this.
SMOOTH = "objectness_smooth=1 ignore_thresh=0.15"
# Each has the keys of [net], those of [yolo], and a label file.
TRIALS = [
    *[
        (ONE_STEP, f"anchors={anchor} iou_loss={kind}", truth)
        for anchor, truth in [("20,24", NEAR), ("3,4", APART)]
        for kind in ["iou", "giou", "diou", "ciou"]
    ],
    (ONE_STEP, "anchors=20,24 iou_loss=ciou max_delta=0.06", NEAR),
    (ONE_STEP, "anchors=20,24 iou_loss=ciou iou_thresh=0.2 label_smooth_eps=0.2", NEAR),
    (f"{ONE_STEP} label_smooth_eps=0.2", "anchors=20,24 iou_loss=mse", NEAR),
    *[
        (ONE_STEP, f"anchors=20,24 new_coords=1 {keys}", NEAR)
        for keys in ["iou_loss=mse", "iou_loss=ciou max_delta=0.06", f"iou_loss=ciou {SMOOTH}"]
    ],
    (ONE_STEP, f"anchors=20,24 iou_loss=ciou {SMOOTH}", NEAR),
    (ONE_STEP, "anchors=20,24 iou_loss=ciou objectness_smooth=1 ignore_thresh=0.9", NEAR),
    *[
        (f"learning_rate=0.0002 decay=0.01 {keys}", "anchors=20,24 iou_loss=mse", NEAR)
        for keys in [
            "max_batches=12 burn_in=6 policy=steps steps=3,9 scales=.5,.1",
            "max_batches=12 burn_in=6 policy=poly power=1",
            "max_batches=2400 ema_alpha=0.99",
        ]
    ],
]


def write_inputs(folder: Path, net: str, yolo: str, truth: str) -> np.ndarray:
    """Gives the numbers of the starting weights."""
    for name, grey in [("train", 100), ("valid", 101)]:
        Image.new("RGB", (SIDE, SIDE), (grey,) * 3).save(folder / f"{name}0.png")
        (folder / f"{name}0.txt").write_text(truth + "\n")
        (folder / f"{name}.txt").write_text(f"{name}0.png\n")
    (folder / "obj.names").write_text("a\nb\nc\n")
    (folder / "obj.data").write_text(
        "classes=3\ntrain=train.txt\nvalid=valid.txt\nnames=obj.names\nbackup=.\n"
    )
    activation = "logistic" if "new_coords=1" in yolo else "linear"
    cfg = f"""[net] batch=2 width={SIDE} height={SIDE} channels=3 flip=0 {net}
        [convolutional] filters={len(BIASES)} size={STRIDE} stride={STRIDE} activation={activation}
        [yolo] classes=3 num=1 jitter=0 scale_x_y=1.1 iou_normalizer=0.07 {yolo}"""
    (folder / "net.cfg").write_text("\n".join(cfg.split()))
    numbers = np.zeros(len(BIASES) * (1 + 3 * STRIDE**2), np.float32)
    numbers[: len(BIASES)] = BIASES
    (folder / "start.weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + numbers.tobytes())
    return numbers


def by_darknet(darknet: Path, folder: Path) -> np.ndarray:
    command = [darknet, "detector", "train", "obj.data", "net.cfg", "start.weights", "-dont_show"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return np.fromfile(folder / "net_final.weights", np.float32, offset=20)


def by_lockstep(folder: Path) -> np.ndarray:
    command = [LOCKSTEP, "train", "net.cfg", "--data", "obj.data", "--out", "run", "--threads", "1"]
    command += ["--cache-dir", "cache", "--set", "model.weights=start.weights"]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    with h5py.File(folder / "run/checkpoint.h5") as file:
        layer = [file[f"model/module_list.0.Conv2d.{part}"][...] for part in ["bias", "weight"]]
    return np.concatenate([tensor.ravel() for tensor in layer])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("darknet", type=Path, help="Darknet's program")
    darknet = parser.parse_args().darknet.resolve()
    errors = []
    for trial in TRIALS:
        with tempfile.TemporaryDirectory() as name:
            start = write_inputs(Path(name), *trial)
            theirs = by_darknet(darknet, Path(name)) - start
            ours = by_lockstep(Path(name)) - start
        errors.append(np.abs(ours - theirs).max() / np.abs(theirs).max())
        moves = ", ".join(f"{move:.6f}" for move in theirs[: len(BIASES)])
        print(f"{'; '.join(trial)}\n  Darknet's biases move by {moves}; off by {errors[-1]:.1e}")
    if not np.max(errors) < 1e-3:
        raise SystemExit("Lockstep's weights are not Darknet's.")


if __name__ == "__main__":
    main()
