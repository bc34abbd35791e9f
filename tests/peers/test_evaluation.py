"""A trained checkpoint, evaluated again from the raw files by torchvision and scikit-learn."""

import json

import h5py
import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from sklearn.metrics import average_precision_score
from torch_models import Reid, load_model, normalised, run, write_classes, write_market

RECIPE = {"batch": 8, "steps": 12, "model.backbone": "resnet18", "optimizer.lr": 1e-3}


def trained(folder, source, model, recipe):
    """The model with the run's weights, and the run's metrics."""
    (folder / "recipe.yaml").write_text(json.dumps(RECIPE | recipe))
    options = ["--cache-dir", folder / "cache", "--threads", 1, "--device", "cpu"]
    run(
        "lockstep",
        "train",
        folder / "recipe.yaml",
        "--data",
        source,
        "--out",
        folder / "run",
        *options,
    )
    with h5py.File(folder / "run/checkpoint.h5") as checkpoint:
        load_model(model, checkpoint["model"]).eval()
    with h5py.File(folder / "run/results.h5") as results:
        return model, {name: column[-1] for name, column in results["eval"].items()}


def outputs(model, images):
    with torch.no_grad():
        return model(torch.stack([normalised(image) for image in images]).float())


def ranking_metrics(model, source, size):
    def embed(split):
        files = sorted((source / split).iterdir())
        features = outputs(model, [Image.open(f).resize(size[::-1], Image.BICUBIC) for f in files])
        people, cameras = np.array([(int(f.name[:4]), int(f.name[6])) for f in files]).T
        return F.normalize(features.double()).numpy(), people, cameras

    gallery, people, cameras = embed("bounding_box_test")
    rows = []
    for feature, person, camera in zip(*embed("query"), strict=True):
        kept = (people != person) | (cameras != camera)
        scores, matches = gallery[kept] @ feature, people[kept] == person
        if matches.any():
            penalty = matches.sum() / (scores >= scores[matches].min()).sum()
            rows.append(
                (matches[scores.argmax()], average_precision_score(matches, scores), penalty)
            )
    return dict(zip(("rank1", "mAP", "mINP"), np.mean(rows, 0), strict=True))


def test_ranking_metrics(tmp_path):
    source = write_market(tmp_path / "market")
    recipe = {"task": "reid", "image.size": [48, 24]}
    model, ours = trained(tmp_path, source, Reid("resnet18", 6), recipe)
    theirs = ranking_metrics(model, source, (48, 24))
    assert all(0.02 < figure < 0.98 for figure in theirs.values()), "too easy or too hard to tell"
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=1e-4)


def test_top1_with_a_centre_crop(tmp_path):
    source = write_classes(tmp_path / "classes")
    recipe = {"task": "classify", "image.size": [28, 28], "image.crop_fraction": 0.875}
    model, ours = trained(tmp_path, source, torchvision.models.resnet18(num_classes=5), recipe)
    steps = torchvision.transforms.Resize(32), torchvision.transforms.CenterCrop(28)
    folder = torchvision.datasets.ImageFolder(source / "val", torchvision.transforms.Compose(steps))
    predicted = outputs(model, [image for image, _ in folder]).argmax(1).numpy()
    assert len(set(predicted)) > 1
    assert ours["top1"] == pytest.approx(np.mean(predicted == folder.targets))
