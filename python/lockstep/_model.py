import os
import threading
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arguments import AnyPath, command_words
from ._errors import BadInput
from ._installation import core

Floats = NDArray[np.float32]
Image = AnyPath | NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model says of one image, best first. What the task does not give is empty.

    Attributes:
        file: The image's file, or None for an array.
        width, height: Of the upright image, in whose pixels all places are.
        scores: [found].
        labels, classes: The number and the name of each class that was found.
        boxes: [found, 4]: left, top, right and bottom.
        polygons: A [points, 2] array of x and y for each word.
        logits, probabilities: A classifier's, for all of its classes.
        features: For re-identification, the network's output, not normalised.
    """

    file: Path | None
    width: int
    height: int
    scores: Floats
    labels: NDArray[np.int32]
    classes: list[str]
    boxes: Floats
    polygons: list[Floats]
    logits: Floats = field(repr=False)
    probabilities: Floats = field(repr=False)
    features: Floats = field(repr=False)


def _floats(values: object) -> Floats:
    return np.array(values, np.float32)


def _several(images: object) -> Iterable[object]:
    """A path or an array is one image, unless the array is a batch."""
    if isinstance(images, np.ndarray):
        return images if images.ndim == 4 else [images]
    return images if isinstance(images, Iterable) and not isinstance(images, str) else [images]


def _as_input(image: object, place: int) -> Image:
    if isinstance(image, str | os.PathLike):
        return image
    if not isinstance(image, np.ndarray):
        raise TypeError(
            f"Image {place} is of type {type(image).__name__}, but must be a path or a NumPy "
            "array. For an image of Pillow's, give numpy.asarray(image.convert('RGB'))."
        )
    pixels = image[..., np.newaxis] if image.ndim == 2 else image
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4):
        raise BadInput(
            f"Image {place} is {image.dtype} of shape {image.shape}, but must be uint8 from 0 to "
            "255, and (height, width, 3) in RGB order. Grey and RGBA are taken too."
        )
    return np.ascontiguousarray(np.broadcast_to(pixels[..., :3], (*pixels.shape[:2], 3)))


class Model:
    """A trained model, loaded in this process. Threads that share one take turns.

    Args:
        path: A run, which means its best checkpoint, a checkpoint, or a recipe with weights.
        set: Keys of the recipe to override, such as `{"image.size": [320, 320]}`.
        device, threads, skip_bad: As the options of `lockstep predict`.

    Attributes:
        task: The recipe's task.
        classes: The name of each label, for classification and detection.
        fingerprint: The hash of the weights.
    """

    def __init__(
        self,
        path: AnyPath,
        *,
        set: Mapping[str, Any] | None = None,
        device: str = "auto",
        threads: int | None = None,
        skip_bad: bool = False,
    ) -> None:
        self._lock = threading.Lock()
        options = command_words({"device": device, "threads": threads, "skip_bad": skip_bad}, set)
        self._model = core.Model(path, options)
        kinds, kind = core.OutputKind, self._model.output_kind
        self._has_logits = kind in (kinds.classes, kinds.tags)
        self.task = self._model.task
        self.classes = self._model.classes if self._has_logits or kind == kinds.boxes else []
        self.fingerprint = self._model.fingerprint
        self._warn()

    def predict(
        self,
        images: Image | Iterable[Image],
        *,
        min_score: float | None = None,
        top: int | None = None,
        tile: int | None = None,
        tile_overlap: float | None = None,
    ) -> list[Prediction]:
        """Gives what `lockstep predict` would, with the same options, for each image in turn.

        An image is a file, or a uint8 array of (height, width, 3) in RGB order. A folder stands for
        the images below it.
        """
        inputs = [_as_input(image, place) for place, image in enumerate(_several(images))]
        options = {"min_score": min_score, "top": top, "tile": tile, "tile_overlap": tile_overlap}
        with self._lock:
            found = self._model.predict(inputs, command_words(options))
            self._warn()
        return [self._prediction(image) for image in found]

    def __repr__(self) -> str:
        return f"<lockstep.Model for {self.task}, fingerprint {self.fingerprint}>"

    def _warn(self) -> None:
        for warning in self._model.take_warnings():
            warnings.warn(warning, stacklevel=3)

    def _prediction(self, image: core.PredictedImage) -> Prediction:
        kinds, kind = core.OutputKind, self._model.output_kind
        items, values = image.items, image.values
        labels = [item.label for item in items if self.classes]
        return Prediction(
            file=image.file,
            width=image.width,
            height=image.height,
            scores=_floats([item.score for item in items]),
            labels=np.array(labels, np.int32),
            classes=[self.classes[label] for label in labels],
            boxes=_floats([item.box for item in items if kind == kinds.boxes]).reshape(-1, 4),
            polygons=[_floats(item.polygon) for item in items if kind == kinds.polygons],
            logits=_floats(values if self._has_logits else []),
            probabilities=_floats(core.probabilities(values, kind) if self._has_logits else []),
            features=_floats(values if kind == kinds.features else []),
        )
