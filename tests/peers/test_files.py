"""h5py finds in each file what the tables of the docs say, and nothing else."""

import io
import re
import shutil
import struct
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import pytest
import xxhash
from PIL import Image
from small_runs import CLASSES, RUNS, lockstep, small_runs

ROOT = Path(__file__).parents[2]
# For each kind of file, the lines above its tables.
TABLES = {
    "checkpoint": ("files.md", "## Both checkpoints and results", "### Errors", "## Checkpoints"),
    "results": ("files.md", "## Both checkpoints and results", "### Errors", "## Results"),
    "pictures": ("files.md", "## Pictures"),
    "manifest": ("files.md", "### The manifest"),
    "shard": ("files.md", "### A shard"),
}


@dataclass(frozen=True)
class Entry:
    """An attribute's name follows its object's after an @."""

    name: str
    type: str
    shape: str
    optional: bool

    def match(self, name):
        pattern = re.sub("<[a-z]+>", ".+", re.escape(self.name))
        return re.fullmatch(pattern.replace("SPLIT", "[a-z]+"), name)


def documented(kind):
    page, *headings = TABLES[kind]
    text = (ROOT / "docs" / page).read_text()
    entries = []
    for heading in headings:
        table = re.search(r"^\|.*?\n\n", text.split(f"\n{heading}\n")[1], re.DOTALL | re.MULTILINE)
        for row in table[0].strip().splitlines()[2:]:
            names, type_, shape, holds = (cell.strip() for cell in row[1:].split("|", 3))
            for name in re.findall("`(.*?)`", names):
                if names.startswith("attribute"):
                    name = f"{name}@<name>" if names.startswith("attributes of") else f"/@{name}"
                entries.append(Entry(name, type_, shape, holds.startswith("Only")))
    return entries


def contents(file):
    """Every dataset and attribute, read."""
    found = {f"/@{name}": value for name, value in file.attrs.items()}

    def visit(_, item):
        found.update({f"{item.name}@{name}": value for name, value in item.attrs.items()})
        if isinstance(item, h5py.Dataset):
            found[item.name] = (item.asstr() if item.dtype == object else item)[()]

    file.visititems(visit)
    return found


def type_of(value):
    return "string" if np.asarray(value).dtype.kind in "OU" else value.dtype.name


def check(found, entries):
    """Returns the entries that the file has. A length has one meaning within a table's group."""
    seen, lengths = set(), {}
    for name, value in found.items():
        entry = next((entry for entry in entries if entry.match(name)), None)
        assert entry, f"{name} is not documented"
        seen.add(entry)
        assert type_of(value) == entry.type, name
        if entry.shape == "":
            assert np.shape(value) == (), name
        elif entry.shape != "any":
            symbol, one_more = re.fullmatch(r"\[(\w+)( \+ 1)?\]", entry.shape).groups()
            (length,) = value.shape
            scope = (
                name.split("/")[1] if re.match("/(SPLIT|samples|pred|worst)", entry.name) else ""
            )
            length -= bool(one_more)
            assert lengths.setdefault((scope, symbol), length) == length, name
    assert [entry.name for entry in entries if not entry.optional and entry not in seen] == []
    return seen


def kind_of(path, found):
    if "/@content" not in found:
        return "manifest" if path.name == "manifest.h5" else "shard"
    return "results" if found["/@content"] in ("training", "evaluation") else found["/@content"]


def read_all(folder):
    files = {}
    for path in folder.rglob("*.h5"):
        with h5py.File(path) as file:
            files[path] = contents(file)
    return files


def with_other_splits(runs, folder):
    """Packs of datasets with no splits, with `test` for `val`, with both, and chosen by name; and
    a run from starting weights."""
    raw = runs / "classify/raw"
    shutil.copytree(raw / "train", folder / "raw/train")
    (folder / "raw/train/class 0/broken.png").write_text("no image")
    (folder / "raw/train/class 0/wide.pgm").write_bytes(b"P5 1 1 65535 \x0f\xff")
    packing = ["--skip-bad", "--threads", "1"]
    lockstep("pack", folder / "raw", "--out", folder / "unsplit", *packing)
    for split in ("test", "val"):
        shutil.copytree(raw / "val", folder / "raw" / split)
        if split == "val":  # The final test takes only images that val lacks.
            min((folder / "raw/val").rglob("*.png")).unlink()
        lockstep("pack", folder / "raw", "--out", folder / split, *packing)
    (folder / "tagged").mkdir()
    for name in "ab":
        shutil.copy(min((raw / "val").rglob("*.png")), folder / f"tagged/{name}.png")
    (folder / "tagged/train.csv").write_text("file,labels\na.png,cat|dog\nb.png,dog\n")
    lockstep("pack", folder / "tagged", "--out", folder / "several", "--multi-label", *packing)
    places = ["--data", folder / "val", "--out", folder / "run"]
    places += ["--set", f"model.weights={runs / RUNS['classify']}"]
    lockstep("train", runs / "classify/recipe.yaml", *places, "--threads", "1", "--device", "cpu")
    shutil.copytree(runs / "reid/raw", folder / "people/market1501")
    choice = ["--train", "Market1501", "--test", "Market1501", "--combine-all"]
    for number in range(1, 9):
        image = min((runs / "reid/raw/query").iterdir())
        shutil.copy(image, folder / f"people/market1501/bounding_box_test/{number}_c1_seen.png")
    lockstep("pack", folder / "people", "--out", folder / "chosen", *choice)
    return folder


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    runs = small_runs(tmp_path_factory)
    return read_all(runs) | read_all(with_other_splits(runs, tmp_path_factory.mktemp("splits")))


