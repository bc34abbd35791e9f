"""Usage: python tests/acceptance/text_agreement.py ICDAR_2015 [IMAGES]

Compares target maps, post-processing and the metric on the labels of the first IMAGES (200)
training images, and a step's loss and gradients on crops of them, with the code of
tests/peers/text_reference.py. ICDAR_2015 holds PaddleOCR's lists. Needs the peers' packages, and a
build with tests.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.insert(0, str(Path(__file__).parent.parent / "peers"))
import text_reference as reference
from torch_models import run

AT_ONCE = 20


def read_image(source, line):
    name, labels = line.split("\t")
    words = [
        (np.array(w["points"], float), w["transcription"] == "###") for w in json.loads(labels)
    ]
    return Image.open(source / name).size[::-1], words


def main(source, count, folder):
    lines = (source / "train_icdar2015_label.txt").read_text().splitlines()[:count]
    (folder / "raw").mkdir()
    for split in ("train", "val"):
        kept = lines if split == "train" else lines[:1]
        (folder / f"raw/{split}.txt").write_text("".join(f"{source}/{line}\n" for line in kept))
    run("lockstep", "pack", folder / "raw", "--out", folder / "shards", "--threads", 1)

    counts = Counter()
    for first in range(0, len(lines), AT_ONCE):
        some = enumerate(lines[first : first + AT_ONCE], first)
        images = {i: read_image(source, line) for i, line in some}
        counts.update(reference.compare_geometry(folder, folder / "shards", "train", images))
    print(f"{len(lines)} images: {dict(counts)}")
    agree = counts["other thresholds"] == counts["other tallies"] == 0
    agree &= counts["other marks"] <= 0.005 * counts["marked pixels"]
    agree &= counts["within 2 pixels"] >= 0.98 * counts["detections"]
    for kind in ("mined", "dice"):
        loss, gradients = reference.compare_steps(folder, folder / "shards", kind, [160, 160])
        print(f"{kind}: relative errors of {loss:.1e} in the loss, {gradients:.1e} in gradients")
        agree &= loss < 1e-5 and gradients < 1e-4
    return 0 if agree else 1


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        images = int(sys.argv[2]) if len(sys.argv) > 2 else 200
        sys.exit(main(Path(sys.argv[1]).resolve(), images, Path(scratch)))
