"""Every part of the re-identification models and losses against PyTorch in fp64, step by step."""

import json

import h5py
import pytest
import torch
import torch.nn.functional as F
from rectifiers import OurRectifiers
from reid_models import Network, Objective, distillation
from torch_models import augmented, run, write_market

STEPS = 4
THIN = {
    "task": "reid",
    "batch": 8,
    "sampler.per_identity": 2,
    "image.size": [80, 32],
    "model.width": 8,
    "model.blocks": [1, 1, 1, 1],
    "loss.smoothing": 0.1,
    "optimizer.kind": "adam",
}
SOFT = {"loss.triplet.margin": 0}
SBS = SOFT | {
    "model.pool": "gem_trained",
    "model.metric_features": "after",
    "model.classifier": "circle",
    "model.classifier_scale": 64,
    "model.classifier_margin": 0.35,
}
MGN = SBS | {"model.embedding": 16, "model.blocks": [1, 1, 2, 1]}
MARGIN = {"model.classifier_scale": 16, "model.classifier_margin": 0.3}
MEMORY = {"loss.memory.weight": 0.5, "loss.memory.size": 20}
CASES = {
    "agw": SOFT
    | {"model.non_local": True, "model.pool": "gem", "loss.triplet.mining": "weighted"}
    | {"model.blocks": [1, 3, 1, 1], "model.stem_pool": "ceil"},
    "sbs-ibn-xbm": SBS | MEMORY | {"model.ibn": True, "loss.memory.margin": 0.1},
    "mgn-ibn": MGN | {"model.architecture": "mgn", "model.ibn": True, "model.last_stride": 2},
    "mgn-2020-moco": MGN
    | MEMORY
    | {"model.architecture": "mgn_2020", "model.metric_features": "before"}
    | {"loss.memory.kind": "cosface", "loss.memory.start": 1},
    "se-max-cos-unit": MARGIN
    | {"model.squeeze_excite": True, "model.pool": "max", "model.classifier": "cos"}
    | {"loss.triplet.distance": "unit", "loss.circle.weight": 0.1},
    "sum-arc-cosine": MARGIN
    | {"model.pool": "average_max", "model.classifier": "arc", "model.embedding": 12}
    | {"loss.triplet.distance": "cosine", "loss.cosface.weight": 0.1},
    "neckless-focal-adaptive": MEMORY
    | {"model.neck": False, "model.classifier_scale": 2, "model.classifier_std": 0.1}
    | {"loss.focal.weight": 3, "loss.adaptive_smoothing": 0.2, "loss.memory.kind": "circle"}
    | {"loss.triplet.distance": "unit_squared", "loss.triplet.mining": "weighted"},
    "resnest-dilated": {"model.backbone": "resnest50", "model.blocks": [1, 2, 1, 2]}
    | {"image.size": [72, 56]},
    "osnet-ibn": {"model.backbone": "osnet_x0_25", "model.ibn": True}
    | {"model.width": None, "model.blocks": None},
    "group-norms": {"model.norm": "group", "model.norm_groups": 2, "model.neck_norm": "group"},
    "frozen-norms": {"model.norm": "frozen"},
}


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    run("lockstep", "pack", write_market(folder / "source"), "--out", folder / "shards")
    return folder / "shards"


def tensors_of(group):
    return {name: torch.from_numpy(data[...]).double() for name, data in group.items()}


def batch_of(group):
    pairs = zip(group["pixels"], group["augmentations"], strict=True)
    images = torch.stack([augmented(*pair) for pair in pairs])
    return images, torch.from_numpy(group["labels"][...]).long()


def worst_error(ours, theirs):
    """Relative. A tensor that should be zero, as the gradient of a bias before a norm, holds only
    rounding, and is judged by the largest."""
    norms = {name: tensor.norm() for name, tensor in theirs.items()}
    largest = max(norms.values())
    scales = {name: n if n > 1e-9 * largest else 1e-2 * largest for name, n in norms.items()}
    return max((float((ours[k] - tensor).norm() / scales[k]), k) for k, tensor in theirs.items())


