"""PP-YOLO's loss and gradients against PyTorch, and its detections against Paddle's operators."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance
from rectifiers import OurRectifiers
from safetensors.torch import save_file
from torch_models import normalised, run

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from ppyolo_network import Design, Network, dense_targets, loss

HEIGHT, WIDTH, IMAGES = 64, 96, 4
ANCHORS = [6, 8, 10, 7, 12, 16, 20, 14, 18, 28, 34, 24, 30, 44, 56, 36, 70, 56]
THIN = Design(
    classes=3, depth=18, width=8, channels=(64, 32, 16), route=32, keep=1, anchors=ANCHORS
)
PLAIN = replace(THIN, deformable=False, pairs=0, spp=False, coordinates="none", iou_aware=False)
DESIGNS = {
    "v1": replace(THIN, ignore_iou=0.3),
    "r18": replace(PLAIN, channels=(32, 16), anchors=ANCHORS[6:]),
    "legacy-diou": replace(
        THIN,
        coordinates="symmetric",
        iou_kind="diou",
        iou_weight=5,
        iou_squared=False,
        plain_centres=True,
        one_sided=True,
    ),
    "more-anchors-smoothed": replace(PLAIN, spp=True, anchor_iou=0.25, smoothing=True),
    "giou-entropy": replace(PLAIN, iou_kind="giou", grid_scale=1),
    "ciou": replace(PLAIN, iou_kind="ciou"),
}


def recipe_of(design):
    return {
        "task": "detect",
        "batch": IMAGES,
        "image.size": [HEIGHT, WIDTH],
        "augment.transforms": ["mixup", "flip"],
        "model": {
            "backbone": f"resnet{design.depth}_vd",
            "width": design.width / 64,
            "deformable": [5] if design.deformable else [],
            "strides": [32, 16, 8][: len(design.channels)],
            "neck.width": design.route / 256,
            "neck.pairs": design.pairs,
            "neck.spp": design.spp,
            "neck.coordinates": design.coordinates,
            "anchors": design.anchors,
            "grid_scale": design.grid_scale,
            "iou_aware": 0.4 if design.iou_aware else None,
        },
        "loss": {
            "ignore_iou": design.ignore_iou,
            "anchor_iou": design.anchor_iou,
            "label_smoothing": design.smoothing,
            "iou.weight": design.iou_weight,
            "iou.kind": design.iou_kind,
            "iou.squared": design.iou_squared,
            "iou.plain_centres": design.plain_centres,
            "iou_aware.one_sided": design.one_sided,
        },
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """So crowded that boxes compete for slots."""
    root, rng = tmp_path_factory.mktemp("ppyolo"), np.random.default_rng(0)
    images, annotations = [], []
    for name in ("images", "annotations"):
        (root / "coco" / name).mkdir(parents=True)
    for i in range(IMAGES):
        pixels = rng.integers(0, 256, (HEIGHT, WIDTH, 3), np.uint8)
        Image.fromarray(pixels).save(root / f"coco/images/{i}.png")
        images.append({"id": i, "file_name": f"{i}.png", "width": WIDTH, "height": HEIGHT})
        for _ in range(14):
            size = rng.uniform(0.08, 0.8, 2) * (WIDTH, HEIGHT)
            corner = rng.uniform(0, (WIDTH, HEIGHT) - size)
            label = int(rng.integers(3))
            annotations.append({"image_id": i, "category_id": label, "bbox": [*corner, *size]})
    categories = [{"id": i, "name": name} for i, name in enumerate("abc")]
    document = {"images": images, "annotations": annotations, "categories": categories}
    for split in ("train", "val"):
        (root / f"coco/annotations/instances_{split}.json").write_text(json.dumps(document))
    run("lockstep", "pack", root / "coco", "--out", root / "shards")
    return root


@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_loss_and_every_gradient(folder, design):
    """In the second step, when the deformable offsets have left the corners of their kink."""
    run("tests/step_probe", json.dumps(recipe_of(design)), folder / "shards", 1e-3, 2, folder / "t")
    with h5py.File(folder / "t") as trace:
        state, batch, gradients = (
            {name: torch.from_numpy(data[...]) for name, data in trace[group].items()}
            for group in ("1/state/model", "2/batch", "2/gradient")
        )
        ours, rectifiers = trace["2/loss"][()], OurRectifiers(trace["2"])
    tensors = {name: t.double().requires_grad_(name in gradients) for name, t in state.items()}
    rows = zip(*(batch[name].tolist() for name in ("boxes", "labels", "weights")), strict=True)
    truths = [[(*box, k, m) for box, k, m in zip(*row, strict=True) if k >= 0] for row in rows]
    targets = dense_targets(design, truths, HEIGHT, WIDTH)
    assert any((target[..., 6:].sum(-1) > 1).any() for target in targets), "no slot is contested"
    assert 0 < truths[0][0][-1] < 1, "mixup is off"

    with rectifiers:
        heads = Network(design, tensors)(normalised(batch["pixels"].numpy()))
    theirs = loss(design, heads, targets, batch["boxes"].double())
    theirs.backward()
    assert set(tensors) == set(state), "PyTorch made a tensor that we lack"
    errors = {
        name: float((gradient - tensors[name].grad).norm() / tensors[name].grad.norm())
        for name, gradient in gradients.items()
    }
    print(f"loss {ours:.4f} and {theirs.item():.4f}; worst gradient {max(errors.values()):.1e}")
    assert ours == pytest.approx(theirs.item(), rel=1e-5)
    assert max(errors.values()) < 1e-4, max(errors, key=errors.get)


def hue_turned(image, steps):
    hsv = np.array(image.convert("HSV"))
    hsv[..., 0] += np.uint8(steps % 256)
    return Image.frombytes("HSV", image.size, hsv.tobytes()).convert("RGB")


COLOURS = {
    "brightness": (1.4, lambda image, by: ImageEnhance.Brightness(image).enhance(by)),
    "contrast": (0.6, lambda image, by: ImageEnhance.Contrast(image).enhance(by)),
    "saturation": (1.5, lambda image, by: ImageEnhance.Color(image).enhance(by)),
    "hue": (-17, hue_turned),
}


@pytest.mark.parametrize("name", COLOURS)
def test_colours_change_as_in_pillow(folder, name):
    """Pillow truncates at each step, and keeps the hue in a byte."""
    amount, change = COLOURS[name]

    def pixels(chosen):
        spans = {f"augment.distort.{k}": [amount, amount, int(k == chosen)] for k in COLOURS}
        recipe = recipe_of(PLAIN) | spans | {"augment.transforms": ["distort"]}
        run("tests/step_probe", json.dumps(recipe), folder / "shards", 0, 1, folder / "t")
        with h5py.File(folder / "t") as trace:
            return trace["1/batch/pixels"][0]

    theirs = np.array(change(Image.fromarray(pixels(None)), amount), int)
    gaps = np.abs(pixels(name) - theirs)
    assert gaps.mean() < 1.5
    assert gaps.max() <= (8 if name == "hue" else 2)


@pytest.mark.parametrize("name", ["v1", "r18"])
def test_detections_equal_those_of_yolo_box_and_matrix_nms(folder, name):
    paddle = pytest.importorskip("paddle", reason="needs paddlepaddle")
    design = DESIGNS[name]
    images = np.stack([Image.open(folder / f"coco/images/{i}.png") for i in range(IMAGES)])
    torch.manual_seed(0)
    network = Network(design, {})
    with torch.no_grad():
        for _ in range(20):
            network(normalised(images).float())
        network.training = False
        heads = network(normalised(images).float())
    weights = {key: tensor.detach().contiguous() for key, tensor in network.tensors.items()}
    save_file(weights, folder / "w.safetensors")
    recipe = recipe_of(design) | {"steps": 1, "nms.keep": 1000, "model.min_confidence": 0.3}
    (folder / "recipe.yaml").write_text(json.dumps(recipe | {"model.weights": "w.safetensors"}))
    out = folder / name / "eval.h5"
    run("lockstep", "eval", folder / "recipe.yaml", "--data", folder / "shards", "--out", out)
    ours = json.loads(next(out.parent.glob("*detections.json")).read_text())

    sizes = paddle.to_tensor([[HEIGHT, WIDTH]] * IMAGES, "int32")
    decoded = [
        paddle.vision.ops.yolo_box(
            paddle.to_tensor(head.contiguous().numpy()),
            sizes,
            [side for a in design.mask(i) for side in design.anchor(a)],
            design.classes,
            conf_thresh=0.3,
            downsample_ratio=32 >> i,
            scale_x_y=design.grid_scale,
            iou_aware=design.iou_aware,
            iou_aware_factor=0.4,
        )
        for i, head in enumerate(heads)
    ]
    boxes, scores = (paddle.concat(parts, 1) for parts in zip(*decoded, strict=True))
    kept, counts, *_ = paddle.vision.ops.matrix_nms(
        boxes, scores.transpose([0, 2, 1]), 0.01, 0.01, -1, 1000, False, 2, -1, normalized=False
    )
    for i, theirs in enumerate(np.split(kept.numpy(), np.cumsum(counts.numpy())[:-1])):
        mine = np.array(
            [[d["category_id"], d["score"], *d["bbox"]] for d in ours if d["image_id"] == i]
        )
        mine[:, 4:] += mine[:, 2:4]
        assert len(mine) == len(theirs) > 20
        # A label, a score and four corners.
        gaps = (np.abs(mine[:, None] - theirs[None]) / [1e-6, 1e-4, *[1e-2] * 4]).max(-1)
        assert gaps.min(0).max() < 1
        assert gaps.min(1).max() < 1
