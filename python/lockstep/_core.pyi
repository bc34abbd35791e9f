import enum
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ._arguments import AnyPath

version: str
mpirun: str

def use_recipes_of(program: AnyPath) -> None: ...

class Table:
    steps: list[int]
    columns: dict[str, list[float]]

class History:
    step: int
    fingerprint: str
    train: Table
    eval: Table
    test: Table

class RunStatus:
    status: str
    failure: str
    steps: int
    history: History
    best: History | None

def read_status(folder: AnyPath, earlier: RunStatus) -> RunStatus: ...
def report_page(folder: AnyPath) -> str: ...

class OutputKind(enum.Enum):
    classes = 0
    tags = 1
    features = 2
    boxes = 3
    polygons = 4

def probabilities(logits: Sequence[float], kind: OutputKind) -> list[float]: ...

class Item:
    label: int
    score: float
    box: list[float]
    polygon: list[tuple[float, float]]

class PredictedImage:
    file: Path | None
    height: int
    width: int
    values: list[float]
    items: list[Item]

class Model:
    task: str
    output_kind: OutputKind
    fingerprint: str
    classes: list[str]
    def __init__(self, path: AnyPath, options: Sequence[str]) -> None: ...
    def predict(
        self, images: Sequence[AnyPath | NDArray[np.uint8]], options: Sequence[str]
    ) -> list[PredictedImage]: ...
    def take_warnings(self) -> list[str]: ...
