"""Python's values as the words of a command line."""

import json
import os
from collections.abc import Iterator, Mapping
from typing import Any

AnyPath = str | os.PathLike[str]
Option = AnyPath | int | float | bool | None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # NumPy's numbers and arrays.
        return value.tolist()
    raise TypeError(f"A recipe cannot hold a {type(value).__name__}: {value!r}")


def _overrides(settings: Mapping[str, Any], section: str = "") -> Iterator[str]:
    """KEY=VALUE for each setting. A mapping is a section, and a string is as `--set` takes it."""
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _overrides(value, f"{section}{key}.")
        elif isinstance(value, str | os.PathLike):
            yield f"{section}{key}={os.fspath(value)}"
        else:
            yield f"{section}{key}={json.dumps(value, ensure_ascii=False, default=_plain)}"


def command_words(
    options: Mapping[str, Option], settings: Mapping[str, Any] | None = None
) -> list[str]:
    """`stop_after=5` is --stop-after=5, and `restart=True` is --restart."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words.append(f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}")
    return words + [f"--set={override}" for override in _overrides(settings or {})]
