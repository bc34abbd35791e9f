"""Fine-tuning against timm and PyTorch."""

import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from error_reference import check_classes, check_tags, read_errors
from PIL import Image
from scipy.stats import ks_2samp
from sklearn import metrics
from sklearn.utils.class_weight import compute_class_weight
from timm.data import auto_augment, mixup
from timm.models.vision_transformer import VisionTransformer
from timm.optim import param_groups_layer_decay
from torch_models import BUILD, augmented, run, save_picture

RECIPE = {
    "task": "classify",
    "batch": 8,
    "image.size": [32, 32],
    "model": {"backbone": "vit_tiny", "width": 32, "depth": 3, "patch": 8, "position_grid": [4, 4]},
}
RATE = 0.01


SIZES = [16, 8, 4, 2, 2]
LABELS = np.repeat(range(5), SIZES)
# An image has its own class, unless it is one in seven, and by chance some others.
TAGS = (np.eye(5)[LABELS] + np.random.default_rng(0).random((32, 5)) > 0.8).astype(int)
TAGS[::7] = 0


def pack(folder, *options):
    run("lockstep", "pack", folder / "source", "--out", folder / "shards", *options)
    return folder / "shards"


def write_pictures(folder):
    """Gives each split's files. The first two of val are equal, so their scores tie."""
    noise = np.random.default_rng(0)
    files = {}
    for split in ("train", "val"):
        files[split] = [folder / split / f"class{k}/{i:02}.png" for i, k in enumerate(LABELS)]
        for file, kind in zip(files[split], LABELS, strict=True):
            save_picture(file, kind, noise)
    shutil.copy(*files["val"][:2])
    return files


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    write_pictures(folder / "source")
    return pack(folder)


@pytest.fixture(scope="module")
def tagged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    rows = [["path", *"abcde"]]
    for files in write_pictures(folder / "source").values():
        paths = [file.relative_to(folder / "source") for file in files]
        rows += [[path, *tags] for path, tags in zip(paths, TAGS, strict=True)]
    (folder / "source/tags.csv").write_text("".join(",".join(map(str, r)) + "\n" for r in rows))
    return pack(folder, "--multi-label")


def output_of(program, *arguments):
    command = [str(part) for part in (program, *arguments)]
    return subprocess.run(command, capture_output=True, check=True).stdout


def traced(shards, path, settings, steps):
    run("tests/step_probe", json.dumps(RECIPE | settings), shards, RATE, steps, path)
    return h5py.File(path)


def for_timm(group):
    return {
        "head" + name[2:] if name.startswith("fc.") else name: torch.from_numpy(data[...])
        for name, data in group.items()
    }


def thin_vit(state):
    model = VisionTransformer(32, 8, num_classes=5, embed_dim=32, depth=3, num_heads=1)
    model.load_state_dict(for_timm(state))
    return model


def test_adamw_with_timms_groups(shards, tmp_path):
    settings = {"optimizer": {"kind": "adamw", "weight_decay": 5, "layer_decay": 0.65}}
    with traced(shards, tmp_path / "trace.h5", settings, 3) as trace:
        model = thin_vit(trace["0/state/model"])
        final_norm = list(model.norm.parameters())
        # timm counts the final norm to the last block; MAE and BEiT to the head, as we do.
        model.norm.requires_grad_(False)
        groups = param_groups_layer_decay(model, 5, model.no_weight_decay(), layer_decay=0.65)
        groups.append({"params": final_norm, "weight_decay": 0, "lr_scale": 1})
        optimizer = torch.optim.AdamW([g | {"lr": RATE * g["lr_scale"]} for g in groups])
        for step in (1, 2, 3):
            for name, gradient in for_timm(trace[f"{step}/gradient"]).items():
                model.get_parameter(name).grad = gradient
            optimizer.step()
        first, last = (for_timm(trace[f"{step}/state/model"]) for step in (0, 3))
    for name, theirs in model.named_parameters():
        allowed = 1e-5 * (theirs - first[name]).norm() + 3e-7 * theirs.norm()
        assert (last[name] - theirs).norm() <= allowed, name
        assert not torch.equal(first[name], last[name]), name


def samples_in(batch, tagged):
    """Finds each unaugmented image of a batch among the training files."""
    files = sorted((tagged.parent / "source/train").glob("*/*.png"))
    known = [np.array(Image.open(file).resize((32, 32), Image.BILINEAR)) for file in files]
    return [next(i for i, k in enumerate(known) if (k == p).all()) for p in batch["pixels"]]


def assert_same_step(trace, step, loss_of):
    model = thin_vit(trace[f"{step - 1}/state/model"]).double()
    batch = trace[f"{step}/batch"]
    loss = loss_of(
        model(torch.stack(list(map(augmented, batch["pixels"], batch["augmentations"]))))
    )
    loss.backward()
    assert trace[f"{step}/loss"][()] == pytest.approx(loss.item(), rel=1e-5)
    for name, ours in for_timm(trace[f"{step}/gradient"]).items():
        theirs = model.get_parameter(name).grad
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm(), name


