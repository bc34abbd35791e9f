from __future__ import annotations

import html
from pathlib import Path
from typing import TYPE_CHECKING

from ._arguments import AnyPath
from ._errors import BadInput
from ._installation import core

if TYPE_CHECKING:
    import pandas as pd


def _frame(table: core.Table) -> pd.DataFrame:
    # Only here, since it is slow to import and the command `lockstep` imports this file too.
    import pandas as pd

    return pd.DataFrame(table.columns, index=pd.Index(table.steps, dtype="int64", name="step"))


class Run:
    """A run's folder. Each attribute is read when it is asked for, so it follows a live job.

    In a notebook, a run shows as its report.
    """

    def __init__(self, path: AnyPath) -> None:
        self.path = Path(path).absolute()
        self._known = core.read_status(self.path, core.RunStatus())

    def _read(self) -> core.RunStatus:
        self._known = core.read_status(self.path, self._known)
        return self._known

    @property
    def status(self) -> str:
        """As `lockstep status` says: starting, running, stopped, done, failed or dead."""
        return self._read().status

    @property
    def failure(self) -> str:
        """The message of a failed run, and otherwise empty."""
        return self._read().failure

    @property
    def step(self) -> int:
        """The number of steps done."""
        return self._read().history.step

    @property
    def steps(self) -> int:
        """The run's length."""
        return self._read().steps

    @property
    def best_step(self) -> int | None:
        """The step of best.h5, which `Model(run)` loads. None before the first evaluation."""
        best = self._read().best
        return best.step if best else None

    @property
    def fingerprint(self) -> str:
        """The hash of the latest checkpoint's weights."""
        return self._read().history.fingerprint

    @property
    def history(self) -> pd.DataFrame:
        """The loss, its terms and the learning rate, by step."""
        return _frame(self._read().history.train)

    @property
    def metrics(self) -> pd.DataFrame:
        """The figures of each evaluation, by step."""
        return _frame(self._read().history.eval)

    @property
    def test_metrics(self) -> pd.DataFrame:
        """The best model's figures on `test`, in a finished run that has both `val` and `test`."""
        return _frame(self._read().history.test)

    def report(self) -> str:
        """The report as it stands now: a whole HTML page."""
        return core.report_page(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        run = self._read()
        return f"<lockstep.Run {self.path}: {run.status}, step {run.history.step} of {run.steps}>"

    def _repr_html_(self) -> str | None:
        try:
            # Without a base, the links to its sections would load the notebook into the frame.
            page = '<base href="about:srcdoc">' + self.report()
        except BadInput:
            return None  # A starting job has no results yet. The notebook shows `repr` instead.
        # A frame keeps the report's styles and the notebook's apart.
        return (
            f'<iframe title="Lockstep report" sandbox srcdoc="{html.escape(page)}" '
            'style="width: 100%; height: 720px; border: 0"></iframe>'
        )