@pytest.mark.parametrize("settings", CASES.values(), ids=CASES)
def test_losses_gradients_and_statistics(settings, shards, tmp_path):
    """Each step starts from Lockstep's weights. The first wakes the non-local blocks."""
    torch.set_num_threads(1)
    recipe = THIN | settings
    run("tests/step_probe", json.dumps(recipe), shards, 0.01, STEPS, tmp_path / "trace.h5")
    objective = Objective(recipe)
    with h5py.File(tmp_path / "trace.h5") as trace:
        for step in range(1, STEPS + 1):
            state = tensors_of(trace[f"{step - 1}/state/model"])
            ours = tensors_of(trace[f"{step}/gradient"])
            for name in ours:
                state[name].requires_grad_()
            network = Network(recipe, state)
            images, labels = batch_of(trace[f"{step}/batch"])
            with OurRectifiers(trace[str(step)]):
                heads = network(images)
            loss = objective(heads, labels)
            loss.backward()

            assert network.used == set(state)
            assert trace[f"{step}/loss"][()] == pytest.approx(loss.item(), rel=1e-5)
            error, name = worst_error(ours, {name: state[name].grad for name in ours})
            print(f"step {step}: loss {loss.item():.6f}, worst gradient {error:.1e} in {name}")
            assert error < 3e-4, (step, name)
            buffers = {name: tensor for name, tensor in state.items() if name not in ours}
            if recipe.get("model.norm") == "group":
                assert not buffers
            else:
                assert worst_error(tensors_of(trace[f"{step}/state/model"]), buffers)[0] < 1e-4


def below(tensors, module):
    return {name[len(module) :]: t for name, t in tensors.items() if name.startswith(module)}


def test_distillation_from_another_network_and_from_a_running_mean(shards, tmp_path):
    torch.set_num_threads(1)
    other = {"model.width": 4, "model.blocks": [1, 1, 1, 1], "model.ibn": True}
    other |= {"model.classifier": "cos", "model.classifier_scale": 30}
    recipe = THIN | {"distill.weight": 2, "distill.momentum": 0.75, "distill.temperature": 3}
    settings = [f"{key}={json.dumps(value)}" for key, value in other.items()]
    recipe |= {"distill.teacher": "not read", "distill.settings": settings}
    run("tests/step_probe", json.dumps(recipe), shards, 0.01, 3, tmp_path / "trace.h5")
    with h5py.File(tmp_path / "trace.h5") as trace:
        kept = {k: v for k, v in trace["0/state/optimizer"].items() if k.startswith("teacher.")}
        fixed, mean = below(tensors_of(kept), "teacher."), None
        for step in (1, 2, 3):
            state = tensors_of(trace[f"{step - 1}/state/model"])
            mean = {k: mean[k].lerp(t, 0.25) if mean else t.clone() for k, t in state.items()}
            images, labels = batch_of(trace[f"{step}/batch"])
            features, _, weight = Network(other, fixed)(images)["heads"]
            teachers = [30 * F.linear(F.normalize(features), F.normalize(weight))]
            features, _, weight = Network(recipe, mean)(images)["heads"]
            teachers.append(F.linear(features, weight))

            ours = tensors_of(trace[f"{step}/gradient"])
            for name in ours:
                state[name].requires_grad_()
            with OurRectifiers(trace[str(step)]):
                heads = Network(recipe, state)(images)
            features, _, weight = heads["heads"]
            taught = distillation(F.linear(features, weight), teachers, 3)
            loss = Objective(recipe)(heads, labels) + 2 * taught
            loss.backward()
            assert taught > 0.1
            assert trace[f"{step}/loss"][()] == pytest.approx(loss.item(), rel=1e-5)
            assert worst_error(ours, {name: state[name].grad for name in ours})[0] < 3e-4
