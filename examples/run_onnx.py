#!/usr/bin/env python3
"""Usage: run_onnx.py MODEL.onnx IMAGE...

Runs a model from `lockstep export` with ONNX Runtime, and prints a line of JSON for each image.
All that happens before and after the network is read from the file's metadata.

Needs: pip install onnxruntime numpy pillow opencv-python-headless
A text detector needs pyclipper too.
"""

import json
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnxruntime
from PIL import Image, ImageOps

Array = Any
Json = dict[str, Any]
Size = tuple[int, int]  # Height and width.

# The wheels hand cubic resizing to Intel's library, whose pixels differ from OpenCV's own.
cv2.ipp.setUseIPP(False)

OPENCV_FILTERS = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "area": cv2.INTER_AREA,
    "cubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
}


def read_image(path: str | Path, bits: int = 16) -> Array:
    """Upright RGB bytes, [height, width, 3]. `bits` of a 16-bit image span black to white."""
    if bits < 16:  # Pillow would drop the lower byte of 16-bit colours.
        wide = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
        if wide is not None and wide.dtype == np.uint16:
            return np.asarray(np.minimum(wide[..., ::-1] >> (bits - 8), 255), np.uint8)
    with Image.open(path) as image:
        upright = ImageOps.exif_transpose(image)
    if upright.mode.startswith("I"):  # 16-bit grey, which Pillow would clip.
        upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGB"))


