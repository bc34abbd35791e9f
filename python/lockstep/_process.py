"""Runs the program as a child that shows its output here, and saves before it ends."""

import codecs
import ctypes
import fcntl
import os
import pty
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import termios
import time
import tty
from collections.abc import Sequence
from contextlib import closing

_PR_SET_PDEATHSIG = 1
_SAVE_AND_STOP = signal.SIGUSR1
_SECONDS_TO_END = 3
_ERASE_LINE = "\r\x1b[K"
_NOTEBOOK_COLUMNS = 110


class _Screen:
    """Passes what is written to `inlet` on to sys.stdout.

    For a terminal or a notebook, `inlet` is a terminal too, so the program draws its progress bar.
    """

    def __init__(self) -> None:
        self._in_notebook = "ipykernel" in sys.modules
        self.term = "xterm" if self._in_notebook else os.environ.get("TERM", "dumb")
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        if self._in_notebook or sys.stdout.isatty():
            self.outlet, self.inlet = pty.openpty()
            tty.setraw(self.inlet)
            columns = _NOTEBOOK_COLUMNS if self._in_notebook else shutil.get_terminal_size().columns
            size = (ctypes.c_ushort * 4)(24, columns)
            fcntl.ioctl(self.inlet, termios.TIOCSWINSZ, size)
        else:
            self.outlet, self.inlet = os.pipe()

    def relay(self, seconds: float) -> bool:
        """Shows what comes within that time, and says whether anything did."""
        if not select.select([self.outlet], [], [], seconds)[0]:
            return False
        text = self._decoder.decode(os.read(self.outlet, 1 << 16))
        if self._in_notebook:
            # A notebook overwrites a line, but cannot erase it.
            text = text.replace(_ERASE_LINE, "\r" + " " * _NOTEBOOK_COLUMNS + "\r")
        print(text, end="", flush=True)
        return True

    def close(self) -> None:
        os.close(self.inlet)
        os.close(self.outlet)


def _follow(child: subprocess.Popen[bytes], screen: _Screen, *, stop: bool = False) -> None:
    asked = float("-inf")
    while child.poll() is None:
        # Again and again, since mpirun drops a signal that comes before its ranks have started.
        if stop and time.monotonic() > asked + 1:
            asked = time.monotonic()
            child.send_signal(_SAVE_AND_STOP)
        screen.relay(0.1)
    while screen.relay(0):
        pass


def _end(child: subprocess.Popen[bytes]) -> None:
    # mpirun needs a moment to kill its ranks. The program itself would go on saving.
    child.terminate()
    try:
        child.wait(_SECONDS_TO_END)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def run_child(command: Sequence[str], variables: dict[str, str]) -> tuple[int, str]:
    """Gives the exit status and the standard error.

    An interrupt is raised once the child has saved and stopped. A second one kills the child.
    """
    prctl = ctypes.CDLL(None).prctl
    with closing(_Screen()) as screen, tempfile.TemporaryFile() as errors:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=screen.inlet,
            stderr=errors,
            env=os.environ | variables | {"TERM": screen.term},
            # Ctrl-C goes to a whole process group, and on it mpirun would kill its ranks unsaved.
            start_new_session=True,
            # So that a restarted kernel leaves no job behind.
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(_SAVE_AND_STOP)),
        )
        try:
            _follow(child, screen)
        except BaseException:
            _follow(child, screen, stop=True)
            raise
        finally:
            _end(child)
        errors.seek(0)
        return child.returncode, errors.read().decode(errors="replace")
