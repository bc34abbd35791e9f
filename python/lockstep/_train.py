import os
import re
import signal
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ._arguments import AnyPath, Option, command_words
from ._errors import BadInput, Error, Stopped
from ._installation import PROGRAM, core
from ._process import run_child
from ._run import Run

_ERRORS: dict[int, type[Error]] = {2: BadInput, 75: Stopped}
# mpirun follows the program's message with remarks of its own, between rules.
_MESSAGE = re.compile(r"^lockstep: (.*?)(?:^-{40,}$|\Z)", re.MULTILINE | re.DOTALL)


def _launcher(ranks: int) -> list[str]:
    if ranks < 1:
        raise BadInput(f"ranks is {ranks}, but must be at least 1.")
    if ranks == 1:
        return []
    if not Path(core.mpirun).is_file():
        raise Error(
            f"Several ranks need {core.mpirun}, of the MPI that Lockstep was built with. "
            "On Debian or Ubuntu, run:\n  sudo apt install openmpi-bin"
        )
    # Notebooks in containers often run as root.
    anywhere = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    return [core.mpirun, *anywhere, "-np", str(ranks)]


def _failure(status: int, errors: str, out: AnyPath) -> Error:
    kind = _ERRORS.get(status, Error)
    if message := _MESSAGE.search(errors):
        return kind(message[1].strip())
    if kind is Stopped:
        return Stopped(f"Saved and stopped. To go on: lockstep.train({os.fspath(out)!r})")
    ending = signal.strsignal(-status) if status < 0 else f"exit code {status}"
    return Error(f"The job ended without a message of its own: {ending}.\n{errors}".strip())


def train(
    recipe: AnyPath,
    *,
    data: AnyPath | None = None,
    out: AnyPath | None = None,
    ranks: int = 1,
    set: Mapping[str, Any] | None = None,
    **options: Option,
) -> Run:
    """Runs `lockstep train` in `ranks` processes. The same call again resumes.

    Args:
        recipe: A recipe's name or file, another trainer's config, or a run to resume.
        data: The dataset.
        out: The run's folder, unless `recipe` is the run.
        ranks: The number of processes, which does not change the result.
        set: Keys of the recipe to override, such as `{"steps": 800, "image.size": [320, 320]}`.
        options: The command's other options, such as `restart=True` or `device="cpu"`.

    Raises:
        KeyboardInterrupt: On an interrupt, once the run is saved.
        Stopped: If the time limit or a signal to the job stopped it.
        BadInput: If the program refused its input.
        Error: If it failed.
    """
    if out is None and not Path(recipe).is_dir():
        raise BadInput("`out` is missing: name the run's folder.")
    command = [
        *_launcher(ranks),
        str(PROGRAM),
        "train",
        os.fspath(recipe),
        *command_words({"data": data, "out": out, **options}, set),
    ]
    # One rank must not join the MPI job or the Slurm step that this process may belong to.
    status, errors = run_child(command, {"LOCKSTEP_ALONE": "1" if ranks == 1 else ""})
    folder = recipe if out is None else out
    if status != 0:
        raise _failure(status, errors, folder)
    sys.stderr.write(errors)
    return Run(folder)
