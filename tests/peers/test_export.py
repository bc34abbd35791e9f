"""Exports, as ONNX Runtime, safetensors, PyTorch and protobuf read them."""

import json
import re
from collections import Counter

import cv2
import h5py
import numpy as np
import onnx
import pytest
import torch
import torchvision
from google.protobuf import text_encoding
from onnx_agreement import QUIET, agreeing, compare, load, run_onnx
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import save_file
from safetensors.torch import load_file
from test_darknet import cfg_text, conv, head, network
from torch_models import normalised, run

NAMES = ['a "b" \\ <c>', "név }", "third"]
# Adam moves every weight, so that no norm, offset or non-local block stays as it began.
BRIEF = {"batch": 6, "lanes": 1, "steps": 2, "optimizer.kind": "adam", "optimizer.lr": 0.01}
BRIEF |= {"precise_bn.batches": 1, "model.weights": "none"}

CLASSIFY = {"task": "classify", "model.backbone": "resnet8", "image.size": [32, 24]}
REID = {"task": "reid", "sampler.per_identity": 2, "image.size": [96, 48], "model.width": 4}
REID |= {"model.blocks": [1, 1, 2, 1]}
MGN = REID | {"model.architecture": "mgn", "model.embedding": 8, "model.pool": "gem_trained"}
DETECT = {"task": "detect", "image.size": [64, 96], "nms.keep": 30, "nms.min_score": 1e-4}
DARKNET = DETECT | {"model.backbone": "darknet", "model.cfg": "net.cfg"}
PPYOLO = DETECT | {"model.width": 0.0625, "model.neck.width": 0.0625, "model.neck.spp": True}
PPYOLO |= {"augment.sizes": [], "augment.transforms": []}
DEFORMED = PPYOLO | {"model.backbone": "resnet50_vd", "model.deformable": [4, 5]}
TEXT = {"task": "text", "image.size": [64, 64], "model.width": 4, "model.fpn_channels": 16}
TEXT |= {"eval.short_side": 96, "eval.max_pixels": 20_000, "output.threshold": 0.5}
TEXT |= {"output.min_score": 0.3}
VIT = {"model.width": 32, "model.depth": 2, "model.heads": 2, "model.patch": 8}
CONVNEXT = {"model.width": 4, "model.blocks": [1, 1, 2, 1], "model.drop_path": 0.1}
MODELS = {
    "classify": CLASSIFY | {"image.crop_fraction": 0.875, "ema.decay": 0.5},
    "classify-mobilenet": CLASSIFY | {"model.backbone": "mobilenet_v3_small", "model.scale": 0.35},
    "classify-vit": CLASSIFY | VIT | {"model.backbone": "vit_tiny", "model.drop_path": 0.1},
    "classify-convnext": CLASSIFY
    | CONVNEXT
    | {"model.backbone": "convnext_tiny", "image.size": [64, 40]},
    "reid-dinov2": REID
    | VIT
    | {"model.backbone": "dinov2_small", "model.blocks": None, "model.registers": 4},
    "dbnet-convnext": TEXT | CONVNEXT | {"model.backbone": "convnext_atto"},
    "reid-resnest": REID | {"model.backbone": "resnest26", "model.blocks": [1, 1, 1, 2]},
    "reid-osnet-groups": REID
    | {"model.backbone": "osnet_x0_25", "model.width": None, "model.blocks": None}
    | {"model.ibn": True, "model.norm": "group", "model.norm_groups": 4},
    "reid-vd": REID | {"model.backbone": "resnet18_vd", "model.blocks": None},
    "ppyolo-ibn": PPYOLO
    | {"model.backbone": "resnet18", "model.ibn": True, "model.neck.coordinates": "symmetric"},
    "dbnet-ibn": TEXT | {"model.ibn": True, "model.squeeze_excite": True},
    "bot": REID | {"eval.flip": True, "image.test_crop_from": [101, 55]},
    "agw": REID | {"model.non_local": True, "model.pool": "gem", "model.stem_pool": "ceil"},
    "sbs-ibn": REID
    | {"model.ibn": True, "model.squeeze_excite": True, "model.pool": "gem_trained"}
    | {"model.classifier": "circle", "eval.distance": "euclidean"},
    "mgn": MGN,
    "mgn-2020": MGN | {"model.architecture": "mgn_2020", "model.pool": "average_max"},
    "darknet": DARKNET | {"image.letterbox": True, "nms.kind": "diou"},
    "darknet-new-coords": DARKNET | {"model.cfg": "scaled.cfg"},
    "ppyolo": DEFORMED | {"model.neck.coordinates": "paddle", "model.iou_aware": 0.4},
    "ppyolov2": DEFORMED
    | {"model.neck.kind": "pan", "model.neck.activation": "mish", "model.iou_aware": 0.5}
    | {"nms.sigma": 2, "image.interpolation": "nearest"},
    "ppyolo-tiny": PPYOLO
    | {"model.backbone": "mobilenet_v3_large", "model.width": 0.25, "model.neck.kind": "tiny"}
    | {"nms.kind": "greedy", "nms.top": 12, "model.min_confidence": 0.01},
    "ppyolo-r18": PPYOLO
    | {"model.backbone": "resnet18_vd", "model.strides": [32, 16], "model.neck.pairs": 0}
    | {"model.anchors": [6, 8, 10, 7, 12, 16, 20, 14, 18, 28, 34, 24]},
    "rfdetr": DETECT
    | VIT
    | {"model.family": "rfdetr", "model.maps": [1, 2], "model.position_grid": [5, 5]}
    | {"model.decoder": {"width": 32, "hidden": 24, "heads": 2, "sampling_heads": 4, "queries": 20}}
    | {"model.decoder.groups": 2, "image.size": [64, 64], "augment.size_steps": 0},
    "dbnet-deformable": TEXT | {"model.deformable": True, "image.channels": "bgr"},
    "dbnet-vd": TEXT | {"model.backbone": "resnet18_vd", "output.shape": "polygons"},
    "dbnet-mobilenet": TEXT
    | {"model.backbone": "mobilenet_v3_large", "model.scale": 0.35, "model.squeeze_excite": True}
    | {"output.dilate": True, "eval.long_side": 160},
}