@pytest.mark.parametrize("kind", TABLES)
def test_files_hold_what_is_documented_and_the_docs_nothing_more(files, kind):
    entries, seen = documented(kind), set()
    for path, found in (files | read_all(ROOT / "tests/samples/format-1")).items():
        if kind_of(path, found) == kind:
            assert found["/@format_version"] == 1
            seen |= check(found, entries)
    assert [entry.name for entry in entries if entry not in seen] == []


def test_a_file_that_departs_from_the_docs_is_noticed(files):
    found = next(found for path, found in files.items() if path.name == "best.h5")
    check(found, documented("checkpoint"))
    for name, value in [
        ("/extra", np.zeros(1)),
        ("/@step", np.int32(1)),
        ("/train/lr", np.zeros(99)),
    ]:
        with pytest.raises(AssertionError, match=name):
            check(found | {name: value}, documented("checkpoint"))


def test_every_file_of_a_run_is_documented(tmp_path_factory):
    folder = small_runs(tmp_path_factory)
    table = (ROOT / "docs/files.md").read_text().split("\n\n")[1]
    patterns = re.findall("`(.*?)`", "".join(row.split("|")[1] for row in table.splitlines()))
    for run in [*RUNS.values(), "pruned"]:
        for path in (folder / run).iterdir():
            assert any(path.match(pattern) for pattern in patterns), path


def pieces(found, group=""):
    offsets = found[f"{group}/offsets"]
    assert offsets[-1] == len(found[f"{group}/images"])
    return [piece.tobytes() for piece in np.split(found[f"{group}/images"], offsets[1:-1])]


def decode_annotation(piece):
    stream = io.BytesIO(piece)

    def numbers(layout):
        return struct.unpack(f"<{layout}", stream.read(struct.calcsize(f"<{layout}")))

    def text():
        return stream.read(*numbers("I")).decode()

    def thing():
        label, *box, _ = numbers("i5d")
        numbers("3B")
        text()
        return label, box, [numbers("2d") for _ in range(*numbers("I"))]

    _, name, (width, height, _) = text(), text(), numbers("2qB")
    objects = [thing() for _ in range(*numbers("I"))]
    assert stream.read() == b""
    return name, (width, height), objects


@pytest.mark.parametrize("task", RUNS)
def test_shards_give_back_the_images_and_labels(files, tmp_path_factory, task):
    folder = small_runs(tmp_path_factory) / task
    manifest = files[folder / "shards/manifest.h5"]
    assert manifest["/@kind"] == task
    for split in manifest["/splits"]:
        (name,) = manifest[f"/{split}/shards/file"]
        assert manifest[f"/{split}/shards/bytes"] == (folder / "shards" / name).stat().st_size
        shard = files[folder / "shards" / name]
        parts = pieces(shard)
        assert list(shard["/checksums"].view(np.uint64)) == [*map(xxhash.xxh3_64_intdigest, parts)]
        images = parts[::2] if task in ("detect", "text") else parts
        assert images == [(folder / "raw" / origin).read_bytes() for origin in shard["/origins"]]
        if task == "classify":
            names = manifest["/class_names"][shard["/columns/label"]]
            assert list(names) == [Path(origin).parent.name for origin in shard["/origins"]]
        if task in ("detect", "text"):
            for image, annotation in zip(images, parts[1::2], strict=True):
                check_annotation(Image.open(io.BytesIO(image)), decode_annotation(annotation), task)


def check_annotation(image, annotation, task):
    _, size, ((_, (left, top, width, height), polygon),) = annotation
    assert size == image.size
    drawn = image.point(lambda value: value != 40).getbbox()
    assert (left, top, left + width, top + height) == drawn
    assert len(polygon) == (4 if task == "text" else 0)


@pytest.mark.parametrize("task", RUNS)
def test_the_files_of_a_run_agree_and_its_pictures_open(files, tmp_path_factory, task):
    folder = small_runs(tmp_path_factory)
    results, checkpoint, pictures = (
        files[folder / RUNS[task] / f"{name}.h5"] for name in ("results", "checkpoint", "pictures")
    )
    evaluation = files[folder / task / "eval.h5"]
    assert list(results["/train/step"]) == list(range(1, results["/@step"] + 1))
    assert results["/@fingerprint"] == checkpoint["/@fingerprint"] == evaluation["/@fingerprint"]
    assert results["/@recipe"] == (folder / RUNS[task] / "recipe.yaml").read_text()
    assert (len(evaluation["/train/step"]), list(evaluation["/eval/step"])) == (0, [12])
    if task == "classify":  # Each class has one image.
        assert results["/per_class/top1"].mean() == pytest.approx(results["/eval/top1"][-1])
    if task == "detect":
        assert list(results["/class_names"]) == CLASSES
    assert pictures["/@step"] == 12
    for group in ("/samples", "/predictions"):
        assert {Image.open(io.BytesIO(file)).format for file in pieces(pictures, group)} == {"JPEG"}
