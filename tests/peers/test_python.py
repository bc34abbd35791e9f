"""The Python package, from the build tree, against the command and h5py."""

import html
import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import small_runs
from PIL import Image
from small_runs import LOCKSTEP, RUNS

PACKAGES = LOCKSTEP.parent / "python"
sys.path.insert(0, str(PACKAGES))
import lockstep  # noqa: E402

ENVIRONMENT = os.environ | {"PYTHONPATH": str(PACKAGES), "TERM": "xterm"}
ON_CPU = {"threads": 1, "device": "cpu"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return small_runs.small_runs(tmp_path_factory)


def images_of(runs, task):
    return sorted((runs / task / "raw").rglob("*.png"))[:70]  # More than a chunk, if there are.


def train(runs, out, **options):
    recipe, data = runs / "detect/recipe.yaml", runs / "detect/shards"
    return lockstep.train(recipe, data=data, out=out, **ON_CPU | options)


def python(code, *arguments, **options):
    options = {"env": ENVIRONMENT, "capture_output": True, "text": True} | options
    return subprocess.run([sys.executable, "-c", code, *arguments], check=False, **options)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("classify", {}),
        ("reid", {}),
        ("text", {}),
        ("detect", {}),
        ("detect", {"min_score": 0.001, "top": 7, "tile": 32, "tile_overlap": 0.5}),
    ],
)
def test_files_and_arrays_give_the_bits_of_the_command(runs, tmp_path, task, options):
    files, run = images_of(runs, task), runs / RUNS[task]
    settings = {"output.min_score": 0, "output.threshold": 0.5} if task == "text" else {}
    words = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    words += [f"--set={key}={value}" for key, value in settings.items()]
    small_runs.lockstep(
        "predict", run, *files, "--out", tmp_path, "--no-pictures", "--device=cpu", *words
    )
    written = json.loads((tmp_path / "predictions.json").read_text())

    model = lockstep.Model(lockstep.Run(run), set=settings, **ON_CPU)
    mixed = [np.asarray(Image.open(file)) if i % 2 else file for i, file in enumerate(files)]
    found = model.predict(mixed, **options)

    assert (model.task, model.fingerprint) == (task, written["fingerprint"])
    assert model.classes == written.get("class_names", [])
    assert [each.file for each in found] == [None if i % 2 else f for i, f in enumerate(files)]
    assert task == "reid" or any(len(each.scores) for each in found)
    fields = {"scores": "score", "labels": "label", "boxes": "box", "polygons": "points"}
    for ours, theirs in zip(found, written["images"], strict=True):
        items = theirs.get("found", [])
        assert (ours.width, ours.height) == (theirs["width"], theirs["height"])
        assert ours.classes == [item["class"] for item in items if "class" in item]
        for field, key in fields.items():
            expected = [np.float32(item[key]).tolist() for item in items if key in item]
            assert [value.tolist() for value in getattr(ours, field)] == expected
    with h5py.File(tmp_path / "predictions.h5") as file:
        for field in ("logits", "probabilities", "features"):
            expected = file["images"].get(field, np.empty((len(files), 0)))
            assert np.array_equal([getattr(each, field) for each in found], expected)


def test_an_array_is_read_as_its_file_would_be(runs, tmp_path):
    model = lockstep.Model(runs / RUNS["classify"], **ON_CPU)
    rgba = np.random.default_rng(0).integers(0, 256, (20, 30, 4), np.uint8)
    for array in (rgba, rgba[..., 0], rgba[::-1, ::2, 2::-1], np.asfortranarray(rgba)):
        Image.fromarray(array).save(tmp_path / "a.png")
        [expected] = model.predict(tmp_path)
        assert np.array_equal(model.predict(array)[0].logits, expected.logits)
    assert len(model.predict(np.stack([rgba] * 5))) == 5
    assert model.predict([]) == []


def test_bad_images_and_options_are_refused_and_the_model_goes_on(runs, tmp_path):
    model = lockstep.Model(runs / RUNS["classify"], **ON_CPU)
    good = images_of(runs, "classify")[0]
    [before] = model.predict(good)
    cut, notes = tmp_path / os.fsdecode(b"cut\xe9.png"), tmp_path / "notes.txt"
    cut.write_bytes(good.read_bytes()[:-40])
    notes.write_text("no image")
    for image, message in [
        (np.zeros((8, 8, 3)), "Image 1 is float64"),
        (np.zeros((3, 8, 8), np.uint8), r"shape \(3, 8, 8\)"),
        (np.zeros((0, 8, 3), np.uint8), "Image 1 has 8 x 0 pixels"),
        (tmp_path / "absent.png", "absent.png: No such file"),
        (notes, "no image in .*notes.txt"),
        (cut, r"cut\\xe9.png"),
    ]:
        with pytest.raises(lockstep.BadInput, match=message):
            model.predict([good, image])
    with pytest.raises(TypeError, match=r"numpy\.asarray"):
        model.predict(Image.open(good))
    with pytest.raises(lockstep.BadInput, match="--top"):
        model.predict(good, top=0)
    with pytest.raises(lockstep.BadInput, match="Did you mean detect/small"):
        lockstep.Model("detect/smal")
    assert np.array_equal(model.predict(good)[0].logits, before.logits)

    lenient = lockstep.Model(runs / RUNS["classify"], skip_bad=True, **ON_CPU)
    with pytest.warns(UserWarning, match="skipped .*cut"):
        assert [each.file for each in lenient.predict([cut, good])] == [good]


