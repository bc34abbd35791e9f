"""Detections scored by pycocotools."""

import contextlib
import io

from detection_scores import TWELVE
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def pycocotools_figures(annotations, detections):
    """The twelve, and AP by category id."""
    with contextlib.redirect_stdout(io.StringIO()):
        truths = COCO(annotations)
        truths.dataset.setdefault("info", {})
        scorer = COCOeval(truths, truths.loadRes([dict(d) for d in detections]), "bbox")
        scorer.evaluate()
        scorer.accumulate()
        scorer.summarize()
    by_class = scorer.eval["precision"][:, :, :, 0, -1].mean((0, 1))
    return (
        dict(zip(TWELVE, scorer.stats, strict=True)),
        dict(zip(scorer.params.catIds, by_class, strict=True)),
    )