def size_by_sides(height: int, width: int, how: Json) -> Size:
    step, most = how["multiple"], how["max_pixels"]
    ratio = max(1, how["short_side"] / min(height, width))
    ratio = min(ratio, how.get("long_side", math.inf) / max(height, width))
    sides = [max(1, round(int(side * ratio) / step)) * step for side in (height, width)]
    if math.prod(sides) > most:
        ratio = math.sqrt(most / math.prod(sides))
        sides = [max(1, min(int(side * ratio), most // step) // step) * step for side in sides]
    return sides[0], sides[1]


def resized_size(height: int, width: int, how: Json) -> Size:
    if how["resize"] == "sides":
        return size_by_sides(height, width, how)
    rows, columns = how["size"]
    if how["resize"] == "stretch":
        return rows, columns
    bound = max if how["resize"] == "cover" else min
    rows, columns = bound(rows, height * columns // width), bound(columns, width * rows // height)
    return max(1, rows), max(1, columns)


def prepare(image: Array, how: Json) -> tuple[Array, Array]:
    """The input, and the image's left, top, width and height in it, as fractions."""
    rows, columns = resized_size(image.shape[0], image.shape[1], how)
    if how["library"] == "pillow":
        resampling = Image.Resampling[how["filter"].upper()]
        pixels = np.asarray(Image.fromarray(image).resize((columns, rows), resampling))
    else:
        pixels = cv2.resize(image, (columns, rows), interpolation=OPENCV_FILTERS[how["filter"]])
    top = left = 0
    if "crop" in how:
        height, width = how["crop"]
        top, left = -round((rows - height) / 2), -round((columns - width) / 2)
        pixels = pixels[-top : height - top, -left : width - left]
    if how["resize"] == "letterbox":
        height, width = how["size"]
        top, left = (height - rows) // 2, (width - columns) // 2
        bars = (top, height - rows - top), (left, width - columns - left), (0, 0)
        pixels = np.pad(pixels, bars, constant_values=how["fill"])
    place = np.array([left, top, columns, rows]) / np.tile(pixels.shape[1::-1], 2)
    return pixels.transpose(2, 0, 1), place


def overlaps(a: Array, b: Array, extra: int) -> Array:
    """The IoU of boxes, which broadcast."""

    def area(first: Array, last: Array) -> Array:
        return np.where((last >= first).all(-1), (last - first + extra).prod(-1), 0)

    shared = area(np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:]))
    either = area(a[..., :2], a[..., 2:]) + area(b[..., :2], b[..., 2:]) - shared
    return shared / np.maximum(either, 1e-30)


def greedy_nms(boxes: Array, scores: Array, extent: Array, how: Json) -> Array:
    """The scores of one class's boxes, which come best first, with 0 for those suppressed."""
    kept, waiting = np.zeros_like(scores), np.arange(len(boxes))
    for _ in range(how["keep"]):
        if len(waiting) == 0:
            break
        best, waiting = waiting[0], waiting[1:]
        kept[best] = scores[best]
        closeness = overlaps(boxes[best], boxes[waiting], how["add_pixel"])
        if how["nms"] == "diou":
            a, b = boxes[best] / extent, boxes[waiting] / extent
            distance = (((a - b)[:, :2] + (a - b)[:, 2:]) ** 2).sum(1) / 4
            diagonal = ((np.maximum(a, b)[:, 2:] - np.minimum(a, b)[:, :2]) ** 2).sum(1)
            closeness -= (distance / np.maximum(diagonal, 1e-30)) ** how["beta"]
        waiting = waiting[closeness <= how["iou"]]
    return kept


def matrix_nms(boxes: Array, scores: Array, how: Json) -> Array:
    """Likewise, but the scores decay."""
    most, decayed = np.zeros(len(boxes)), scores.copy()
    for i in range(1, len(boxes)):
        iou, theirs = overlaps(boxes[:i], boxes[i], how["add_pixel"]), most[:i]
        most[i] = iou.max()
        if "sigma" in how:
            decays = np.exp((theirs**2 - iou**2) * how["sigma"])
        else:
            decays = (1 - iou) / np.maximum(1 - theirs, 1e-30)
        decayed[i] *= min(1, decays.min())
    return np.where(decayed > how["post_score"], decayed, 0)


def find_boxes(candidates: Array, place: Array, size: Size, how: Json) -> list[Json]:
    extent = np.tile(size[::-1], 2)
    boxes = (candidates[:, :4] - np.tile(place[:2], 2)) / np.tile(place[2:], 2) * extent
    if how["clip"]:
        boxes = np.hstack([np.maximum(boxes[:, :2], 0), np.minimum(boxes[:, 2:], extent[2:] - 1)])
    found: list[Json] = []
    for label, column in enumerate(candidates[:, 4:].T):
        rows = np.argsort(-column, kind="stable")[: how["top"] or None]
        rows = rows[column[rows] > how["min_score"]]
        if how["nms"] == "matrix":
            scores = matrix_nms(boxes[rows], column[rows], how)
        elif how["nms"] == "none":
            scores = column[rows]
        else:
            scores = greedy_nms(boxes[rows], column[rows], extent, how)
        for box, score in zip(boxes[rows].clip(0, extent), scores.tolist(), strict=True):
            if score > 0:
                box[2:] = np.maximum(box[2:], box[:2])
                found.append({"label": label, "score": score, "box": box.tolist()})
    return sorted(found, key=lambda one: -one["score"])[: how["keep"]]


def rectangle(points: Array) -> tuple[Array, float]:
    """The corners of the smallest one round them, from the top left, and its short side."""
    fitted = cv2.minAreaRect(points)
    corners = cv2.boxPoints(fitted)
    return np.roll(corners, -int(corners.sum(1).argmin()), 0), min(fitted[1])


def mean_inside(values: Array, polygon: Array) -> float:
    last = np.array(values.shape[::-1]) - 1
    low = np.floor(polygon.min(0)).clip(0, last).astype(int)
    high = np.ceil(polygon.max(0)).clip(0, last).astype(int) + 1
    inside = np.zeros((high - low)[::-1], np.uint8)
    cv2.fillPoly(inside, [(polygon - low).astype(np.int32)], 1)
    return float(cv2.mean(values[low[1] : high[1], low[0] : high[0]], inside)[0])


def find_text(probability: Array, size: Size, how: Json) -> list[Json]:
    import pyclipper  # No other task needs it.

    text = (probability > how["threshold"]).astype(np.uint8)
    if how["dilate"]:
        text = cv2.dilate(text, np.ones((2, 2), np.uint8))
    contours, _ = cv2.findContours(text, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    curved = how["shape"] == "polygons"
    found: list[Json] = []
    for contour in contours[: how["max_contours"]]:
        core, side = rectangle(contour)
        if curved:
            core = cv2.approxPolyDP(contour, 0.002 * cv2.arcLength(contour, True), True)[:, 0]
        if len(core) < 4 or (side < 3 and not curved):
            continue
        score = mean_inside(probability, core)
        clipper = pyclipper.PyclipperOffset()
        clipper.AddPath(core.tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
        grown = clipper.Execute(cv2.contourArea(core) * how["unclip"] / cv2.arcLength(core, True))
        if score < how["min_score"] or len(grown) != 1:
            continue
        corners, side = rectangle(np.array(grown[0], np.int32))
        if side >= 5:
            points = np.array(grown[0] if curved else corners) / text.shape[::-1] * size[::-1]
            found.append({"score": score, "points": points.round().clip(0, size[::-1]).tolist()})
    return sorted(found, key=lambda one: -one["score"])


class Model:
    def __init__(self, path: str | Path, options: onnxruntime.SessionOptions | None = None) -> None:
        self.session = onnxruntime.InferenceSession(path, options)
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.task = metadata["task"]
        self.class_names = json.loads(metadata.get("class_names", "[]"))
        self.before = json.loads(metadata["preprocess"])
        self.after = json.loads(metadata["postprocess"])

    def predict(self, images: Sequence[Array]) -> list[Json]:
        """Runs them as one batch. For text, they must come to one size."""
        inputs, places = zip(*(prepare(image, self.before) for image in images), strict=True)
        batch = np.stack(inputs)
        outputs = self.session.run(None, {"images": batch})[0]
        if self.after.get("flip"):
            outputs = (outputs + self.session.run(None, {"images": batch[..., ::-1]})[0]) / 2
        return [
            self.interpret(output, place, image.shape[:2])
            for output, place, image in zip(outputs, places, images, strict=True)
        ]

    def sure_of(self, found: list[Json], usual: float = 0) -> list[Json]:
        """What reaches the model's own threshold, or `usual` if it has none."""
        return [one for one in found if one["score"] >= self.after.get("score_threshold", usual)]

    def interpret(self, output: Array, place: Array, size: Size) -> Json:
        if self.task == "reid":
            length = np.linalg.norm(output) if self.after["normalize"] else 1
            return {"features": (output / length).tolist()}
        if self.task == "text":
            return {"found": self.sure_of(find_text(output[0], size, self.after))}
        if self.task == "detect":
            found = self.sure_of(find_boxes(output, place, size, self.after))
        elif self.after.get("sigmoid"):
            order = np.argsort(-output, kind="stable").tolist()
            scores = np.exp(-np.logaddexp(0, -output))
            found = self.sure_of([{"label": k, "score": float(scores[k])} for k in order], 0.5)
        else:
            odds = np.exp(output - output.max())
            best = np.argsort(-odds, kind="stable")[:5].tolist()
            found = [{"label": label, "score": float(odds[label] / odds.sum())} for label in best]
        return {"found": [{"class": self.class_names[one["label"]]} | one for one in found]}


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    model = Model(sys.argv[1])
    for file in sys.argv[2:]:
        image = read_image(file, model.before.get("bits", 16))
        print(json.dumps({"file": file} | model.predict([image])[0]))


if __name__ == "__main__":
    main()