def test_a_model_serves_threads_and_survives_an_interrupt(runs):
    model = lockstep.Model(runs / RUNS["reid"], **ON_CPU)
    files = images_of(runs, "reid")[:8]
    expected = [model.predict(file)[0].features for file in files]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(
            [each.features for [each] in pool.map(model.predict, files)], expected
        )

    # Hours of work, were it not broken off.
    endless = [np.zeros((4000, 4000, 3), np.uint8)] * 50_000
    threading.Timer(1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.predict(endless)
    assert np.array_equal(model.predict(files[0])[0].features, expected[0])


def test_a_run_has_the_tables_of_its_results_and_shows_its_report(runs):
    folder = runs / RUNS["detect"]
    run = lockstep.Run(folder)
    with h5py.File(folder / "results.h5") as results, h5py.File(folder / "best.h5") as best:
        for table, group in ((run.history, results["train"]), (run.metrics, results["eval"])):
            columns = table.reset_index()
            assert set(columns) == set(group)
            for name, values in group.items():
                np.testing.assert_array_equal(columns[name], values)
        assert (run.status, run.step, run.steps) == ("done", 12, 12)
        assert (run.fingerprint, run.best_step) == (
            results.attrs["fingerprint"],
            best.attrs["step"],
        )
    assert run.test_metrics.empty

    frame = re.fullmatch(r'<iframe [^<>]*srcdoc="([^"<>]*)"[^<>]*></iframe>', run._repr_html_())
    assert html.unescape(frame[1]).endswith(run.report())
    assert 'id="evaluation"' in run.report()
    with pytest.raises(lockstep.BadInput, match="it is no run"):
        lockstep.Run(runs)


def test_two_ranks_resume_to_the_bits_of_the_command(runs, tmp_path, capsys):
    settings = {"optimizer": {"lr": np.float64(0.01)}, "image.size": (48, np.int64(64))}
    run = train(runs, tmp_path / "a run", set=settings, stop_after=5, restart=False)
    assert (run.status, run.step) == ("stopped", 5)
    lockstep.train(run, ranks=2, **ON_CPU)
    assert run.fingerprint == lockstep.Run(runs / RUNS["detect"]).fingerprint
    printed = capsys.readouterr().out
    assert "2 ranks" in printed
    assert "\r" not in printed


@pytest.mark.parametrize("ranks", [1, 2])
def test_train_raises_the_programs_message(runs, tmp_path, ranks):
    words = ["train", runs / "detect/recipe.yaml", "--set=stpes=1", "--set=batch=x"]
    words += ["--data", runs / "detect/shards", "--out", tmp_path]
    command = python("from lockstep.__main__ import main; main()", *words)
    assert command.returncode == 2
    with pytest.raises(lockstep.BadInput, match="Did you mean steps") as raised:
        train(runs, tmp_path, ranks=ranks, set={"stpes": 1, "batch": "x"})
    assert f"lockstep: {raised.value}\n" == command.stderr


ENDLESS = """
import lockstep, sys
lockstep.train(sys.argv[1], data=sys.argv[2], out=sys.argv[3], ranks=2, threads=1, device="cpu",
               set={"steps": 1000000, "eval_every": 0, "checkpoint_every": 0})
"""


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_live_run_shows_a_bar_and_is_saved_when_python_ends(runs, tmp_path, ending):
    screen, terminal = pty.openpty()
    arguments = [runs / "detect/recipe.yaml", runs / "detect/shards", tmp_path]
    with subprocess.Popen(
        [sys.executable, "-c", ENDLESS, *arguments],
        env=ENVIRONMENT | {"COLUMNS": "120"},
        stdout=terminal,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as script:
        os.close(terminal)
        try:
            shown = b""
            while not re.search(rb"\[\.+\] step \d+/1000000", shown):
                shown += os.read(screen, 4096)
            run = lockstep.Run(tmp_path)
            assert run.status == "running"
        finally:
            os.killpg(script.pid, ending)  # As a terminal or Jupyter does.
        errors = script.stderr.read()
    os.close(screen)
    if ending == signal.SIGINT:
        assert errors.rstrip().endswith(b"KeyboardInterrupt")
    else:
        deadline = time.monotonic() + 120
        while run.status in ("running", "starting") and time.monotonic() < deadline:
            time.sleep(0.05)
    assert run.status == "stopped"
    with h5py.File(tmp_path / "checkpoint.h5") as checkpoint:
        assert checkpoint.attrs["step"] == run.step == len(run.history) > 0


def test_the_package_of_a_missing_library_is_named(tmp_path):
    copy = shutil.copytree(PACKAGES / "lockstep", tmp_path / "lockstep", symlinks=True)
    for file in (*copy.glob("_core*.so"), copy / "system_packages.json"):
        file.write_bytes(file.read_bytes().replace(b"libpugixml.so", b"libabsent0.so"))
    result = python("import lockstep", env=ENVIRONMENT | {"PYTHONPATH": str(tmp_path)})
    assert "ImportError: libabsent0.so" in result.stderr
    # A build on conda's libraries has no packages to name.
    if not (LOCKSTEP.parent / "conda").exists():
        assert re.search(r"apt install libpugixml\w+\n", result.stderr)
