"""--mlperf-log and jobs/benchmark.sh against MLCommons' own parser and checkers."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from mlperf_logging.compliance_checker import mlp_parser
from mlperf_logging.system_desc_checker.system_desc_checker import check_system_desc
from PIL import Image

ROOT = Path(__file__).parents[2]
LOCKSTEP = Path(os.environ.get("LOCKSTEP_BUILD", "build")).resolve() / "lockstep"
RECIPE = ROOT / "inputs/classify/resnet50-lars.yaml"
# The recipe keeps its optimiser. 48 images make three steps an epoch.
SMALL = ["model.backbone=resnet8", "image.size=[8, 8]", "batch=16", "lanes=2", "eval_every=3"]
SMALL += ["epochs=4", "schedule.warmup_steps=3"]
OPTIONS = ["--device", "cpu", "--threads", "1", *(f"--set={setting}" for setting in SMALL)]
SUBMISSION = {"MLPERF_ORG": 'The "Test" Lab', "MLPERF_PLATFORM": "1xCPU"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Noise, on which no model is always right."""
    folder = tmp_path_factory.mktemp("mlperf")
    random = np.random.default_rng(0)
    for split in ("train", "val"):
        for number in range(48):
            file = folder / "images" / split / str(number % 2) / f"{number}.png"
            file.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(random.integers(0, 256, (8, 8, 3), dtype=np.uint8)).save(file)
    assert run([LOCKSTEP, "pack", folder / "images", "--out", folder / "shards"]).returncode == 0
    return folder / "shards"


def run(command, **variables):
    environment = {**os.environ, **SUBMISSION, **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def train(data, folder, *more, **variables):
    files = ["--data", data, "--out", folder / "run", "--mlperf-log", folder / "log.txt"]
    result = run([LOCKSTEP, "train", RECIPE, *files, *OPTIONS, *more], **variables)
    assert result.returncode == 0, result.stderr
    return folder / "log.txt"


def events(log, key):
    lines, errors = mlp_parser.parse_file(log, ruleset="4.0.0")
    assert not errors
    assert len(lines) == len(log.read_text().splitlines())
    return [line for line in lines if line.key == key]


def objections(log):
    checker = [sys.executable, "-m", "mlperf_logging.compliance_checker", log]
    result = run([*checker, "--ruleset", "4.0.0", "--log_output", log.with_suffix(".checked")])
    found = re.findall(r"(?:CHECK for|Required|Failed checks for) .*", result.stderr)
    assert (result.returncode == 0) == (not found), result.stderr
    return found


def test_a_resumed_run_has_one_log_that_the_open_division_accepts(data, tmp_path):
    train(data, tmp_path, "--stop-after", "5")
    log = train(data, tmp_path)
    assert objections(log) == []
    assert events(log, "submission_org")[0].value["value"] == SUBMISSION["MLPERF_ORG"]
    assert events(log, "run_stop")[0].value["metadata"]["status"] == "aborted"
    for key in ("epoch_start", "epoch_stop", "eval_start", "eval_accuracy", "eval_stop"):
        assert [line.value["metadata"]["epoch_num"] for line in events(log, key)] == [1, 2, 3, 4]
    with h5py.File(tmp_path / "run/results.h5") as results:
        logged = [line.value["value"] for line in events(log, "eval_accuracy")]
        assert logged == list(results["eval/top1"])


def test_the_closed_division_objects_to_the_accuracy_alone(data, tmp_path):
    (objection,) = objections(train(data, tmp_path, MLPERF_DIVISION="closed"))
    assert "eval_accuracy" in objection


def benchmark(data, folder, target):
    command = [ROOT / "jobs/benchmark.sh", RECIPE, data, folder, target, *OPTIONS]
    return run(command, SEEDS="1 2 3", LOCKSTEP=str(LOCKSTEP))


def test_the_benchmark_reports_the_middle_time_and_the_system(data, tmp_path):
    result = benchmark(data, tmp_path, "0.1")
    assert result.returncode == 0, result.stderr
    times = []
    for log in tmp_path.glob("result_*.txt"):
        (start,), (stop,) = events(log, "run_start"), events(log, "run_stop")
        assert stop.value["metadata"]["status"] == "success"
        assert len(events(log, "eval_accuracy")) == 1
        times.append((stop.timestamp - start.timestamp) / 1000)
    assert f"Time to 0.1: {sorted(times)[1]:.2f} s, the mean of 3" in result.stdout
    assert check_system_desc(tmp_path / "system.json", "training", "4.0.0")[0]
    system = json.loads((tmp_path / "system.json").read_text())
    assert system["submitter"] == SUBMISSION["MLPERF_ORG"]
    assert "oneDNN" in system["other_software_stack"]


def test_a_target_out_of_reach_gives_no_time(data, tmp_path):
    result = benchmark(data, tmp_path, "1")
    assert result.returncode == 1
    assert "3 of 3 runs did not reach it" in result.stdout
