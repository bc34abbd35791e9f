"""What `predict` writes, read by h5py, json and Pillow as docs/deploying.md describes it."""

import json
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image, ImageOps
from small_runs import CLASSES, RUNS, lockstep, small_runs

PAGE = Path(__file__).parents[2] / "docs" / "deploying.md"
EVERYTHING = ["--min-score", "-1"]
ALL_BOXES = [*EVERYTHING, "--set", "nms.min_score=0"]
# For each case, its task, the tags of the page's table that apply, and its options.
CASES = {
    "classify": ("classify", {"classify"}, []),
    "detect": ("detect", {"detect", "if any"}, ALL_BOXES),
    "no boxes": ("detect", {"detect", "if any"}, ["--min-score", "1"]),
    "text": ("text", {"text"}, ["--set", "output.min_score=0", "--set", "output.threshold=0"]),
    "features": ("reid", {"reid"}, []),
    "matches": ("reid", {"reid", "gallery"}, EVERYTHING),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return small_runs(tmp_path_factory)


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def predict(runs, task, out, *arguments):
    """The JSON file, and the HDF5 file's datasets."""
    lockstep("predict", runs / RUNS[task], *arguments, "--out", out, "--threads", "1")
    results = json.loads((out / "predictions.json").read_text())
    datasets = {}

    def visit(_, item):
        if isinstance(item, h5py.Dataset):
            datasets[item.name] = (item.asstr() if item.dtype == object else item)[()]

    with h5py.File(out / "predictions.h5") as file:
        file.visititems(visit)
        shared = {"content", "format_version", "task", "fingerprint"}
        assert set(file.attrs) == shared | {"job"}
        assert all(file.attrs[name] == results[name] for name in shared)
    return results, datasets


def run_case(runs, case, out):
    task, _, options = CASES[case]
    raw = runs / task / "raw"
    gallery = ["--gallery", raw / "bounding_box_test"] if case == "matches" else []
    return predict(
        runs, task, out, raw / ("query" if task == "reid" else "val"), *gallery, *options
    )


@pytest.mark.parametrize("case", CASES)
def test_the_files_are_as_documented_and_agree(runs, case, tmp_path):
    results, data = run_case(runs, case, tmp_path)
    images = results["images"]
    found = [item for image in images for item in image.get("found", [])]
    assert bool(found) == (case not in ("no boxes", "features"))
    lengths = {"N": len(images), "M": len(found), "N + 1": len(images) + 1, "M + 1": len(found) + 1}
    rows = re.findall(
        r"^\| `(/\S+)` \| (\w+) \[(.*?)\] \| (.*?) \|", PAGE.read_text(), re.MULTILINE
    )
    rows = [row for row in rows if set(row[3].split(", ")) & (CASES[case][1] | {"all"})]
    assert set(data) == {row[0] for row in rows}
    for name, kind, shape, _ in rows:
        assert data[name].dtype == (object if kind == "string" else kind)
        for letter, length in zip(shape.split(", "), data[name].shape, strict=True):
            assert length == (
                int(letter) if letter.isdigit() else lengths.setdefault(letter, length)
            )

    for key in ("file", "height", "width"):
        assert list(data[f"/images/{key}"]) == [image[key] for image in images]
    for key in {"label", "score", "box"} & set(found[0] if found else []):
        column = data[f"/found/{key}"]
        assert np.array_equal(column, np.array([item[key] for item in found], column.dtype))
    if case != "features":
        assert list(np.diff(data["/found/offsets"])) == [len(image["found"]) for image in images]
        for image in images:
            Image.open(tmp_path / image["picture"]).load()
    if case == "text":
        polygons = np.split(data["/found/points"], data["/found/point_offsets"][1:-1])
        assert [polygon.tolist() for polygon in polygons] == [item["points"] for item in found]
    if case == "detect":
        assert results["class_names"] == list(data["/class_names"]) == CLASSES


def test_classes_are_the_largest_of_the_softmax(runs, tmp_path):
    _, data = run_case(runs, "classify", tmp_path)
    logits = data["/images/logits"].astype(np.float64)
    softmax = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    np.testing.assert_allclose(data["/images/probabilities"], softmax, rtol=1e-6)
    best = np.argsort(-logits, axis=1, kind="stable")[:, :5]
    assert np.array_equal(data["/found/label"], best.ravel())


def test_matches_have_the_largest_cosines(runs, tmp_path):
    _, data = run_case(runs, "matches", tmp_path)
    queries, gallery = (
        data[name] / np.linalg.norm(data[name], axis=1, keepdims=True)
        for name in ("/images/features", "/gallery/features")
    )
    cosines = queries @ gallery.T
    scores = data["/found/score"].reshape(-1, 10)
    np.testing.assert_allclose(scores, -np.sort(-cosines)[:, :10], atol=1e-5)
    named = np.take_along_axis(cosines, data["/found/label"].reshape(-1, 10), 1)
    np.testing.assert_allclose(scores, named, atol=1e-5)


def test_an_image_is_turned_as_its_exif_says(runs, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned, upright = tmp_path / "turned.jpg", tmp_path / "upright.png"
    Image.open(next((runs / "detect/raw/val").glob("*.png"))).save(turned, exif=exif)
    ImageOps.exif_transpose(Image.open(turned)).save(upright)
    results, _ = predict(runs, "detect", tmp_path / "out", turned, upright, *ALL_BOXES)
    first, second = results["images"]
    assert (first["width"], first["height"]) == (48, 64)
    assert first["found"] == second["found"] != []


def test_a_box_is_drawn_where_it_was_found(runs, tmp_path):
    image = next((runs / "detect/raw/val").glob("*.png"))
    Image.open(image).convert("L").save(tmp_path / "grey.png")
    results, _ = predict(runs, "detect", tmp_path, tmp_path / "grey.png", *ALL_BOXES, "--top", "1")
    picture = np.asarray(Image.open(tmp_path / results["images"][0]["picture"]))
    rows, columns = np.nonzero(np.ptp(picture, axis=2) > 100)
    left, _, right, bottom = np.array(results["images"][0]["found"][0]["box"]) * 512 / 64
    # Its tag stands on the top edge, and may be wider than it.
    edge = columns[rows == rows.max() - 1]
    np.testing.assert_allclose([edge.min(), edge.max(), rows.max()], [left, right, bottom], atol=3)


def test_rows_keep_their_order_over_several_rounds(runs, tmp_path):
    originals = sorted((runs / "detect/raw/val").glob("*.png"))
    (tmp_path / "many").mkdir()
    for i in range(1100):
        shutil.copy(originals[i % 5], tmp_path / "many" / f"{i:04}.png")
    arguments = [tmp_path / "many", *ALL_BOXES, "--top", "2", "--no-pictures"]
    _, data = predict(runs, "detect", tmp_path / "out", *arguments)
    boxes = data["/found/box"].reshape(220, 5, 2, 4)
    assert len(np.unique(boxes[0], axis=0)) == 5
    np.testing.assert_allclose(boxes, np.broadcast_to(boxes[0], boxes.shape), atol=1e-3)
