"""Loss, every gradient and five optimiser steps against PyTorch, from equal weights and batches."""

import json

import h5py
import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch_models import Reid, augmented, load_model, run, write_classes, write_market

STEPS = 5
RECIPE = {
    "batch": 8,
    "image.size": [48, 40],
    "augment": {"flip": 0.5, "pad": 3, "erase": 0.5},
    "loss.smoothing": 0.1,
    "optimizer.weight_decay": 0.01,
    "optimizer.bias_decay": 0.002,
    "optimizer.norm_decay": 0,
    "optimizer.bias_lr_factor": 2,
}
CASES = {
    "reid-resnet18-adam": ("reid", "resnet18", 3.5e-4, {"kind": "adam"}),
    "reid-resnet50-sgd": ("reid", "resnet50", 1e-5, {"kind": "sgd"}),
    "classify-resnet18-nesterov": ("classify", "resnet18", 1e-3, {"kind": "sgd", "nesterov": True}),
}


def error(ours, theirs):
    return float((torch.as_tensor(ours[...]) - theirs.detach()).norm() / theirs.detach().norm())


class Peer:
    def __init__(self, case, trace, dtype):
        self.task, backbone, rate, settings = case
        self.trace, self.dtype = trace, dtype
        if self.task == "reid":
            self.model = Reid(backbone, 6)
        else:
            self.model = getattr(torchvision.models, backbone)(num_classes=5)
        self.load(0)
        self.parameters = {k: p for k, p in self.model.named_parameters() if p.requires_grad}
        groups = [
            {"params": [p], "lr": 2 * rate, "weight_decay": 0.002}
            if name.endswith("bias")
            else {"params": [p], "lr": rate, "weight_decay": 0.01 if p.ndim > 1 else 0}
            for name, p in self.parameters.items()
        ]
        if settings["kind"] == "adam":
            self.optimizer = torch.optim.Adam(groups)
        else:
            nesterov = settings.get("nesterov", False)
            self.optimizer = torch.optim.SGD(groups, momentum=0.9, nesterov=nesterov)

    def load(self, step):
        load_model(self.model.to(self.dtype), self.trace[f"{step}/state/model"])

    def backward(self, step):
        batch = self.trace[f"{step}/batch"]
        pairs = zip(batch["pixels"], batch["views"], strict=True)
        images = torch.stack([augmented(*pair) for pair in pairs]).to(self.dtype)
        labels = torch.from_numpy(batch["labels"][...]).long()
        if self.task == "reid":
            loss = self.model.loss(images, labels)
        else:
            loss = F.cross_entropy(self.model(images), labels, label_smoothing=0.1)
        self.optimizer.zero_grad()
        loss.backward()
        return loss.item()


@pytest.fixture(scope="module", params=CASES.values(), ids=CASES)
def traced(request, tmp_path_factory):
    task, backbone, rate, settings = request.param
    folder = tmp_path_factory.mktemp("trace")
    source = (write_market if task == "reid" else write_classes)(folder / "source")
    run("lockstep", "pack", source, "--out", folder / "shards")
    recipe = RECIPE | {"task": task, "model.backbone": backbone, "optimizer": settings}
    if task == "reid":
        recipe["sampler.per_identity"] = 2
    path = folder / "trace.h5"
    run("tests/step_probe", json.dumps(recipe), folder / "shards", rate, STEPS, path)
    with h5py.File(path) as trace:
        yield request.param, trace
    path.unlink()


def test_loss_gradients_and_running_statistics(traced):
    """Judged against fp64, with PyTorch's own fp32 as the measure of what rounding can do."""
    case, trace = traced
    single, double = Peer(case, trace, torch.float32), Peer(case, trace, torch.float64)
    assert set(trace["1/gradient"]) == set(single.parameters)
    loss = trace["1/loss"][()]
    assert loss == pytest.approx(single.backward(1), rel=1e-4)
    assert loss == pytest.approx(double.backward(1), rel=1e-4)

    ours = {k: error(trace[f"1/gradient/{k}"], p.grad) for k, p in double.parameters.items()}
    theirs = max(error(single.parameters[k].grad, p.grad) for k, p in double.parameters.items())
    print(f"worst gradient against fp64: ours {max(ours.values()):.1e}, PyTorch's {theirs:.1e}")
    assert max(ours.values()) < max(1e-4, 3 * theirs), max(ours, key=ours.get)
    for name, buffer in double.model.named_buffers():
        if "running" in name:
            assert error(trace[f"1/state/model/{name}"], buffer) < 1e-3, name


def test_updates_from_the_same_gradients(traced):
    case, trace = traced
    peer = Peer(case, trace, torch.float32)
    for step in range(1, STEPS + 1):
        for name, parameter in peer.parameters.items():
            parameter.grad = torch.from_numpy(trace[f"{step}/gradient/{name}"][...])
        peer.optimizer.step()
    for name, parameter in peer.parameters.items():
        first, last = (torch.from_numpy(trace[f"{s}/state/model/{name}"][...]) for s in (0, STEPS))
        rounding = 1e-6 * first.norm()
        assert (last - parameter).norm() <= 1e-4 * (parameter - first).norm() + rounding, name
        assert not torch.equal(first, last), name


def test_five_steps_of_training_apart(traced):
    case, trace = traced
    _, backbone, _, settings = case
    if backbone == "resnet50":
        pytest.skip("an untrained ResNet-50 turns rounding into 1% of a gradient, in PyTorch too")
    # Adam takes a full step on a gradient that is only rounding, so it drifts apart faster.
    tolerance = 2e-2 if settings["kind"] == "adam" else 1e-3
    peer = Peer(case, trace, torch.float32)
    for step in range(1, STEPS + 1):
        loss = peer.backward(step)
        print(f"step {step}: ours {trace[f'{step}/loss'][()]:.6f}, PyTorch's {loss:.6f}")
        assert trace[f"{step}/loss"][()] == pytest.approx(loss, rel=tolerance)
        peer.optimizer.step()
