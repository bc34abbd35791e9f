"""Loss, every gradient and five optimiser steps against PyTorch, from equal weights and batches."""

import json
from contextlib import nullcontext

import h5py
import pytest
import torch
import torch.nn.functional as F
import torchvision
from rectifiers import OurRectifiers
from safetensors.torch import save_file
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
    "reid-resnet50-sgd": ("reid", "resnet50", 1e-3, {"kind": "sgd"}),
    "classify-resnet18-nesterov": ("classify", "resnet18", 1e-3, {"kind": "sgd", "nesterov": True}),
}


def error(ours, theirs):
    return float((torch.as_tensor(ours[...]) - theirs.detach()).norm() / theirs.detach().norm())


def damped(backbone):
    """Small scales for the norms that end the residual branches. With scales of 1, an untrained
    ResNet-50 turns rounding into 1% of a gradient, in PyTorch too."""
    modules = getattr(torchvision.models, backbone)().named_modules()
    ends = {name: norm.weight for name, norm in modules if name.endswith("bn3")}
    return {f"model/backbone.{k}.weight": torch.full_like(w, 0.1) for k, w in ends.items()}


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
        pairs = zip(batch["pixels"], batch["augmentations"], strict=True)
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
    path, start = folder / "trace.h5", folder / "start.safetensors"
    save_file(damped(backbone), start)
    run("tests/step_probe", json.dumps(recipe), folder / "shards", rate, STEPS, path, start)
    with h5py.File(path) as trace:
        yield request.param, trace
    path.unlink()


def test_loss_gradients_and_running_statistics(traced):
    case, trace = traced
    peer = Peer(case, trace, torch.float64)
    assert set(trace["1/gradient"]) == set(peer.parameters)
    with OurRectifiers(trace["1"]):
        assert trace["1/loss"][()] == pytest.approx(peer.backward(1), rel=1e-5)

    errors = {k: error(trace[f"1/gradient/{k}"], p.grad) for k, p in peer.parameters.items()}
    print(f"worst gradient against fp64: {max(errors.values()):.1e}")
    assert max(errors.values()) < 1e-4, max(errors, key=errors.get)
    for name, buffer in peer.model.named_buffers():
        if "running" in name:
            assert error(trace[f"1/state/model/{name}"], buffer) < 1e-3, name


def assert_same_changes(trace, peer):
    for name, parameter in peer.parameters.items():
        first, last = (torch.from_numpy(trace[f"{s}/state/model/{name}"][...]) for s in (0, STEPS))
        rounding = 1e-6 * first.norm()
        assert (last - parameter).norm() <= 1e-4 * (parameter - first).norm() + rounding, name
        assert not torch.equal(first, last), name


def test_updates_from_the_same_gradients(traced):
    case, trace = traced
    peer = Peer(case, trace, torch.float32)
    for step in range(1, STEPS + 1):
        for name, parameter in peer.parameters.items():
            parameter.grad = torch.from_numpy(trace[f"{step}/gradient/{name}"][...])
        peer.optimizer.step()
    assert_same_changes(trace, peer)


def test_five_steps_of_training_apart(traced):
    """Each side keeps its own weights, gradients and optimiser."""
    case, trace = traced
    peer = Peer(case, trace, torch.float32)
    # Adam takes a full step on a gradient that is only rounding, so it drifts apart even so.
    drifts = isinstance(peer.optimizer, torch.optim.Adam)
    for step in range(1, STEPS + 1):
        with nullcontext() if drifts else OurRectifiers(trace[str(step)]):
            loss = peer.backward(step)
        print(f"step {step}: ours {trace[f'{step}/loss'][()]:.6f}, PyTorch's {loss:.6f}")
        assert trace[f"{step}/loss"][()] == pytest.approx(loss, rel=2e-2 if drifts else 2e-5)
        peer.optimizer.step()
    if not drifts:
        assert_same_changes(trace, peer)