def save_photo(path, size, random):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(random.integers(0, 256, (6, 6, 3), np.uint8)).resize(size).save(path)
    return path


def write_datasets(root, random):
    for split in ("train", "val"):
        files = [save_photo(root / f"text/{split}{i}.png", (90, 70), random) for i in range(6)]
        word = [{"transcription": "a", "points": [[9, 9], [80, 9], [80, 60], [9, 60]]}]
        lines = (f"{file.name}\t{json.dumps(word)}\n" for file in files)
        (root / f"text/{split}.txt").write_text("".join(lines))
        boxes = {
            "images": [{"id": i, "file_name": f"{i}.png"} for i in range(6)],
            "categories": [{"id": 7 * i + 1, "name": name} for i, name in enumerate(NAMES)],
            "annotations": [
                {"image_id": i, "category_id": i % 3 * 7 + 1, "bbox": [5 * i, 9, 40, 30]}
                for i in range(6)
            ],
        }
        (root / "detect/annotations").mkdir(parents=True, exist_ok=True)
        (root / f"detect/annotations/instances_{split}.json").write_text(json.dumps(boxes))
        for i in range(6):
            save_photo(root / f"detect/images/{i}.png", (90, 70), random)
            save_photo(root / f"classify/{split}/{NAMES[i % 3]}/{i}.png", (40, 50), random)
    for camera, split in enumerate(("bounding_box_train", "query", "bounding_box_test")):
        first = 1 if split == "bounding_box_train" else 4
        for i in range(6):
            name = f"{i // 2 + first:04d}_c{camera + 1}s1_{i:06d}_00.jpg"
            save_photo(root / "reid" / split / name, (40, 80), random)


class Workspace:
    def __init__(self, root):
        self.root, random = root, np.random.default_rng(0)
        write_datasets(root, random)
        (root / "net.cfg").write_text(cfg_text(network()))
        scaled = cfg_text(network(new_coords=1)).replace("=linear", "=logistic")
        (root / "scaled.cfg").write_text(scaled)
        # Two batches of three. For text, the second is over eval.max_pixels.
        sizes = [(83, 121)] * 3 + [(210, 75)] * 3
        self.photos = [save_photo(root / f"photos/{i}.png", s, random) for i, s in enumerate(sizes)]

    def data(self, task):
        return ["--data", self.root / task, "--cache-dir", self.root / "cache", *QUIET]

    def trained(self, name, recipe=None):
        recipe, out = BRIEF | (recipe or MODELS[name]), self.root / "runs" / name
        if not out.exists():
            file = self.root / f"{name}.yaml"
            file.write_text(json.dumps(recipe))
            run("lockstep", "train", file, "--out", out, *self.data(recipe["task"]))
        return out


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return Workspace(tmp_path_factory.mktemp("export"))


