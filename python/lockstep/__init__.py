"""Trains vision models to the same bits on any number of ranks. See docs/python.md."""

from ._errors import BadInput, Error, Stopped
from ._installation import core
from ._model import Model, Prediction
from ._run import Run
from ._train import train

__all__ = ["BadInput", "Error", "Model", "Prediction", "Run", "Stopped", "train"]
__version__: str = core.version
