"""The compiled parts of the package: the library as a module, and the program."""

import ctypes
import json
from importlib.util import find_spec
from pathlib import Path

__all__ = ["PROGRAM", "core"]


def _compiled_folder() -> Path:
    """Not that of this file, in an editable installation."""
    spec = find_spec("lockstep._core")
    if spec is None or spec.origin is None:
        raise ImportError(f"{Path(__file__).parent} is not built for this Python. Use pip install.")
    return Path(spec.origin).parent


def _is_installed(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


_FOLDER = _compiled_folder()
PROGRAM = _FOLDER / "bin" / "lockstep"

try:
    from . import _core as core
except ImportError as error:
    _packages: dict[str, str] = json.loads((_FOLDER / "system_packages.json").read_text())
    _missing = {package for library, package in _packages.items() if not _is_installed(library)}
    if not _missing:
        raise
    raise ImportError(
        f"{error}\nOn the release of Debian or Ubuntu that built this package, run:\n"
        f"  sudo apt install {' '.join(sorted(_missing))}\n"
        "On another system, install Lockstep from its source."
    ) from None

core.use_recipes_of(PROGRAM)