def assert_equal_outputs(model, photos, folder):
    """Of the network alone, before anything is cut at a threshold: every value must agree."""
    exported, recipe = load(folder / "model.onnx"), model / "recipe.yaml"
    prepared = [run_onnx.prepare(run_onnx.read_image(p), exported.before)[0] for p in photos]
    theirs = exported.session.run(None, {"images": np.stack(prepared)})[0]

    pixels = np.stack(prepared).transpose(0, 2, 3, 1)
    pixels = pixels[..., ::-1] if "channels: bgr" in recipe.read_text() else pixels
    with h5py.File(model / "checkpoint.h5") as checkpoint:
        given = {f"model/{name}": data[...] for name, data in checkpoint["model"].items()}
    save_file(given | {"pixels": pixels.copy()}, folder / "given")
    size = [f"eval.size={list(pixels.shape[1:3])}"] if exported.task == "text" else []
    run("tests/prediction_probe", recipe, len(NAMES), folder / "given", folder / "raw.h5", *size)
    with h5py.File(folder / "raw.h5") as raw:
        (ours,) = (data[...].reshape(theirs.shape) for data in raw.values())

    # A detector's corners and scores are of different sizes. A thin ResNet-50 magnifies rounding
    # to 7e-4 in a corner, and ONNX Runtime's own optimisations move it about as much.
    for part in (np.s_[..., :4], np.s_[..., 4:]) if exported.task == "detect" else [...]:
        size = abs(ours[part])
        error = (abs(theirs[part] - ours[part]) / (size + min(1, size.max()))).max()
        print(f"outputs of up to {size.max():.2g} agree to {error:.1e}")
        assert error < 2e-3


def assert_opencv_agrees(file, photos):
    exported, network = load(file), cv2.dnn.readNetFromONNX(str(file))
    prepared = [run_onnx.prepare(run_onnx.read_image(p), exported.before)[0] for p in photos]
    # OpenCV takes a free batch for 1 where a constant is repeated for each image.
    repeats = any(node.op_type == "Expand" for node in onnx.load(file).graph.node)
    for pixels in [np.stack(prepared[:1])] + ([] if repeats else [np.stack(prepared)]):
        wanted = exported.session.run(None, {"images": pixels})[0]
        network.setInput(pixels.astype(np.float32))
        found = network.forward()
        assert found.shape == wanted.shape
        assert abs(found - wanted).max() < 1e-3 * abs(wanted).max()


def assert_agreement(model, photos, folder):
    for gaps, count in compare(model, photos, folder).values():
        assert len(gaps) >= len(photos)
        # Rounding may tip a pixel over a threshold, or one box over another.
        assert count == pytest.approx(len(gaps), rel=0.05)
        assert agreeing(gaps, load(folder / "model.onnx").task).mean() >= 0.95, gaps
    for batch in (photos[:3], photos[3:]):
        assert_equal_outputs(model, batch, folder)


@pytest.mark.parametrize("name", MODELS)
def test_onnx_runtime_gives_what_predict_gives(work, tmp_path, name):
    assert_agreement(work.trained(name), work.photos, tmp_path)
    nodes = onnx.load(tmp_path / "model.onnx").graph.node
    if not any(node.op_type == "GridSample" for node in nodes):
        assert_opencv_agrees(tmp_path / "model.onnx", work.photos[:3])
    makers = {node.output[0]: node.op_type for node in nodes}
    unfolded = {makers[node.input[0]] for node in nodes if node.op_type == "BatchNormalization"}
    assert not unfolded & {"Conv", "ConvTranspose", "Gemm", "Add"}
    if any(node.op_type == "LayerNormalization" for node in nodes):
        return
    # Without layer norms, only a detector's heads are transposed, to be decoded.
    transposed = Counter(makers[node.input[0]] for node in nodes if node.op_type == "Transpose")
    assert transposed.total() <= (6 if MODELS[name]["task"] == "detect" else 0)


@pytest.mark.parametrize(
    ("task", "recipe", "more"),
    [
        ("classify", "quickstart", []),
        ("detect", "detect/small", []),
        ("reid", "reid/small", ["sampler.per_identity=2"]),
        ("text", "text/dbnet-mobilenet", ["image.size=[64,64]", "eval.short_side=64"]),
    ],
)
def test_opencv_runs_each_tasks_small_recipe(work, tmp_path, task, recipe, more):
    brief = ["steps=1", "batch=4", "lanes=1", "model.weights=none", *more]
    run("lockstep", "train", recipe, "--out", tmp_path, *work.data(task), *brief)
    run("lockstep", "export", tmp_path)
    assert_opencv_agrees(tmp_path / "model.onnx", work.photos[:2])


def test_deep_grey_and_large_images_agree_too(work, tmp_path):
    random = np.random.default_rng(1)
    photos = [tmp_path / f"{i}.png" for i in range(3)] + [tmp_path / f"{i}.jpg" for i in range(3)]
    for photo in photos[:3]:
        Image.fromarray(random.integers(0, 65536, (50, 40), np.uint16)).save(photo)
    for photo in photos[3:]:
        Image.fromarray(random.integers(0, 256, (600, 800, 3), np.uint8)).save(photo)
    for name in ("classify", "darknet"):
        (tmp_path / name).mkdir()
        assert_agreement(work.trained(name), photos, tmp_path / name)


