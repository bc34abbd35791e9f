"""Distances, query expansion, re-ranking and the flip test against dense matrices in NumPy."""

import subprocess

import h5py
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.metrics import average_precision_score
from test_evaluation import outputs, trained
from torch_models import BUILD, Reid, write_market
from torchvision import transforms

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np"]


def people(queries, gallery, width, identities, noise):
    """Clusters that overlap, of vectors of various lengths."""
    random, count = np.random.default_rng(0), queries + gallery
    labels = random.integers(identities, size=count, dtype=np.int32)
    features = random.standard_normal((identities, width), np.float32)[labels]
    features += noise * random.standard_normal((count, width), np.float32)
    features *= random.uniform(0.7, 1.3, (count, 1)) / np.sqrt(width)
    cameras = random.integers(4, size=count, dtype=np.int32)
    return {"features": features, "labels": labels, "cameras": cameras}


def ranked(file, queries, settings, ranks=1):
    command = [BUILD / "tests/reid_probe", "rank", file, str(queries)]
    command += [f"eval.{key}={str(value).lower()}" for key, value in settings.items()]
    launcher = [*MPIRUN, str(ranks)] if ranks > 1 else []
    result = subprocess.run(launcher + command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return {name: float(value) for name, value in map(str.split, result.stdout.splitlines())}


def places(distances):
    """[i, j] is where j comes among the neighbours of i, from 0."""
    return distances.argsort(1, kind="stable").argsort(1)


def expanded(features, k, alpha):
    distances = cdist(features, features, "cosine")
    return np.where(places(distances) < k, 1 - distances, 0) ** alpha @ features / k


def jaccard(features, queries, k1, k2):
    gaps = cdist(features, features, "sqeuclidean")
    place = places(gaps)
    mutual = np.maximum(place, place.T)
    large = (mutual < k1).astype(float)
    small = (mutual < min(round(k1 / 2) + 1, k1)).astype(float)
    joins = large * (3 * large @ small.T > 2 * small.sum(1))
    weights = softmax(np.where(large + joins @ small > 0, -gaps, -np.inf), 1)
    nearest = place < min(k1, k2)
    weights = nearest @ weights / nearest.sum(1, keepdims=True)
    # Rows sum to 1, so the sum of their minima follows from their L1 distance.
    overlap = 1 - cdist(weights[:queries], weights[queries:], "cityblock") / 2
    return 1 - overlap / (2 - overlap)


def densely_ranked(features, labels, cameras, queries, settings):
    features = features.astype(float)
    for _ in range(settings.get("aqe.rounds", 1) if settings.get("aqe.enabled") else 0):
        features = expanded(features, settings.get("aqe.k", 5), settings.get("aqe.alpha", 3))
    metric = "sqeuclidean" if settings.get("distance") == "euclidean" else "cosine"
    if metric == "cosine":
        features /= np.linalg.norm(features, axis=1, keepdims=True)
    distances = cdist(features[:queries], features[queries:], metric)
    if settings.get("rerank.enabled"):
        k1, k2 = settings.get("rerank.k1", 20), settings.get("rerank.k2", 6)
        share = settings.get("rerank.lambda", 0.3)
        distances = share * distances + (1 - share) * jaccard(features, queries, k1, k2)
    rows = []
    for row, label, camera in zip(distances, labels, cameras, strict=False):
        kept = (labels[queries:] != label) | (cameras[queries:] != camera)
        matches = labels[queries:][kept] == label
        if matches.any():
            ranks = np.flatnonzero(matches[row[kept].argsort()]) + 1
            precision = average_precision_score(matches, -row[kept])
            rows.append([*(ranks[0] <= [1, 5, 10]), precision, len(ranks) / ranks[-1]])
    return dict(zip(("rank1", "rank5", "rank10", "mAP", "mINP"), np.mean(rows, 0), strict=True))


@pytest.mark.parametrize(
    "settings",
    [
        {"distance": "euclidean"},
        {"aqe.enabled": True},
        {
            "aqe.enabled": True,
            "aqe.k": 3,
            "aqe.alpha": 0.5,
            "aqe.rounds": 2,
            "distance": "euclidean",
        },
        {"rerank.enabled": True},
        {"rerank.enabled": True, "rerank.k1": 9, "rerank.k2": 1, "rerank.lambda": 0.05},
        {"rerank.enabled": True, "rerank.k1": 7, "rerank.k2": 12, "distance": "euclidean"},
        {"rerank.enabled": True, "aqe.enabled": True},
    ],
    ids=str,
)
def test_metrics_agree_with_dense_matrices(tmp_path, settings):
    data = people(150, 550, 70, 45, 1.7)
    save_file(data, tmp_path / "people")
    theirs = densely_ranked(**data, queries=150, settings=settings)
    assert 0.1 < theirs["mAP"] < 0.9, "too easy or too hard to tell"
    assert ranked(tmp_path / "people", 150, settings) == pytest.approx(theirs, abs=1e-5)


def test_reranking_has_the_same_bits_on_any_number_of_ranks(tmp_path):
    # Three blocks of queries and three of neighbours, so that of four ranks one has none.
    save_file(people(600, 2100, 70, 150, 1.5), tmp_path / "people")
    settings = {"rerank.enabled": True, "aqe.enabled": True}
    alone = ranked(tmp_path / "people", 600, settings)
    for ranks in (2, 4):
        assert ranked(tmp_path / "people", 600, settings, ranks) == alone


def test_flip_test_at_another_size_from_the_image_files(tmp_path):
    source = write_market(tmp_path / "market")
    settings = {"distance": "euclidean", "flip": True}
    recipe = {"task": "reid", "steps": 4, "image.size": [32, 16], "eval": settings}
    recipe |= {"image.test_size": [48, 24], "image.test_crop_from": [55, 27]}
    model, ours = trained(tmp_path, source, Reid("resnet18", 6), recipe)

    queries = sorted((source / "query").iterdir())
    files = queries + sorted((source / "bounding_box_test").iterdir())
    crop = transforms.CenterCrop((48, 24))
    images = [crop(Image.open(file).resize((27, 55), Image.BICUBIC)) for file in files]
    mirrored = [image.transpose(Image.FLIP_LEFT_RIGHT) for image in images]
    features = ((outputs(model, images) + outputs(model, mirrored)) / 2).numpy()
    labels, cameras = np.array([(int(file.name[:4]), int(file.name[6])) for file in files]).T
    theirs = densely_ranked(features, labels, cameras, len(queries), settings)
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-4)

    options = ["--data", source, "--cache-dir", tmp_path / "cache", "--out", tmp_path / "eval.h5"]
    command = [BUILD / "lockstep", "eval", tmp_path / "run", "--threads", "1", "--device", "cpu"]
    subprocess.run([*MPIRUN, "3", *command, *options], check=True, capture_output=True)
    with h5py.File(tmp_path / "eval.h5") as results:
        assert all(results["eval"][name][-1] == ours[name] for name in theirs)
