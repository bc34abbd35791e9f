"""Detections scored by pycocotools."""

import contextlib
import io

from detection_scores import TWELVE
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def scorer_of(annotations, detections):
    truths = COCO(annotations)
    # pycocotools takes the id 0 for "no match".
    for number, annotation in enumerate(truths.dataset["annotations"], 1):
        annotation["id"] = number
    truths.createIndex()
    truths.dataset.setdefault("info", {})
    return COCOeval(truths, truths.loadRes([dict(d) for d in detections]), "bbox")


def pycocotools_figures(annotations, detections, limit=100):
    """The twelve, and AP by category id. `limit` takes the place of 100 detections."""
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = scorer_of(annotations, detections)
        scorer.params.maxDets = [1, 10, limit]
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    by_class = scorer.eval["precision"][:, :, :, 0, -1].mean((0, 1))
    return (
        dict(zip(TWELVE, scorer.stats, strict=True)),
        dict(zip(scorer.params.catIds, by_class, strict=True)),
    )
