"""Usage: PYTHON tests/acceptance/large_media.py BCCD RUN [LOCKSTEP]

PYTHON has tests/peers/requirements.txt, and RUN is `detect/small` trained on BCCD's own splits.
Lays BCCD's test images out as one of 8,000 x 8,000 pixels, and scores `predict` on it with and
without tiles. Then predicts on a quarter of a minute and on a minute of a video that pans across
it. Fails unless tiles find far more than the whole image does, few cells twice and none that no
single tile finds twice, and the longer video takes hardly more memory.
"""

import contextlib
import io
import itertools
import json
import math
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
from PIL import Image
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

SIDE, WIDTH, HEIGHT, RATE = 8000, 640, 480, 30
TILE = 560


def lay_out(bccd):
    """The image, its parts' files and corners, and its cells as class and box."""
    names = (bccd / "ImageSets/Main/test.txt").read_text().split()
    corners = [
        (x, y) for y in range(0, SIDE - HEIGHT, HEIGHT) for x in range(0, SIDE - WIDTH, WIDTH)
    ]
    image, parts, cells = Image.new("RGB", (SIDE, SIDE), (200, 190, 185)), [], []
    for i, (x, y) in enumerate(corners):
        name = names[i % len(names)]
        parts.append((bccd / f"JPEGImages/{name}.jpg", (x, y)))
        image.paste(Image.open(parts[-1][0]), (x, y))
        for cell in ElementTree.parse(bccd / f"Annotations/{name}.xml").iter("object"):
            box = [int(cell.findtext(f"bndbox/{key}")) for key in ("xmin", "ymin", "xmax", "ymax")]
            cells.append({"class": cell.findtext("name"), "box": np.add(box, [x, y, x, y])})
    return image, parts, cells


def as_coco(items, classes):
    return [
        {
            "id": i + 1,
            "image_id": 0,
            "category_id": classes.index(item["class"]),
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
            "iscrowd": 0,
            "score": item.get("score", 1),
        }
        for i, item in enumerate(items)
        for left, top, right, bottom in [map(float, item["box"])]
    ]


def score(name, found, cells):
    """Prints and gives the cells that pycocotools finds matched, and those with a second box."""
    classes = sorted({cell["class"] for cell in cells})
    truths, boxes = as_coco(cells, classes), as_coco(found, classes)
    hits = twice = 0
    if boxes:
        with contextlib.redirect_stdout(io.StringIO()):
            coco = COCO()
            categories = [{"id": i} for i in range(len(classes))]
            coco.dataset = {"info": {}, "images": [{"id": 0}], "categories": categories}
            coco.dataset["annotations"] = truths
            coco.createIndex()
            scorer = COCOeval(coco, coco.loadRes(boxes), "bbox")
            scorer.params.iouThrs = np.array([0.5])
            scorer.params.maxDets = [len(boxes)]
            scorer.params.areaRng = [[0, np.inf]]
            scorer.evaluate()
        for of_class in scorer.evalImgs:
            matched = of_class["dtMatches"][0] > 0
            hits += int(matched.sum())
            spare = [scorer.cocoDt.anns[i]["bbox"] for i in np.array(of_class["dtIds"])[~matched]]
            labelled = [coco.anns[i]["bbox"] for i in of_class["gtIds"]]
            if spare:
                overlaps = mask.iou(spare, labelled, [0] * len(labelled))
                twice += int((overlaps.max(axis=1) >= 0.5).sum())
    print(f"{name}: {len(found)} boxes, {hits} of {len(cells)} cells, {twice} twice", flush=True)
    return hits, twice


