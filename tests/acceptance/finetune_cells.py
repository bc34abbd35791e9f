#!/usr/bin/env python3
"""Usage: finetune_cells.py BCCD WORK [ARGUMENT...]

Crops the cells out of BCCD's images, thins those for training to 600 red cells, 60 white cells and
30 platelets, and trains classify/finetune on them with no settings, in the new folder WORK. A third
as many cells of BCCD's val images choose the best model. Fails unless that model has a recall of
0.9 for each class on all cells of the test images, and training took at most five minutes. Any
further arguments go to `lockstep train`.
"""

import os
import random
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import h5py
from PIL import Image

KEPT = {"train": {"RBC": 600, "WBC": 60, "Platelets": 30}}
KEPT["val"] = {name: count // 3 for name, count in KEPT["train"].items()}
LEAST_RECALL = 0.9
MOST_SECONDS = 300


def cells_of(source, split):
    for image in (source / f"ImageSets/Main/{split}.txt").read_text().split():
        for cell in ElementTree.parse(source / f"Annotations/{image}.xml").iter("object"):
            box = [int(cell.findtext(f"bndbox/{end}")) for end in ("xmin", "ymin", "xmax", "ymax")]
            if box[0] < box[2] and box[1] < box[3]:
                yield cell.findtext("name"), image, box


def write_crops(source, folder):
    for split in ("train", "val", "test"):
        cells = list(cells_of(source, split))
        for name in KEPT["train"]:
            own = [cell for cell in cells if cell[0] == name]
            if split in KEPT:
                own = random.Random(0).sample(own, KEPT[split][name])
            (folder / split / name).mkdir(parents=True)
            for number, (_, image, box) in enumerate(own):
                crop = Image.open(source / f"JPEGImages/{image}.jpg").crop(box)
                crop.save(folder / split / name / f"{image}-{number}.png")


def main():
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    source, work = Path(sys.argv[1]), Path(sys.argv[2])
    program = os.environ.get("LOCKSTEP", "build/lockstep")
    write_crops(source, work / "cells")
    data = ["--data", work / "cells", "--cache-dir", work / "cache", "--device", "cpu"]

    start = time.monotonic()
    training = [program, "train", "classify/finetune", "--out", work / "run"]
    subprocess.run([*training, *data, *sys.argv[3:]], check=True)
    seconds = time.monotonic() - start

    scoring = [program, "eval", work / "run", "--set", "eval.split=test", "--out", work / "test.h5"]
    subprocess.run([*scoring, *data], check=True)
    with h5py.File(work / "test.h5") as scores:
        recalls = dict(zip(scores["class_names"].asstr(), scores["per_class/top1"], strict=True))
    print(*(f"{name} {recall:.3f}," for name, recall in recalls.items()), f"in {seconds:.0f} s")
    if not all(recall >= LEAST_RECALL for recall in recalls.values()):
        sys.exit(f"A recall is below {LEAST_RECALL}.")
    if seconds > MOST_SECONDS:
        sys.exit(f"Training took more than {MOST_SECONDS} seconds.")


if __name__ == "__main__":
    main()
