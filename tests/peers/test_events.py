"""A run's event files, as TensorBoard's own readers see them."""

import shutil

import h5py
import numpy as np
import pytest
from small_runs import RUNS, small_runs, train
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator


def recorded(run):
    """By tag, the steps and values of results.h5, in an event's precision."""
    scalars = {}
    with h5py.File(run / "results.h5") as results:
        for group in {"train", "eval", "sparsity"} & set(results):
            steps = results[group]["step"][:]
            for name in set(results[group]) - {"step"}:
                rows = zip(steps, results[group][name][:].astype(np.float32), strict=True)
                scalars[f"{group}/{name}"] = [row for row in rows if not np.isnan(row[1])]
    return {tag: rows for tag, rows in scalars.items() if rows}


def loaded(run):
    # It drops nothing, so a repeated step would show.
    events = event_accumulator.EventAccumulator(str(run), purge_orphaned_data=False).Reload()
    return {tag: events.Scalars(tag) for tag in events.Tags()["scalars"]}


def without_times(events):
    return {tag: [(event.step, event.value) for event in rows] for tag, rows in events.items()}


@pytest.mark.parametrize("name", [*RUNS.values(), "pruned"])
def test_events_equal_the_results(tmp_path_factory, name):
    run = small_runs(tmp_path_factory) / name
    assert any(tag.startswith("eval/") for tag in recorded(run))
    assert without_times(loaded(run)) == recorded(run)


def test_loss_terms_add_up_to_the_loss(tmp_path_factory):
    with h5py.File(small_runs(tmp_path_factory) / RUNS["detect"] / "results.h5") as results:
        terms = [values[:] for name, values in results["train"].items() if "loss_" in name]
        assert len(terms) > 1
        assert sum(terms) == pytest.approx(results["train/loss"][:], rel=1e-6)


def test_steps_that_a_crash_undid_are_shown_once(tmp_path_factory, tmp_path):
    folder, run = small_runs(tmp_path_factory), tmp_path / "run"
    train(folder, "detect", run, "--stop-after", "5")
    shutil.copy(run / "checkpoint.h5", tmp_path)
    train(folder, "detect", run, "--stop-after", "11")
    before = loaded(run)["train/loss"]
    watching = plugin_event_accumulator.EventAccumulator(str(run)).Reload()

    # As after a kill: the events are ahead of the checkpoint, and the last is cut short.
    shutil.copy(tmp_path / "checkpoint.h5", run)
    file = max(run.glob("*tfevents*"))
    file.write_bytes(file.read_bytes()[:-7])
    train(folder, "detect", run)

    assert without_times(loaded(run)) == recorded(run) == recorded(folder / RUNS["detect"])
    assert [event.step for event in watching.Reload().Tensors("train/loss")] == list(range(1, 13))
    times = [event.wall_time for event in loaded(run)["train/loss"]]
    assert times[:5] == [event.wall_time for event in before[:5]]
    assert times[5] > before[-1].wall_time