@pytest.mark.parametrize("weights", ["balanced", [1, 0, 2.5, 4, 0.5]])
def test_class_weights(shards, tmp_path, weights):
    settings = {"loss": {"class_weights": weights, "smoothing": 0.1}}
    if weights == "balanced":
        weights = compute_class_weight("balanced", classes=np.arange(5), y=LABELS)
    weights = torch.tensor(weights, dtype=torch.float64)
    with traced(shards, tmp_path / "trace.h5", settings, 1) as trace:
        labels = torch.from_numpy(trace["1/batch/labels"][...]).long()
        assert_same_step(
            trace, 1, lambda z: F.cross_entropy(z, labels, weights, label_smoothing=0.1)
        )


@pytest.mark.parametrize("kind", ["mixup", "cutmix"])
def test_mixing(shards, tmp_path, kind):
    """timm mixes the batch that Lockstep makes without mixing, by Lockstep's draws."""
    weights = torch.tensor([1, 3, 2.5, 4, 0.5], dtype=torch.float64)
    plain = {"augment.flip": 0.5, "augment.pad": 2, "augment.rand_magnitude": 9}
    plain |= {"loss.smoothing": 0.1, "loss.class_weights": weights.tolist()}
    alphas = (2, 0) if kind == "mixup" else (0, 2)
    draws = output_of(BUILD / "tests/image_probe", "mixes", 32, 32, 1, *alphas, 1, 0.5)
    own, *box = json.loads(b"[" + b",".join(draws.split()) + b"]")
    assert 0.01 < own < 0.99
    with traced(shards, tmp_path / "plain.h5", plain, 1) as trace:
        pixels, labels = trace["1/batch/pixels"][...], trace["1/batch/labels"][...]

    collate = mixup.FastCollateMixup(label_smoothing=0.1, num_classes=5)
    collate._params_per_batch = lambda: (own, kind == "cutmix")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mixup, "rand_bbox", lambda *_, **__: box)
        mixed, targets = collate(list(zip(pixels.transpose(0, 3, 1, 2), labels, strict=True)))

    with traced(shards, tmp_path / "mixed.h5", plain | {f"augment.{kind}": 2}, 1) as trace:
        assert np.array_equal(trace["1/batch/pixels"], mixed.permute(0, 2, 3, 1))
        assert_same_step(trace, 1, lambda z: F.cross_entropy(z, targets.double(), weights))


def test_mixings_draws():
    lines = output_of(BUILD / "tests/image_probe", "mixes", 31, 48, 4000, 0.2, 1, 0.8, 0.3)
    ours = np.loadtxt(lines.decode().splitlines())
    np.random.seed(0)
    peer = mixup.Mixup(0.2, 1, prob=0.8, switch_prob=0.3)
    theirs = []
    for _ in ours:
        own, cuts = peer._params_per_batch()
        box, own = mixup.cutmix_bbox_and_lam((31, 48), own) if cuts else ((0, 0, 0, 0), own)
        theirs.append([own, *box])
    for column, other in zip(ours.T, np.array(theirs).T, strict=True):
        assert ks_2samp(column, other).pvalue > 1e-3


def test_several_classes_an_image(tagged, tmp_path):
    settings = {"model.multi_label": True, "loss": {"class_weights": "balanced", "smoothing": 0.1}}
    weights = torch.tensor((1 - TAGS).sum(0) / TAGS.sum(0))
    with traced(tagged, tmp_path / "trace.h5", settings, 1) as trace:
        tags = torch.tensor(TAGS[samples_in(trace["1/batch"], tagged)])
        targets = mixup.mixup_target(tags, 5, smoothing=0.1, multi_label=True).double()
        assert_same_step(
            trace, 1, lambda z: F.binary_cross_entropy_with_logits(z, targets, pos_weight=weights)
        )


def test_balanced_sampler(shards, tmp_path):
    with traced(shards, tmp_path / "trace.h5", {"sampler.balance": 1, "batch": 200}, 1) as trace:
        counts = np.bincount(trace["1/batch/labels"])
    # A shuffle would give from 12 to 100.
    assert np.abs(counts - 40).max() <= 12


def test_vertical_flips(shards, tmp_path):
    with (
        traced(shards, tmp_path / "plain.h5", {}, 1) as plain,
        traced(shards, tmp_path / "flipped.h5", {"augment.vertical_flip": 1}, 1) as flipped,
    ):
        assert np.array_equal(plain["1/batch/pixels"][...][:, ::-1], flipped["1/batch/pixels"])


FILL = (124, 116, 104)