def cut_tiles(path):
    """The files and corners of the tiles that `predict` looks at, which overlap by a quarter."""
    steps = math.ceil((SIDE - TILE) / (0.75 * TILE))
    starts = [(SIDE - TILE) * i // steps for i in range(steps + 1)]
    image, tiles = Image.open(path), []
    for x, y in itertools.product(starts, repeat=2):
        tiles.append((path.with_name(f"tile-{x}-{y}.ppm"), (x, y)))
        image.crop((x, y, x + TILE, y + TILE)).save(tiles[-1][0])
    return tiles


def doubled(found, cells):
    """The numbers of the cells that several boxes of their class fit."""
    if not found:
        return set()
    classes = sorted({cell["class"] for cell in cells})
    boxes, truths = as_coco(found, classes), as_coco(cells, classes)
    overlaps = mask.iou([b["bbox"] for b in boxes], [t["bbox"] for t in truths], [0] * len(truths))
    alike = np.equal.outer([b["category_id"] for b in boxes], [t["category_id"] for t in truths])
    return set(np.flatnonzero((alike & (overlaps >= 0.5)).sum(axis=0) > 1))


def film(image, path, seconds):
    pixels = np.asarray(image)
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", rate=RATE, options={"preset": "ultrafast"})
        stream.width, stream.height = 1280, 720
        for i in range(seconds * RATE):
            part = np.ascontiguousarray(pixels[2 * i : 2 * i + 720, 3 * i : 3 * i + 1280])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(part, format="rgb24")))
        file.mux(stream.encode())


def main(bccd, run, program, folder):
    def predict(name, *arguments):
        # Through a small process, since a child's peak starts from its parent's size.
        timer = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
            "usage = resource.getrusage(resource.RUSAGE_CHILDREN);"
            "print(usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)"
        )
        command = [program, "predict", run, *arguments, "--out", folder / name]
        command += ["--min-score", "0.25", "--threads", "1"]
        output = subprocess.check_output([sys.executable, "-c", timer, *command], text=True)
        peak, seconds = map(float, output.splitlines()[-1].split())
        print(f"{name}: {peak:.0f} MiB, {seconds:.0f} s of processor time", flush=True)
        return json.loads((folder / name / "predictions.json").read_text()), peak

    def predict_apart(name, parts):
        """Each part's boxes, in the large image's pixels."""
        results = predict(name, *(file for file, _ in parts), "--no-pictures")[0]["images"]
        return [
            [item | {"box": np.add(item["box"], corner * 2)} for item in result["found"]]
            for result, (_, corner) in zip(results, parts, strict=True)
        ]

    image, parts, cells = lay_out(bccd)
    image.save(folder / "large.jpg", quality=95)
    found = list(itertools.chain(*predict_apart("apart", parts)))
    # The model gives some cells two boxes even without seams.
    best, own_twice = score("apart", found, cells)
    whole = predict("whole", folder / "large.jpg")[0]
    few, _ = score("whole", whole["images"][0]["found"], cells)
    tiled = predict("tiles", folder / "large.jpg", "--tile", str(TILE))[0]
    hits, twice = score("tiles", tiled["images"][0]["found"], cells)
    by_merging = doubled(tiled["images"][0]["found"], cells)
    print(f"{len(by_merging)} cells fit several boxes", flush=True)
    for of_tile in predict_apart("each tile", cut_tiles(folder / "large.jpg")):
        by_merging -= doubled(of_tile, cells)
    print(f"{len(by_merging)} of them do so in no single tile", flush=True)

    peaks = []
    for seconds in (15, 60):
        film(image, folder / "pan.mp4", seconds)
        results, peak = predict(f"{seconds} s", folder / "pan.mp4")
        video = results["videos"][0]
        with av.open(folder / f"{seconds} s" / video["picture"]) as drawn:
            assert len(video["frames"]) == drawn.streams.video[0].frames == seconds * RATE
        peaks.append(peak)
    tiles_work = few < 0.1 * hits and hits > 0.9 * best and twice - own_twice < 0.01 * hits
    return 0 if tiles_work and not by_merging and peaks[1] < 1.05 * peaks[0] else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lockstep = Path(sys.argv[3] if len(sys.argv) > 3 else "build/lockstep")
        sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), lockstep, Path(scratch)))
