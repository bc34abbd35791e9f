"""Clipping, groups, freezing, averaging and precise BN against PyTorch's own."""

import json

import h5py
import numpy as np
import pytest
import torch
import torchvision
from torch.optim.swa_utils import AveragedModel, update_bn
from torch_models import augmented, load_model, run, write_classes

RECIPE = {
    "task": "classify",
    "batch": 8,
    "image.size": [40, 40],
    "model.backbone": "resnet18",
    "optimizer.weight_decay": 0.01,
}
RATE = 0.01


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    run("lockstep", "pack", write_classes(folder / "source"), "--out", folder / "shards")
    return folder / "shards"


def traced(shards, folder, settings, steps):
    path = folder / "trace.h5"
    run("tests/step_probe", json.dumps(RECIPE | settings), shards, RATE, steps, path)
    return h5py.File(path)


def tensors(group):
    return {name: torch.from_numpy(data[...]) for name, data in group.items()}


def clip_each(parameters):
    for parameter in parameters:
        torch.nn.utils.clip_grad_norm_(parameter, 0.05)


CLIPS = {
    "norm": ({"optimizer.clip_norm": 0.5}, lambda p: torch.nn.utils.clip_grad_norm_(p, 0.5)),
    "each": ({"optimizer.clip_norm": 0.05, "optimizer.clip_each": True}, clip_each),
    "value": ({"optimizer.clip_value": 1e-3}, lambda p: torch.nn.utils.clip_grad_value_(p, 1e-3)),
}


@pytest.mark.parametrize(("settings", "clip"), CLIPS.values(), ids=CLIPS)
def test_clipping_and_groups(shards, tmp_path, settings, clip):
    groups = {"optimizer.lr_factors": ["fc.=10", "fc.bias=3"], "optimizer.decays": ["layer4.=0.5"]}
    with traced(shards, tmp_path, settings | groups, 2) as trace:
        first, last = tensors(trace["0/state/model"]), tensors(trace["2/state/model"])
        weights = {name: first[name].clone() for name in trace["1/gradient"]}
        optimizer = torch.optim.SGD(
            [
                {
                    "params": [weight],
                    "lr": RATE * {"fc.weight": 10, "fc.bias": 3}.get(name, 1),
                    "weight_decay": 0.5 if name.startswith("layer4.") else 0.01,
                }
                for name, weight in weights.items()
            ],
            momentum=0.9,
        )
        for step in (1, 2):
            for name, gradient in tensors(trace[f"{step}/gradient"]).items():
                weights[name].grad = gradient
            unclipped = weights["fc.weight"].grad.clone()
            clip(list(weights.values()))
            assert not torch.equal(unclipped, weights["fc.weight"].grad)
            optimizer.step()
    for name, weight in weights.items():
        allowed = 1e-4 * (weight - first[name]).norm() + 1e-6 * weight.norm()
        assert (last[name] - weight).norm() <= allowed, name


def train(shards, folder, settings, *more):
    recipe = folder / "recipe.yaml"
    recipe.write_text(json.dumps(RECIPE | {"optimizer.lr": RATE} | settings))
    run(
        "lockstep",
        "train",
        recipe,
        "--data",
        shards,
        "--out",
        folder / "run",
        "--threads",
        1,
        *more,
    )
    with h5py.File(folder / "run/checkpoint.h5") as checkpoint:
        return tensors(checkpoint["model"])


@pytest.fixture(scope="module")
def history(shards, tmp_path_factory):
    """A small model after each of six steps without averaging."""
    folder = tmp_path_factory.mktemp("plain")
    settings = {"model.backbone": "resnet8", "steps": 6}
    return [train(shards, folder, settings, "--stop-after", step) for step in range(1, 7)]


def paddle_average(history, name):
    total = 0
    for t, model in enumerate(history):
        decay = min(0.3, (1 + t) / (10 + t))
        total = decay * total + (1 - decay) * model[name].double()
    return total / (1 - decay ** len(history))


def exponential_average(history, name):
    average = history[0][name].double()
    for t, model in enumerate(history[1:], start=2):
        average = torch.lerp(model[name].double(), average, 0.99 * (1 - np.exp(-t / 2000)))
    return average


def uniform_average(history, name):
    holder = torch.nn.ParameterList([history[0][name].clone()])
    average = AveragedModel(holder)
    for model in (history[3], history[5]):
        holder[0].data = model[name]
        average.update_parameters(holder)
    return average.module[0].data.double()


AVERAGES = {
    "paddle": ({"ema.decay": 0.3, "ema.ramp": "paddle"}, paddle_average),
    "exponential": ({"ema.decay": 0.99}, exponential_average),
    "swa": ({"swa.start": 2, "swa.period": 2}, uniform_average),
}


@pytest.mark.parametrize(("settings", "average"), AVERAGES.values(), ids=AVERAGES)
def test_averages(shards, history, tmp_path, settings, average):
    model = train(shards, tmp_path, {"model.backbone": "resnet8", "steps": 6} | settings)
    assert not torch.equal(model["fc.weight"], history[-1]["fc.weight"])
    for name, ours in model.items():
        torch.testing.assert_close(ours.double(), average(history, name), rtol=1e-6, atol=2e-7)


def test_precise_batch_norm(shards, tmp_path):
    ours = train(shards, tmp_path, {"steps": 1, "precise_bn.batches": 3})
    with traced(shards, tmp_path, {}, 4) as trace:
        batches = [
            torch.stack(list(map(augmented, batch["pixels"], batch["augmentations"]))).float()
            for batch in (trace[f"{step}/batch"] for step in (2, 3, 4))
        ]
    model = load_model(
        torchvision.models.resnet18(num_classes=5), {k: v.numpy() for k, v in ours.items()}
    )
    update_bn(batches, model)
    for name, theirs in model.named_buffers():
        if "running" in name:
            torch.testing.assert_close(ours[name], theirs, rtol=1e-3, atol=1e-4)
