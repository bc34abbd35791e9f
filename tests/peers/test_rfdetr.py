"""RF-DETR against transformers, and its matching against SciPy."""

import argparse
import copy
import json

import h5py
import numpy as np
import pytest
import torch
from rfdetr_agreement import NAMES, RECIPE, Pair, load_strictly, rfdetr_peer, settings
from safetensors.numpy import save_file
from safetensors.torch import load_file
from scipy.optimize import linear_sum_assignment
from torch_models import normalised, run

torch.set_num_threads(1)

# The positions are resized from 5 a side to 6.
VIT = {"hidden_size": 16, "num_attention_heads": 2, "patch_size": 8, "image_size": 40}
DECODER = {"d_model": 32, "decoder_ffn_dim": 24, "num_queries": 9, "group_detr": 3}
DECODER |= {"decoder_self_attention_heads": 2, "decoder_cross_attention_heads": 4}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """One image has no boxes, and one more than there are queries."""
    return Pair(tmp_path_factory.mktemp("rfdetr"), 48, [3, 0, 12, 1], 0.05, VIT, **DECODER)


def test_boxes_and_logits_in_evaluation(pair):
    errors = pair.output_errors()
    print(f"corners and logits differ by {errors}")
    assert max(errors) < 1e-4


def test_matches_terms_and_gradients_in_training(pair):
    (differing, pairs), terms, gradients = pair.training_errors()
    worst = max(gradients, key=gradients.get)
    print(f"{pairs} pairs; terms {terms}; worst gradient {gradients[worst]:.1e}")
    assert (differing, pairs) == (0, 3 * 3 * (3 + 9 + 1))
    assert max(terms.values()) < 1e-5
    assert gradients[worst] < 1e-4, worst


def test_the_recipe_takes_the_authors_steps_and_average(pair):
    # At the usual 1e-8, a key's bias takes full steps on a gradient that is only rounding.
    keys = {"steps": 2, "optimizer.lr": 1e-3, "optimizer.epsilon": 1e-6}
    ours = pair.in_transformers(pair.weights_after("stepped", keys))
    trainer = rfdetr_peer.Trainer(copy.deepcopy(pair.model), 1e-3, 1e-6)
    for _ in range(2):
        trainer.step(normalised(pair.pixels).float(), pair.targets)
    for (name, start), theirs in zip(pair.model.named_parameters(), trainer.average, strict=True):
        moved = (theirs - start).norm()
        assert (ours[name] - theirs).norm() <= 1e-3 * moved + 1e-6 * theirs.norm(), name


def test_an_export_loads_strictly_with_the_same_bits_and_classes(pair, tmp_path):
    run("lockstep", "export", pair.root / "start", "--out", tmp_path / "model.safetensors")
    exported = load_strictly(tmp_path)
    assert list(exported.config.id2label.values()) == NAMES
    images = normalised(pair.pixels).float()
    assert torch.equal(exported(images).logits, pair.model.eval()(images).logits)


@pytest.mark.parametrize("form", ["state_dict", "authors"])
def test_pickles_load_as_the_folder_does(pair, form):
    contents = pair.model.state_dict()
    if form == "authors":
        tensors = load_file(pair.root / "saved/model.safetensors")
        assert "backbone.0.projector.stages.0.1.weight" in tensors
        contents = {"model": tensors, "args": argparse.Namespace(num_classes=3), "epoch": 7}
    torch.save(contents, pair.root / f"{form}.pth")
    weights = settings({"model.weights": str(pair.root / f"{form}.pth")})
    out = ["--data", pair.root / "shards", "--out", pair.root / form / "model.safetensors"]
    run("lockstep", "export", pair.recipe, *weights, *out)
    loaded = load_strictly(pair.root / form).state_dict()
    for name, tensor in pair.model.state_dict().items():
        assert torch.equal(loaded[name], tensor), name


def test_a_file_with_other_layers_names_their_number(pair):
    with pytest.raises(AssertionError, match=r"--set 'model\.decoder\.layers=2'"):
        pair.weights_after("deeper", {"model.decoder.layers": 3})


@pytest.mark.parametrize("queries", [4, 13])
def test_other_numbers_of_queries_start_from_those_of_their_group(pair, queries):
    keys = {"model.decoder.queries": queries, "model.decoder.groups": 2, "optimizer.lr": 0}
    ours = pair.weights_after(f"queries{queries}", keys)["query_feat.weight"]
    theirs = pair.model.model.query_feat.weight.view(3, 9, -1)
    assert torch.equal(ours.view(2, queries, -1), theirs[:2, torch.arange(queries) % 9])


def test_a_file_with_fewer_groups_names_their_number(pair):
    with pytest.raises(AssertionError, match=r"--set model\.decoder\.groups=3"):
        pair.weights_after("more_groups", {"model.decoder.groups": 4})


def test_a_model_with_cocos_ids_predicts_by_name_and_fine_tunes(pair, tmp_path):
    torch.manual_seed(1)
    model = rfdetr_peer.make_model("nano", VIT, num_labels=91, **DECODER)
    with torch.no_grad():
        model.class_embed.bias[18] = 3
    model.save_pretrained(tmp_path / "coco")
    keys = settings({"image.size": [48, 48], "model.weights": str(tmp_path / "coco")})
    found = tmp_path / "found"
    run("lockstep", "predict", RECIPE, pair.root / "coco/images/0.png", *keys, "--out", found)
    (image,) = json.loads((found / "predictions.json").read_text())["images"]
    assert [one["class"] for one in image["found"]] == ["dog"] * DECODER["num_queries"]

    tuned = pair.weights_after(
        "tuned", {"model.weights": str(tmp_path / "coco"), "optimizer.lr": 0}
    )
    assert tuned["class_embed.bias"].tolist() == pytest.approx([-np.log(99)] * len(NAMES))
    assert torch.equal(tuned["bbox_embed.layers.0.weight"], model.bbox_embed.layers[0].weight)


@pytest.mark.parametrize(
    ("count", "rows", "columns"), [(5000, 8, 12), (4000, 14, 5), (900, 40, 40), (100, 60, 300)]
)
def test_the_solver_finds_scipys_least_cost(tmp_path, count, rows, columns):
    """Costs are multiples of 2^-10, so that totals are exact. Two problems in three have ties."""
    random = np.random.default_rng(count)
    levels = random.choice([2, 9, 2**20], (count, 1, 1, 1))
    costs = (random.integers(-levels, levels, (count, 1, rows, columns)) / 1024).astype(np.float32)
    used = random.integers(0, rows + 1, count)
    labels = np.where(np.arange(rows) < used[:, None], 0, -1).astype(np.int32)
    save_file({"costs": costs, "labels": labels}, tmp_path / "in")
    run("tests/assignment_probe", tmp_path / "in", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as out:
        solved = out["rows"][:, 0]
    assert (used == 0).any()
    for matrix, boxes, ours in zip(costs[:, 0].astype(float), used, solved, strict=True):
        taken = np.flatnonzero(ours >= 0)
        assert len(set(ours[taken])) == len(taken) == min(boxes, columns)
        least = matrix[linear_sum_assignment(matrix[:boxes])].sum()
        assert matrix[:boxes][ours[taken], taken].sum() == least
