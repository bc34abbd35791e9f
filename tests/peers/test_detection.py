"""Scores against pycocotools and scikit-learn, NMS against torchvision, EXIF against Pillow."""

import json
import struct

import h5py
import numpy as np
import pytest
import torch
import torchvision
from coco_reference import pycocotools_figures
from detection_scores import (
    clustered_candidates,
    noisy_detections,
    our_figures,
    our_nms,
    output_of,
    twelve_of,
)
from error_reference import check_boxes, read_errors
from PIL import Image, ImageOps
from sklearn.metrics import average_precision_score, precision_recall_curve

CATEGORIES = [90, 0, 7, 3]


def random_coco(random, string_ids):
    """Boxes on a coarse grid, so that overlaps tie and areas fall on the ranges' ends. Some are
    crowds, empty or over the edge. The last category has none, and one annotation has the id 0."""
    ids = [f"n{i}" if string_ids else int(i) for i in random.permutation(200)[:12]]
    images = [{"id": i, "file_name": f"{i}.png", "width": 160, "height": 160} for i in ids]
    annotations = []
    for number in range(90):
        box = [*random.integers(-1, 8, 2) * 16, *random.choice([0, 8, 16, 32, 32, 64, 96, 128], 2)]
        annotations.append(
            {
                "id": number,
                "image_id": ids[random.integers(10)],
                "category_id": CATEGORIES[random.integers(3)],
                "bbox": [float(value) for value in box],
                "area": float(box[2] * box[3] * random.choice([1, 1, 0.6])),
                "iscrowd": int(random.random() < 0.15),
                "ignore": int(random.random() < 0.1),
                "segmentation": [[1.5, 2, 3, 4, 5, 6]],
            }
        )
    categories = [{"id": i, "name": f"class {i}"} for i in CATEGORIES]
    return {"images": images, "annotations": annotations, "categories": categories}


def packed(folder, coco):
    """As the validation split. Images that the test has not written are black."""
    for image in coco["images"]:
        if not (folder / image["file_name"]).exists():
            Image.new("L", (image["width"], image["height"])).save(folder / image["file_name"])
    (folder / "val.json").write_text(json.dumps(coco))
    output_of("lockstep", "pack", folder, "--out", folder / "shards", "--threads", 1)
    return folder / "shards"


@pytest.mark.parametrize("seed", range(8))
def test_all_twelve_coco_figures_and_what_went_wrong(tmp_path, seed):
    random = np.random.default_rng(seed)
    coco = random_coco(random, string_ids=seed % 4 == 3)
    detections = noisy_detections(coco, random)
    ours = our_figures(packed(tmp_path, coco), CATEGORIES, detections)
    twelve, by_class = pycocotools_figures(tmp_path / "val.json", detections)
    assert 0.01 < twelve["AP"] < 0.9, "too easy or too hard to tell"
    assert twelve_of(ours) == pytest.approx(twelve, abs=1e-9, rel=0)
    theirs = [by_class[category] for category in CATEGORIES]
    assert np.nan_to_num(ours["AP"], nan=-1) == pytest.approx(theirs, abs=1e-9, rel=0)
    check_boxes(ours, tmp_path / "val.json", detections, CATEGORIES)