def test_rand_augments_operations(tmp_path, monkeypatch):
    file = tmp_path / "picture.png"
    save_picture(file, 0, np.random.default_rng(0))
    image = Image.open(file)
    cases = [(Image.BICUBIC, 2, 9.3, 1), (Image.BILINEAR, 1, 4.1, -1), (Image.BICUBIC, 2, 10, -1)]
    for resample, number, magnitude, sign in cases:
        monkeypatch.setattr(auto_augment, "_randomly_negate", lambda v, sign=sign: sign * v)
        options = {"img_mean": FILL, "interpolation": resample}
        for index, name in enumerate(auto_augment._RAND_INCREASING_TRANSFORMS):
            theirs = auto_augment.AugmentOp(name, 1, magnitude, options)(image)
            arguments = ["operate", file, "rand", number, index, sign * magnitude / 10]
            assert output_of(BUILD / "tests/reid_probe", *arguments) == theirs.tobytes(), name


def test_rand_augments_draws(tmp_path):
    """How far it moves one picture, in distribution."""
    for name in ("train/a/0.png", "train/b/0.png"):
        save_picture(tmp_path / "source" / name, 0, np.random.default_rng(0))
    image = Image.open(tmp_path / "source/train/a/0.png").resize((32, 32), Image.BILINEAR)
    settings = {"augment.rand_magnitude": 9, "batch": 1500, "model.mlp_ratio": 1}
    with traced(pack(tmp_path), tmp_path / "trace.h5", settings, 1) as trace:
        ours = trace["1/batch/pixels"][...]
    random.seed(0)
    np.random.seed(0)
    options = {"img_mean": FILL, "interpolation": Image.BILINEAR}
    peer = auto_augment.rand_augment_transform("rand-m9-mstd0.5-inc1", options)
    theirs = np.array([peer(image) for _ in ours])
    changes = [batch - np.array(image, float) for batch in (ours, theirs)]
    for figure in (np.abs, np.positive):
        assert ks_2samp(*(figure(c).mean((1, 2, 3)) for c in changes)).pvalue > 1e-3


def trained(shards, folder, settings):
    """The last evaluation, and the predictions for its images."""
    more = {"steps": 30, "optimizer": {"kind": "adamw", "lr": 1e-3}}
    (folder / "recipe.yaml").write_text(json.dumps(RECIPE | more | settings))
    one = ["--threads", 1]
    run(
        "lockstep", "train", folder / "recipe.yaml", "--data", shards, "--out", folder / "run", *one
    )
    val = shards.parent / "source/val"
    run(
        "lockstep", "predict", folder / "run", val, "--out", folder / "found", "--no-pictures", *one
    )
    return h5py.File(folder / "run/results.h5"), h5py.File(folder / "found/predictions.h5")


def test_balanced_accuracy_and_confusion(shards, tmp_path):
    results, found = trained(shards, tmp_path, {"sampler.balance": 0.5})
    guesses = found["images/logits"][...].argmax(1)
    expected = metrics.balanced_accuracy_score(LABELS, guesses)
    assert expected != pytest.approx(metrics.accuracy_score(LABELS, guesses))
    assert results["eval/balanced_accuracy"][-1] == pytest.approx(expected)
    check_classes(read_errors(results), LABELS, found["images/probabilities"][...])


def test_scores_predictions_and_export_of_several_classes(tagged, tmp_path):
    results, found = trained(tagged, tmp_path, {"model.multi_label": True})
    logits = found["images/logits"][...]
    assert (logits[0] == logits[1]).all()
    assert 0 < (logits >= 0).mean() < 1
    for name, theirs in {
        "mAP": metrics.average_precision_score(TAGS, logits, average=None),
        "f1": metrics.f1_score(TAGS, logits >= 0, average=None),
    }.items():
        assert results[f"per_class/{name}"][...] == pytest.approx(theirs)
        assert results[f"eval/{name}"][-1] == pytest.approx(theirs.mean())
    assert found["images/probabilities"][...] == pytest.approx(1 / (1 + np.exp(-logits)))
    probabilities = found["images/probabilities"][...]
    check_tags(read_errors(results), TAGS, probabilities)
    claims = probabilities >= results.attrs["eval_threshold"]
    assert (claims != (logits >= 0)).any()

    images = json.loads((tmp_path / "found/predictions.json").read_text())["images"]
    run("lockstep", "export", tmp_path / "run", "--out", tmp_path / "model.onnx")
    script = Path(__file__).parents[2] / "examples/run_onnx.py"
    lines = output_of(sys.executable, script, tmp_path / "model.onnx", *(i["file"] for i in images))
    for image, row, line in zip(images, claims, lines.splitlines(), strict=True):
        ours = {item["class"]: item["score"] for item in image["found"]}
        assert set(ours) == {"abcde"[k] for k in np.flatnonzero(row)}
        theirs = {item["class"]: item["score"] for item in json.loads(line)["found"]}
        assert ours == pytest.approx(theirs, abs=1e-4)
