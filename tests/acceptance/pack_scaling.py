"""Usage: python3 tests/acceptance/pack_scaling.py MARKET_1501 [LOCKSTEP]

Packs Market-1501, and generated COCO and VOC datasets, and then ten times as much of each. Prints
the CPU time and peak memory. Fails if ten times the data takes over 13 times as long, or if memory
grows by more than 512 bytes an image and 256 a box.
"""

import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

IMAGES = 5000
BOXES_PER_IMAGE = 7


def shots(market):
    folders = ("bounding_box_train", "query", "bounding_box_test")
    return [file for folder in folders for file in sorted((market / folder).glob("[0-9]*.jpg"))]


def write_market(root, files, copies):
    """Each copy has identities of its own. Gives the images and the boxes."""
    for folder in {file.parent.name for file in files}:
        (root / folder).mkdir(parents=True)
    for copy in range(copies):
        for file in files:
            (root / file.parent.name / f"{copy}{file.name}").symlink_to(file)
    return copies * len(files), 0


def scenes(folder, files, copies):
    """Links the images, and yields the number of each with its boxes."""
    folder.mkdir(parents=True)
    draw = random.Random(0)
    for number in range(copies * IMAGES):
        (folder / f"{number}.jpg").symlink_to(files[number % IMAGES])
        yield number, [[draw.randint(2, 30) for _ in range(4)] for _ in range(BOXES_PER_IMAGE)]


def write_coco(root, files, copies):
    """With a mask for each box, as COCO's own files have."""
    mask = json.dumps([[12.34] * 48])
    root.mkdir()
    with (root / "train.json").open("w") as out:
        out.write('{"categories": [{"id": 1, "name": "thing"}], "annotations": [')
        comma = ""
        for number, boxes in scenes(root / "train", files, copies):
            for i, box in enumerate(boxes):
                out.write(f'{comma}{{"id": {number * BOXES_PER_IMAGE + i + 1}, "bbox": {box}, ')
                out.write(f'"image_id": {number}, "category_id": 1, "segmentation": {mask}}}')
                comma = ",\n"
        out.write('], "images": [')
        for i in range(copies * IMAGES):
            out.write(f'{"," if i else ""}{{"id": {i}, "file_name": "{i}.jpg"}}\n')
        out.write("]}")
    return copies * IMAGES, copies * IMAGES * BOXES_PER_IMAGE


def write_voc(root, files, copies):
    (root / "Annotations").mkdir(parents=True)
    for number, boxes in scenes(root / "JPEGImages", files, copies):
        objects = "".join(
            "<object><name>thing</name><pose>Unspecified</pose><truncated>0</truncated>"
            f"<difficult>0</difficult><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + width}</xmax><ymax>{y + height}</ymax></bndbox></object>\n"
            for x, y, width, height in boxes
        )
        (root / f"Annotations/{number}.xml").write_text(f"<annotation>{objects}</annotation>")
    return copies * IMAGES, copies * IMAGES * BOXES_PER_IMAGE


def pack(program, folder):
    """Seconds and MiB. A child's peak starts from its parent's, so GNU time stands between."""
    command = [program, "pack", folder / "raw", "--out", folder / "shards", "--threads", "1"]
    timer = ["/usr/bin/time", "--format=%U %S %M", f"--output={folder / 'usage'}"]
    subprocess.run(timer + command, check=True, stdout=subprocess.DEVNULL)
    user, system, kibibytes = map(float, (folder / "usage").read_text().split())
    return user + system, kibibytes / 1024


def main(market, program, scratch):
    files = shots(market)
    passed = True
    for name, write in {"market": write_market, "coco": write_coco, "voc": write_voc}.items():
        rows = []
        for copies in (1, 10):
            folder = scratch / name
            folder.mkdir()
            images, boxes = write(folder / "raw", files, copies)
            seconds, peak = pack(program, folder)
            shutil.rmtree(folder)
            print(f"{name}: {images} images, {boxes} boxes: {seconds:.1f} s, {peak:.0f} MiB")
            index = (512 * images + 256 * boxes) / 2**20
            rows.append((seconds, peak - index))
        (seconds, rest), (more_seconds, more_rest) = rows
        passed &= more_seconds <= 13 * seconds and more_rest <= rest
    return 0 if passed else 1


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        lockstep = Path(sys.argv[2] if len(sys.argv) > 2 else "build/lockstep").resolve()
        sys.exit(main(Path(sys.argv[1]).resolve(), lockstep, Path(temporary)))
