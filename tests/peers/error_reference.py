"""What went wrong in an evaluation, by scikit-learn and pycocotools."""

import contextlib
import io

import numpy as np
import pytest
from coco_reference import scorer_of
from sklearn import metrics


def read_errors(results):
    """By name, the arrays below /errors, and the thresholds."""
    found = {name: results.attrs.get(f"eval_{name}") for name in ("threshold", "best_threshold")}
    for group, arrays in results["errors"].items():
        found |= {f"{group}/{name}": array[...] for name, array in arrays.items()}
    return found


def matrix_of(errors, classes):
    """The last row and column stand for no class."""
    matrix = np.zeros((classes + 1, classes + 1), int)
    cells = (errors[f"confusion/{name}"].astype(int) for name in ("truth", "predicted"))
    matrix[tuple(cells)] = errors["confusion/count"]
    return matrix


def check_curves(errors, right, scores, truths):
    """`right` and `scores` describe the predictions, and `truths` could have been right."""
    right, scores = np.array(right, bool), np.float32(scores)
    assert 0 < right.sum() < len(right), "too easy or too hard to tell"
    # The truths that nothing matches are below every threshold.
    unmatched = truths - right.sum()
    right, scores = np.r_[right, [True] * unmatched], np.r_[scores, [-1] * unmatched]
    precision, recall, steps = metrics.precision_recall_curve(right, scores)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-300)
    assert len(errors["curves/threshold"]) > 100
    rows = np.searchsorted(steps, np.float32(errors["curves/threshold"]))
    precision[-1] = np.nan  # Where nothing is predicted.
    for name, theirs in {"precision": precision, "recall": recall, "f1": f1}.items():
        assert errors[f"curves/{name}"] == pytest.approx(theirs[rows], abs=1e-12, nan_ok=True)
    if (best := errors["best_threshold"]) is not None:
        reached = metrics.f1_score(right, scores >= np.float32(best))
        assert reached == pytest.approx(f1[:-1][steps >= 0].max(), abs=1e-12)


def coco_matches(annotations, detections):
    """By category id, at an IoU of 0.5: what is right, the scores, and the number of objects."""
    with contextlib.redirect_stdout(io.StringIO()):
        scorer = scorer_of(annotations, detections)
        scorer.params.iouThrs, scorer.params.maxDets = np.array([0.5]), [len(detections)]
        scorer.params.areaRng = scorer.params.areaRng[:1]
        scorer.evaluate()
    found = {category: ([], [], []) for category in scorer.params.catIds}
    for cell in filter(None, scorer.evalImgs):
        right, scores, objects = found[cell["category_id"]]
        counted = ~cell["dtIgnore"][0].astype(bool)
        right += list(cell["dtMatches"][0][counted] > 0)
        scores += list(np.array(cell["dtScores"])[counted])
        objects += list(cell["gtIgnore"] == 0)
    return {c: (np.array(r, bool), np.float32(s), int(sum(o))) for c, (r, s, o) in found.items()}


def check_boxes(errors, annotations, detections, categories):
    by_category = coco_matches(annotations, detections)
    right, scores, objects = zip(*(by_category[c] for c in categories), strict=True)
    check_curves(errors, np.concatenate(right), np.concatenate(scores), sum(objects))
    assert errors["threshold"] == errors["best_threshold"]
    kept = [r[s >= np.float32(errors["threshold"])] for r, s in zip(right, scores, strict=True)]
    matrix = matrix_of(errors, len(categories))
    assert list(matrix.diagonal()) == [*(one.sum() for one in kept), 0]
    assert list(matrix.sum(0)[:-1]) == [len(one) for one in kept]
    assert list(matrix.sum(1)[:-1]) == list(objects)

    def counted(*verdicts):
        return sum(errors[f"counts/{verdict}"] for verdict in verdicts)

    assert list(counted("right", "missed", "wrong_class", "loose")) == list(objects)
    predictions = counted("right", "wrong_class", "loose", "false_alarm", "duplicate")
    assert predictions.sum() == sum(map(len, kept))


def check_classes(errors, labels, probabilities):
    guesses, classes = probabilities.argmax(1), probabilities.shape[1]
    theirs = metrics.confusion_matrix(labels, guesses, labels=range(classes + 1))
    assert (matrix_of(errors, classes) == theirs).all()
    check_curves(errors, guesses == labels, probabilities.max(1), len(labels))
    assert set(errors["worst/image"]) <= set(np.flatnonzero(guesses != labels))
    assert len(errors["worst/image"]) == min(100, (guesses != labels).sum())
    odds = probabilities[range(len(labels)), labels] / probabilities.max(1)
    assert (np.diff(odds[errors["worst/image"]]) > -1e-6).all()


def check_tags(errors, tags, probabilities):
    check_curves(errors, tags.ravel(), probabilities.ravel(), tags.sum())
    claimed = probabilities >= np.float32(errors["threshold"])
    theirs = metrics.multilabel_confusion_matrix(tags, claimed)
    matrix = matrix_of(errors, tags.shape[1])
    for verdict, ours, cell in [
        ("right", matrix.diagonal()[:-1], theirs[:, 1, 1]),
        ("missed", matrix[:-1, -1], theirs[:, 1, 0]),
        ("false_alarm", matrix[-1, :-1], theirs[:, 0, 1]),
    ]:
        assert list(ours) == list(cell) == list(errors[f"counts/{verdict}"])
    mistakes = (claimed != tags).sum(1)
    assert list(mistakes[errors["worst/image"]]) == sorted(mistakes[mistakes > 0])[::-1][:100]