def test_a_pruned_network_agrees_too(work, tmp_path):
    block = [conv(12), conv(12, 3, groups=12), conv(10, 1, "linear"), ("shortcut", {"from": -4})]
    layers = [conv(10, 3, "mish", stride=2), *block, *block, conv(14, 3, stride=4)]
    (work.root / "blocks.cfg").write_text(cfg_text([*layers, *head([1, 2], 1.1, {})]))
    whole = work.trained("blocks", DARKNET | {"model.cfg": "blocks.cfg"})
    options = ["--ratio", 0.5, "--force", "--calibration-batches", 1, *work.data("detect")]
    run("lockstep", "prune", whole, "--out", tmp_path / "pruned", *options)
    assert_agreement(tmp_path / "pruned", work.photos, tmp_path)
    run("lockstep", "export", whole, "--out", tmp_path / "whole.onnx")
    assert (tmp_path / "model.onnx").stat().st_size < (tmp_path / "whole.onnx").stat().st_size


@pytest.mark.parametrize("name", ["classify", "mgn", "darknet", "ppyolo", *list(MODELS)[-3:]])
def test_safetensors_read_back_as_the_same_model(work, tmp_path, name):
    trained, file = work.trained(name), tmp_path / "model.safetensors"
    run("lockstep", "export", trained, "--out", file)
    options = ["--set", f"model.weights={file}", *work.data(MODELS[name]["task"])]
    run("lockstep", "export", trained / "recipe.yaml", "--out", tmp_path / "again.onnx", *options)
    run("lockstep", "export", trained, "--out", tmp_path / "first.onnx")
    assert (tmp_path / "again.onnx").read_bytes() == (tmp_path / "first.onnx").read_bytes()
    with safe_open(file, "pt") as tensors, h5py.File(trained / "results.h5") as results:
        assert tensors.metadata()["fingerprint"] == results.attrs["fingerprint"]
        theirs = {
            "ppyolo": "backbone.res5.res5a.branch2b.norm._variance",
            "dbnet-vd": "backbone.stages.1.0.shortcut.conv.bn.running_var",
            "dbnet-mobilenet": "backbone.stages.3.2.se.conv2.bias",
        }
        assert name not in theirs or theirs[name] in set(tensors.keys())


def test_torchvision_loads_a_classifier(work, tmp_path):
    trained = work.trained("resnet18", CLASSIFY | {"model.backbone": "resnet18", "steps": 1})
    for ending in ("onnx", "safetensors"):
        run("lockstep", "export", trained, "--out", tmp_path / f"model.{ending}")
    theirs, ours = torchvision.models.resnet18(num_classes=3), load(tmp_path / "model.onnx")
    theirs.load_state_dict(load_file(tmp_path / "model.safetensors"))
    pixels = run_onnx.prepare(run_onnx.read_image(work.photos[0]), ours.before)[0][None]
    with torch.no_grad():
        logits = theirs.eval()(normalised(pixels.transpose(0, 2, 3, 1)).float()).numpy()
    assert ours.session.run(None, {"images": pixels})[0] == pytest.approx(logits, rel=1e-3)
    with safe_open(tmp_path / "model.safetensors", "pt") as tensors:
        assert json.loads(tensors.metadata()["class_names"]) == NAMES


def test_a_triton_folder_keeps_names_as_text(work, tmp_path):
    file, folder = tmp_path / "model.onnx", tmp_path / "models/cells"
    run("lockstep", "export", work.trained("darknet"), "--out", file, "--triton", folder)
    assert (folder / "1/model.onnx").read_bytes() == file.read_bytes()
    assert (folder / "labels.txt").read_text().splitlines() == NAMES
    config = (folder / "config.pbtxt").read_text("ascii")
    pairs = re.findall(r'key: "(\w+)"\s+value { string_value: "((?:[^"\\]|\\.)*)" }', config)
    parameters = {key: text_encoding.CUnescape(value).decode() for key, value in pairs}
    session = load(file).session
    assert parameters == session.get_modelmeta().custom_metadata_map
    assert json.loads(parameters["class_names"]) == NAMES
    assert json.loads(parameters["class_ids"]) == [1, 8, 15]
    ports = [*session.get_inputs(), *session.get_outputs()]
    stated = re.findall(r'name: "(\w+)"\s+data_type: \w+\s+dims: (.*)', config)
    assert stated == [(port.name, str(port.shape[1:])) for port in ports]