def test_the_limit_on_detections_follows_a_crowded_image(tmp_path):
    common = {"image_id": 1, "category_id": 1, "area": 400, "iscrowd": 0}
    boxes = [common | {"id": i, "bbox": [i % 15 * 24, i // 15 * 24, 20, 20]} for i in range(180)]
    coco = {
        "images": [{"id": 1, "file_name": "1.png", "width": 360, "height": 288}],
        "annotations": boxes,
        "categories": [{"id": 1, "name": "thing"}],
    }
    detections = noisy_detections(coco, np.random.default_rng(0))
    assert len(detections) > 270
    ours = our_figures(packed(tmp_path, coco), [1], detections)
    usual, _ = pycocotools_figures(tmp_path / "val.json", detections)
    wider, by_class = pycocotools_figures(tmp_path / "val.json", detections, limit=270)
    assert by_class[1] > usual["AP"]
    # Under another limit, pycocotools' summary has no AP, and its AR100 is at that limit.
    theirs = wider | {"AP": by_class[1], "AR100": usual["AR100"]}
    assert twelve_of(ours) == pytest.approx(theirs, abs=1e-9, rel=0)
    assert ours["AR"] == pytest.approx([wider["AR100"]], abs=1e-9, rel=0)


def test_voc_curves(tmp_path):
    """Each truth is found once, and the wrong detections are far from all, so scikit-learn needs
    no matching."""
    random = np.random.default_rng(0)
    right, scores = random.random(60) < 0.6, random.permutation(60) / 64 + 1 / 64
    common = {"image_id": 1, "category_id": 1}
    boxes = [common | {"id": i + 1, "bbox": [10 * i, 0, 8, 8]} for i in range(60)]
    coco = {
        "images": [{"id": 1, "file_name": "1.png", "width": 600, "height": 8}],
        "annotations": [box for box, found in zip(boxes, right, strict=True) if found],
        "categories": [{"id": 1, "name": "thing"}],
    }
    detections = [box | {"score": score} for box, score in zip(boxes, scores, strict=True)]
    ours = our_figures(packed(tmp_path, coco), [1], detections)
    precision, recall = (values[:-1] for values in precision_recall_curve(right, scores)[:2])
    envelope = np.maximum.accumulate(precision)
    assert ours["paddle_integral"] == pytest.approx([average_precision_score(right, scores)])
    assert ours["voc"] == pytest.approx([-np.diff(recall, append=0) @ envelope])
    points = [precision[recall >= least].max() for least in np.arange(0, 1.1, 0.1)]
    assert ours["voc11"] == pytest.approx([np.mean(points)])


def test_greedy_nms(tmp_path):
    candidates = clustered_candidates(np.random.default_rng(1), 800, 5)
    ours = our_nms(tmp_path, candidates, 512, keep=150)
    rows, labels = np.nonzero(candidates[:, 4:] > 0.005)
    boxes, scores = candidates[rows, :4] * 512, candidates[rows, 4 + labels]
    kept = torchvision.ops.batched_nms(*map(torch.tensor, (boxes, scores, labels)), 0.45)[:150]
    theirs = np.column_stack([boxes.clip(0, 512), scores, labels])[kept]
    assert len(theirs) == 150
    np.testing.assert_array_equal(ours, theirs)


def test_diou_nms(tmp_path):
    candidates = clustered_candidates(np.random.default_rng(2), 300, 1)
    ours = our_nms(tmp_path, candidates, 512, kind="diou", beta=1, min_score=1e-30, keep=300)
    boxes = torch.tensor(candidates[:, :4])
    rivals = torchvision.ops.distance_box_iou(boxes, boxes) > 0.45
    kept = []
    for row in np.argsort(-candidates[:, 4])[:-1]:
        if not rivals[row, kept].any():
            kept.append(row)
    np.testing.assert_array_equal(ours[:, 4], candidates[kept, 4])
    assert len(kept) > len(our_nms(tmp_path, candidates, 512, min_score=1e-30, keep=300))


def first_box(record):
    """Of an annotation in a shard, read as docs/files.md describes it."""
    at = 0
    for _ in ("id", "file"):
        at += 4 + struct.unpack_from("<I", record, at)[0]
    return struct.unpack_from("<qqBIi4d", record, at)[5:]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("annotated", ["as stored", "upright"])
def test_boxes_follow_exif(tmp_path, orientation, annotated):
    stored = Image.new("L", (40, 30))
    stored.paste(255, (3, 5, 14, 25))
    exif = Image.Exif()
    exif[0x112] = orientation
    stored.save(tmp_path / "1.png", exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / "1.png"))

    def box_in(image):
        left, top, right, bottom = image.getbbox()
        return left, top, right - left, bottom - top

    seen = stored if annotated == "as stored" else upright
    coco = {
        "images": [{"id": 1, "file_name": "1.png", "width": seen.width, "height": seen.height}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": box_in(seen)}],
        "categories": [{"id": 1, "name": "thing"}],
    }
    with h5py.File(packed(tmp_path, coco) / "val-00000.shard.h5") as shard:
        record = shard["images"][shard["offsets"][1] : shard["offsets"][2]].tobytes()
    assert first_box(record) == box_in(upright)


def test_a_run_reports_what_pycocotools_makes_of_its_detections(tmp_path):
    coco = random_coco(np.random.default_rng(0), string_ids=True)
    random = np.random.default_rng(1)
    for image in coco["images"]:
        pixels = random.integers(256, size=(10, 10, 3), dtype=np.uint8)
        Image.fromarray(pixels).resize((160, 160)).save(tmp_path / image["file_name"])
    packed(tmp_path, coco)
    named = {f"data.{split}_annotations": "val.json" for split in ("train", "val")}
    layers = [
        "convolutional filters=8 size=3 stride=16 pad=1 batch_normalize=1 activation=leaky",
        "convolutional filters=27 activation=linear",
        "yolo classes=4 num=3 mask=0,1,2 anchors=8,8,16,20,40,36",
    ]
    model = {"backbone": "darknet", "layers": layers}
    recipe = {"task": "detect", "batch": 4, "steps": 2, "image.size": [64, 64], "model": model}
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe | named | {"nms.min_score": 0}))
    places = ["--data", tmp_path, "--out", tmp_path / "run", "--cache-dir", tmp_path / ".cache"]
    output_of("lockstep", "train", tmp_path / "recipe.yaml", *places, "--threads", 1)

    detections = json.loads((tmp_path / "run/detections.json").read_text())
    twelve, _ = pycocotools_figures(tmp_path / "val.json", detections)
    with h5py.File(tmp_path / "run/results.h5") as results:
        ours = {name: results["eval"][name][-1] for name in twelve}
        check_boxes(read_errors(results), tmp_path / "val.json", detections, CATEGORIES)
    assert twelve["AP"] > 0
    assert ours == pytest.approx(twelve, abs=1e-9, rel=0)
    with h5py.File(tmp_path / "run/checkpoint.h5") as checkpoint:
        assert [json.loads(text) for text in checkpoint["class_ids"]] == CATEGORIES
