"""Text detection, against pyclipper, shapely, OpenCV and PyTorch."""

import json
from collections import Counter

import cv2
import h5py
import numpy as np
import pytest
import text_reference as reference
import torch
from torch_models import normalised, run

SHAPES = [(240, 320), (300, 200), (240, 320), (130, 410)]
DEGENERATE = [
    [[50, 50]] * 4,
    [[10, 10], [40, 20], [70, 30], [100, 40]],
    [[20, 60], [120, 100], [120, 60], [20, 90]],
    [[30, 30], [31, 30], [31, 31], [30, 31]],
    [[5, 5], [90, 9]],
]


def random_word(random, shape):
    """A turned box, or an arc of many points. Some cross the edge, and some are tiny."""
    length, height = random.uniform(6, 50), random.uniform(3, 14)
    along = np.linspace(-length, length, random.choice([2, 2, 7]))
    line = along + 1j * random.uniform(0, 0.01) * along**2
    points = np.concatenate([line - 1j * height, line[::-1] + 1j * height])
    points = points * np.exp(1j * random.normal(0, 0.4)) + complex(*random.uniform(0, shape[::-1]))
    return np.round(np.stack([points.real, points.imag], 1), random.choice([0, 1]))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The folder of a dataset and its shards, and its images' shapes and words."""
    folder, random = tmp_path_factory.mktemp("text"), np.random.default_rng(1)
    (folder / "raw").mkdir()
    images, lines = {}, []
    for i, shape in enumerate(SHAPES * 6):
        words = [(random_word(random, shape), random.random() < 0.2) for _ in range(7)]
        words.append((np.array(DEGENERATE[i % len(DEGENERATE)], float), False))
        images[i] = shape, words
        coarse = random.integers(0, 256, (shape[0] // 16, shape[1] // 16, 3), np.uint8)
        cv2.imwrite(str(folder / f"raw/{i}.png"), cv2.resize(coarse, shape[::-1]))
        labels = [{"transcription": "###" if no else "a", "points": p.tolist()} for p, no in words]
        lines.append(f"{i}.png\t{json.dumps(labels)}\n")
    (folder / "raw/train.txt").write_text("".join(lines))
    (folder / "raw/val.txt").write_text("".join(lines[: len(SHAPES)]))
    run("lockstep", "pack", folder / "raw", "--out", folder / "shards", "--threads", 1)
    return folder, images


@pytest.mark.parametrize("options", [(), ("curved", "threshold_first")])
def test_targets_detections_and_tallies(pages, tmp_path, options):
    folder, images = pages
    counts = reference.compare_geometry(tmp_path, folder / "shards", "train", images, options)
    assert 30 < counts["matches"] < counts["truths"], counts
    assert counts["other thresholds"] == counts["other tallies"] == 0, counts
    # OpenCV's releases differ in single pixels of a filled edge, and in rounding a rectangle.
    assert counts["other marks"] <= 0.005 * counts["marked pixels"], counts
    assert counts["detections of ours"] == pytest.approx(counts["detections"], rel=0.02), counts
    assert counts["within 2 pixels"] >= 0.98 * counts["detections"], counts
    assert counts["equal"] >= 0.7 * counts["detections"], counts


@pytest.mark.parametrize("kind", ["mined", "dice"])
def test_loss_and_gradients(pages, tmp_path, kind):
    loss, gradients = reference.compare_steps(tmp_path, pages[0] / "shards", kind, [64, 96])
    print(f"loss within {loss:.1e}, worst gradient {gradients:.1e}")
    assert loss < 1e-5
    assert gradients < 1e-4


def test_a_pth_checkpoint_finds_what_pytorch_finds(pages, tmp_path):
    folder, images = pages
    sizes = [(256, 320), (288, 192), (256, 320), (128, 416)]
    pixels = [
        cv2.resize(cv2.imread(str(folder / f"raw/{i}.png")), size[::-1])
        for i, size in enumerate(sizes)
    ]
    torch.manual_seed(0)
    model = reference.DbNet().eval()
    with torch.no_grad():
        # Smooth maps, of which a sixth is text.
        head = model.head["binarize"]
        for layer in (head.conv2, head.conv3):
            layer.weight[:] = layer.weight[..., :1, :1].clone()
        logits = model(normalised(pixels[0][None]).float())[0]
        head.conv3.weight *= 2 / logits.std()
        head.conv3.bias[:] = (head.conv3.bias - logits.mean()) * 2 / logits.std() - 3
        maps = [model(normalised(p[None]).float())[0][0].sigmoid().numpy() for p in pixels]
    weights = {f"module.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save({"state_dict": weights, "epoch": 3}, tmp_path / "best.pth")
    recipe = reference.THIN | {"batch": 1, "model.weights": "best.pth", "eval.max_pixels": 200_000}
    recipe |= {"image.channels": "bgr", "eval.short_side": 0, "output.min_score": 0.4}
    (tmp_path / "recipe.yaml").write_text(json.dumps(recipe))
    options = ["--data", folder / "shards", "--threads", 1, "--device", "cpu"]
    run("lockstep", "eval", tmp_path / "recipe.yaml", "--out", tmp_path / "eval.h5", *options)

    counts, total, found = Counter(), np.zeros(3), []
    for i, image in enumerate(json.loads((tmp_path / "eval.detections.json").read_text())):
        assert image["image"] == f"{i}.png"
        ours = [(np.array(one["points"]), one["score"]) for one in image["detections"]]
        reference.count_agreement(ours, reference.detect(maps[i], SHAPES[i], False, 0.4), counts)
        total += reference.tally(images[i][1], ours)
        found.append((images[i][1], ours))
    assert counts["detections"] > 30, counts
    assert counts["within 2 pixels"] >= 0.95 * counts["detections"], counts
    assert counts["detections of ours"] == pytest.approx(counts["detections"], rel=0.05), counts
    with h5py.File(tmp_path / "eval.h5") as results:
        assert results["eval/recall"][0] == total[0] / total[1]
        assert results["eval/precision"][0] == total[0] / total[2]
        curves = {name: array[40::10] for name, array in results["errors/curves"].items()}
        mistakes = {name: array[0] for name, array in results["errors/counts"].items()}
    assert mistakes["right"] == total[0]
    assert mistakes["missed"] + mistakes["loose"] == total[1] - total[0]
    for row, least in enumerate(curves["threshold"]):
        kept = [(words, [one for one in ours if one[1] >= least]) for words, ours in found]
        matches, truths, detections = np.sum([reference.tally(*image) for image in kept], 0)
        assert curves["recall"][row] == matches / truths
        assert detections == 0 or curves["precision"][row] == matches / detections
