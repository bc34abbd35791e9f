"""Darknet networks against OpenCV's reader, and their loss against PyTorch and torchvision."""

import json
import re
import struct

import cv2
import h5py
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from opencv_darknet import errors_against_opencv
from PIL import Image
from sklearn.cluster import KMeans
from torch_models import run
from torchvision import ops

CLASSES = 3
ANCHORS = [(6, 8), (14, 10), (12, 20), (26, 22), (40, 30)]
# Fully lit in one channel, so that the box of an object can be told from its pixels.
COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]


def conv(filters, size=1, activation="leaky", **more):
    keys = {"filters": filters, "size": size, "pad": 1, "batch_normalize": 1}
    return "convolutional", keys | {"activation": activation} | more


def head(mask, scale, keys):
    anchors = ",".join(str(side) for pair in ANCHORS for side in pair)
    return [
        conv(len(mask) * (5 + CLASSES), 1, "linear", batch_normalize=0),
        (
            "yolo",
            {"mask": ",".join(map(str, mask)), "anchors": anchors, "num": len(ANCHORS)}
            | {"classes": CLASSES, "scale_x_y": scale}
            | keys,
        ),
    ]


def network(halved="-1,1", **yolo):
    """Every kind of layer. The heads share an anchor, and one anchor serves neither."""
    return [
        conv(8, 3, "mish", stride=2),
        conv(16, 3, "swish", stride=2, groups=2),
        conv(16, 5, "relu", groups=16),
        ("shortcut", {"from": -2, "activation": "leaky"}),
        ("route", {"layers": halved, "groups": 2, "group_id": 1}),
        ("maxpool", {"size": 2, "stride": 2}),
        conv(12, 3, "logistic"),
        ("maxpool", {"size": 2, "stride": 1}),
        ("route", {"layers": "-2"}),
        ("maxpool", {"size": 5, "stride": 1}),
        ("route", {"layers": "-1,-3,-4"}),
        conv(10),
        *head([2, 3, 4], 1.05, yolo),
        ("route", {"layers": "11"}),
        ("upsample", {"stride": 2}),
        ("route", {"layers": "-1,3"}),
        *head([1, 2], 1.2, yolo),
    ]


def cfg_text(layers):
    sections = [("net", {"width": 64, "height": 48, "channels": 3}), *layers]
    return "".join(
        f"[{name}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())
        for name, keys in sections
    )


def numbers(text):
    return [int(item) for item in str(text).split(",")]


def forward(layers, image, variable, training, kink=0):
    """Each head's keys and raw output. `variable(name, shape)` gives the tensors in file order.
    The rectifiers bend at `kink`."""
    outputs, heads, x = [], [], image
    activations = {"mish": F.mish, "swish": F.silu, "logistic": torch.sigmoid}
    activations |= {"leaky": lambda x: x.where(x > kink, 0.1 * x), "linear": lambda x: x}
    activations |= {"relu": lambda x: x.where(x > kink, 0)}
    for index, (kind, keys) in enumerate(layers):
        if kind == "convolutional":
            filters, size, groups = keys["filters"], keys["size"], keys.get("groups", 1)
            names = ["bias", "weight", "running_mean", "running_var"]
            names = (
                [f"BatchNorm2d.{n}" for n in names] if keys["batch_normalize"] else ["Conv2d.bias"]
            )
            shift, *norm = [variable(f"module_list.{index}.{n}", [filters]) for n in names]
            shape = [filters, x.shape[1] // groups, size, size]
            weight = variable(f"module_list.{index}.Conv2d.weight", shape)
            x = F.conv2d(
                x, weight, None if norm else shift, keys.get("stride", 1), size // 2, 1, groups
            )
            if norm:
                x = F.batch_norm(x, norm[1].detach(), norm[2].detach(), norm[0], shift, training)
        elif kind == "shortcut":
            x = x + outputs[keys["from"]]
        elif kind == "route":
            parts = [outputs[i].chunk(keys.get("groups", 1), 1) for i in numbers(keys["layers"])]
            x = torch.cat([part[keys.get("group_id", 0)] for part in parts], 1)
        elif kind == "maxpool":
            padding = [(keys["size"] - 1) // 2, keys["size"] // 2] * 2
            x = F.max_pool2d(F.pad(x, padding, value=-torch.inf), keys["size"], keys["stride"])
        elif kind == "upsample":
            x = F.interpolate(x, scale_factor=keys["stride"])
        else:
            heads.append((keys, x))
        x = activations[keys.get("activation", "linear")](x)
        outputs.append(x)
    return heads


def write_model(folder, layers):
    """The cfg, and the same random weights as .weights and as .pt."""
    tensors = {}
    torch.manual_seed(0)

    def variable(name, shape):
        positive = name.endswith(("running_var", "BatchNorm2d.weight"))
        deviation = 1.5 / np.sqrt(np.prod(shape[1:])) if len(shape) > 1 else 0.3
        tensors[name] = torch.rand(shape) + 0.5 if positive else deviation * torch.randn(shape)
        return tensors[name]

    forward(layers, torch.zeros(1, 3, 48, 64), variable, False)
    (folder / "net.cfg").write_text(cfg_text(layers))
    body = b"".join(tensor.numpy().tobytes() for tensor in tensors.values())
    (folder / "net.weights").write_bytes(struct.pack("<3iQ", 0, 2, 5, 64) + body)
    extras = {"module_list.0.total_ops": torch.zeros(1)}
    extras["module_list.0.BatchNorm2d.num_batches_tracked"] = torch.tensor(9)
    checkpoint = {"epoch": 3, "best_fitness": np.array([0.5]), "training_results": "text"}
    torch.save(checkpoint | {"model": tensors | extras, "optimizer": None}, folder / "net.pt")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    # OpenCV cannot take groups of several layers.
    return write_model(tmp_path_factory.mktemp("model"), network(halved="-1"))


def test_outputs_equal_opencvs(model):
    assert max(errors_against_opencv(model / "net.weights", 48, 64)) < 3e-4


@pytest.mark.parametrize("method", ["slim", "layer"])
def test_opencv_reads_a_pruned_export(shards, tmp_path, method):
    block = [conv(12), conv(12, 3, groups=12), conv(10, 1, "linear"), ("shortcut", {"from": -4})]
    layers = [conv(10, 3, "mish", stride=2), *block, *block, ("route", {"layers": "-1,0"})]
    write_model(tmp_path, [*layers, conv(14, 3, stride=2), *head([1, 2], 1.1, {})])
    before, after = tmp_path / "net.weights", tmp_path / "pruned.weights"
    options = ["--data", shards, "--set", f"model.weights={before}", "--out", tmp_path / "run"]
    options += ["--method", method, "--ratio", 0.5, "--calibration-batches", 0, "--force"]
    run("lockstep", "prune", tmp_path / "net.cfg", *options)
    run("lockstep", "export", tmp_path / "run", "--out", after)
    assert after.stat().st_size < 0.9 * before.stat().st_size
    assert max(errors_against_opencv(after, 48, 64)) < 3e-4


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    """Dark images with a rectangle of each class; a third have none."""
    folder, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for split, count in [("train", 12), ("val", 2)]:
        for kind in ["images", "labels"]:
            (folder / "source" / kind / split).mkdir(parents=True)
        for number in range(count):
            pixels, rows = random.integers(0, 60, (90, 150, 3), dtype=np.uint8), []
            for label in range(CLASSES if number % 3 < 2 else 0):
                left, top = 50 * label + random.integers(0, 10), random.integers(0, 35)
                width, height = random.integers(20, 40), random.integers(20, 55)
                pixels[top : top + height, left : left + width] += np.uint8(COLOURS[label]) // 4 * 3
                box = np.array([left + width / 2, top + height / 2, width, height]) / [
                    150,
                    90,
                    150,
                    90,
                ]
                rows.append(" ".join(map(str, [label, *box])))
                if label == 0:
                    # These two share its slots: one of its class, and one of another.
                    rows.append(" ".join(map(str, [0, *box * [1, 1, 0.9, 0.9]])))
                    rows.append(" ".join(map(str, [2, *box])))
                    pixels[top : top + height, left : left + width, 2] += 189
            Image.fromarray(pixels).save(folder / f"source/images/{split}/{number}.png")
            (folder / f"source/labels/{split}/{number}.txt").write_text("\n".join(rows))
    (folder / "source/data.yaml").write_text(
        "names: [r, g, b]\ntrain: images/train\nval: images/val"
    )
    run("lockstep", "pack", folder / "source", "--out", folder / "shards")
    return folder / "shards"


def test_a_pt_file_scores_as_its_weights_file(model, shards, tmp_path):
    found = []
    for name in ["net.weights", "net.pt"]:
        options = ["--data", shards, "--set", f"model.weights={model / name}"]
        run("lockstep", "eval", model / "net.cfg", *options, "--out", tmp_path / name / "eval.h5")
        (detections,) = (tmp_path / name).glob("*detections.json")
        found.append(json.loads(detections.read_text()))
    assert len(found[0]) == 200
    assert found[0] == found[1]


def trace(path, shards, layers, rate, steps, settings):
    listed = [" ".join([name, *(f"{k}={v}" for k, v in keys.items())]) for name, keys in layers]
    recipe = {"task": "detect", "batch": 6, "image.size": [48, 64]} | settings
    recipe["model"] = {"backbone": "darknet", "layers": listed}
    run("tests/step_probe", json.dumps(recipe), shards, rate, steps, path)
    return h5py.File(path)


def corners(boxes):
    return ops.box_convert(boxes, "cxcywh", "xyxy")


def box_loss(keys, raw, truth, place, grid, anchor):
    """Of one slot for one truth."""
    kind, weight, scale = keys["iou_loss"], keys["iou_normalizer"], keys["scale_x_y"]
    if kind == "mse":
        # Darknet's step itself, as the slope of a plane.
        now = torch.cat([scale * raw[:2].sigmoid() - (scale - 1) / 2, raw[2:]]).detach()
        target = torch.cat([truth[:2] * grid - place, (truth[2:] / anchor).log()])
        return weight * (2 - truth[2] * truth[3]) * ((now - target) * raw).sum()
    raw = raw.clone()
    bound = keys.get("max_delta", torch.inf)
    raw.register_hook(lambda slope: slope.clamp(-bound, bound))
    centre = (place + scale * raw[:2].sigmoid() - (scale - 1) / 2) / grid
    pair = corners(torch.cat([centre, anchor * raw[2:].exp()]))[None], corners(truth)[None]
    losses = {
        "iou": lambda a, b, eps: 1 - ops.box_iou(a, b),
        "giou": ops.generalized_box_iou_loss,
        "diou": ops.distance_box_iou_loss,
        "ciou": ops.complete_box_iou_loss,
    }
    return 50 * weight * losses[kind](*pair, eps=1e-15).sum()


def image_loss(keys, logits, boxes, labels, smoothing, seen):
    """Of one head for one image. Counts the special cases in `seen`."""
    mask, scale = numbers(keys["mask"]), keys["scale_x_y"]
    raw = logits.unflatten(0, (len(mask), -1)).permute(2, 3, 0, 1)
    grid = torch.tensor([raw.shape[1], raw.shape[0]])
    anchors = torch.tensor(ANCHORS).double() / torch.tensor([64, 48])
    slots = {}
    for box, label in zip(boxes, labels, strict=True):
        fits = ops.box_iou(F.pad(box[None, 2:], (2, 0)), F.pad(anchors, (2, 0)))[0]
        column, row = (box[:2].float() * grid).long().tolist()
        for place, anchor in enumerate(mask):
            if anchor == fits.argmax() or fits[anchor] > keys.get("iou_thresh", 1):
                slots.setdefault((row, column, place), []).append((box, int(label)))

    places = torch.stack(torch.meshgrid(*map(torch.arange, grid), indexing="xy"), -1)[:, :, None]
    centres = (places + scale * raw[..., :2].sigmoid() - (scale - 1) / 2) / grid
    predicted = torch.cat([centres, anchors[mask] * raw[..., 2:4].exp()], -1).flatten(0, 2)
    near = (ops.box_iou(corners(predicted), corners(boxes)) > keys["ignore_thresh"]).any(1)
    near, confident = near.view(raw.shape[:3]), (raw[..., 5:].sigmoid() > 0.25).any(-1)
    weights, objects = (~(near & confident)).double(), torch.zeros_like(raw[..., 4])
    loss = 0
    for slot, truths in slots.items():
        weights[slot] = objects[slot] = 1
        present = sorted({label for _, label in truths})
        targets = torch.full_like(raw[slot][5:], smoothing / 2)
        targets[present] = 1 - smoothing / 2
        loss += F.binary_cross_entropy_with_logits(raw[slot][5:], targets, reduction="sum")
        for box, _ in truths:
            place, anchor = torch.tensor([slot[1], slot[0]]), anchors[mask[slot[2]]]
            own = box_loss(keys, raw[slot][:4], box, place, grid, anchor)
            loss += own / (len(present) if "iou_thresh" in keys else 1)
    seen["spared"] += int((weights == 0).sum())
    seen["shared"] += sum(len(truths) > 1 for truths in slots.values())
    entropy = F.binary_cross_entropy_with_logits(raw[..., 4], objects, weights, reduction="sum")
    return loss + keys.get("obj_normalizer", 1) * entropy


@pytest.mark.parametrize(
    "keys",
    [
        {"iou_loss": "ciou", "iou_thresh": 0.213, "obj_normalizer": 0.5},
        {"iou_loss": "ciou", "max_delta": 0.5},
        {"iou_loss": "diou"},
        {"iou_loss": "giou"},
        {"iou_loss": "iou"},
        {"iou_loss": "mse", "iou_normalizer": 0.75},
    ],
    ids=lambda keys: "-".join(map(str, keys.values())),
)
def test_loss_and_gradients(keys, shards, tmp_path):
    layers = network(**{"iou_normalizer": 0.07, "ignore_thresh": 0.4} | keys)
    settings = {"augment": {"mosaic": 0.6, "jitter": 0.3}, "loss.smoothing": 0.1}
    # After some steps, so that the heads have left their anchors.
    with trace(tmp_path / "trace.h5", shards, layers, 0.004, 6, settings) as out:
        state = {k: torch.from_numpy(v[...]).double() for k, v in out["5/state/model"].items()}
        batch = {k: torch.from_numpy(v[...]) for k, v in out["6/batch"].items()}
        gradients = {k: torch.from_numpy(v[...]) for k, v in out["6/gradient"].items()}
        our_loss = out["6/loss"][()]
    images = batch["pixels"].permute(0, 3, 1, 2).double() / 255
    for tensor in state.values():
        tensor.requires_grad_()

    def their_step(kink):
        loss, seen = 0, {"spared": 0, "shared": 0}
        for head_keys, logits in forward(layers, images, lambda name, _: state[name], True, kink):
            for own, boxes, labels in zip(logits, batch["boxes"], batch["labels"], strict=True):
                real = labels >= 0
                loss += image_loss(head_keys, own, boxes[real].double(), labels[real], 0.1, seen)
        assert min(seen.values()) > 0
        slopes = torch.autograd.grad(loss, [state[name] for name in gradients])
        return loss.item() / len(images), [slope / len(images) for slope in slopes]

    def worst_error(theirs):
        pairs = zip(gradients.values(), theirs, strict=True)
        return max(float((ours - other).norm() / other.norm()) for ours, other in pairs)

    if keys["iou_loss"] != "mse":
        assert our_loss == pytest.approx(their_step(0)[0], rel=1e-5)
    # An activation within fp32's rounding of 0 may take the slope of either side.
    worst = min(worst_error(their_step(kink)[1]) for kink in (-5e-7, 0, 5e-7))
    print(f"worst gradient against fp64: {worst:.1e}")
    assert worst < 1e-4


@pytest.mark.parametrize("letterbox", [False, True])
def test_boxes_follow_their_pixels(letterbox, shards, tmp_path):
    augment = {"mosaic": 0.5, "jitter": 0.3, "zoom": 1.5, "hue": 0.02, "exposure": 1.1}
    settings = {"augment": augment, "image.letterbox": letterbox, "image.size": [96, 128]}
    with trace(tmp_path / "trace.h5", shards, network(), 0, 8, settings) as out:
        batches = [out[f"{step}/batch"] for step in range(1, 9)]
        samples = [np.concatenate([b[k] for b in batches]) for k in ["pixels", "boxes", "labels"]]
    assert (samples[2] >= 0).sum(1).max() > CLASSES + 2, "no mosaic"
    for pixels, boxes, labels in zip(*samples, strict=True):
        edges = corners(torch.from_numpy(boxes)).numpy() * [128, 96, 128, 96]
        for label in range(CLASSES):
            lit = pixels[..., label].astype(int) - pixels.min(-1) > 80
            inner, outer = np.zeros((2, 96, 128), bool)
            y, x = np.indices(lit.shape) + 0.5
            for left, top, right, bottom in edges[labels == label]:
                depth = np.minimum.reduce([x - left, right - x, y - top, bottom - y])
                inner |= depth > 1.5
                outer |= depth > -1.5
            assert lit[inner].all()
            # What is under a pixel wide has no box.
            assert not cv2.erode((lit & ~outer).astype(np.uint8), np.ones((3, 3))).any()


def test_mixup_is_the_mean_of_two_images_with_the_boxes_of_both(shards, tmp_path):
    def samples(name, mixup):
        settings = {"augment": {"flip": 0, "mixup": mixup}}
        with trace(tmp_path / name, shards, network(), 0, 2, settings) as out:
            batches = [out[f"{step}/batch"] for step in (1, 2)]
            pixels, boxes = (np.concatenate([b[k] for b in batches]) for k in ["pixels", "boxes"])
        return [
            (p.astype(int), b[b[:, 2] > 0].tolist()) for p, b in zip(pixels, boxes, strict=True)
        ]

    # Two steps show all 12 images.
    plain = samples("plain.h5", 0)
    for (own, own_boxes), (mixed, boxes) in zip(plain, samples("mixed.h5", 1), strict=True):
        (partner,) = (b for other, b in plain if np.abs((own + other) / 2 - mixed).max() <= 0.5)
        assert boxes == own_boxes + partner


def test_anchors_fit_as_well_as_scikit_learns(tmp_path):
    random = np.random.default_rng(0)
    sizes = np.exp(random.normal(-2, 0.6, (600, 1)) + random.normal(0, 0.25, (600, 2))).clip(0, 1)
    for number, own in enumerate(np.split(sizes, 12)):
        split = "train" if number > 0 else "val"
        for kind in ["images", "labels"]:
            (tmp_path / "data" / kind / split).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (80, 50), (number, 0, 0)).save(
            tmp_path / f"data/images/{split}/{number}.png"
        )
        rows = "".join(f"0 0.5 0.5 {width} {height}\n" for width, height in own)
        (tmp_path / f"data/labels/{split}/{number}.txt").write_text(rows)
    recipe = {"task": "detect", "batch": 2, "steps": 1, "image.size": [96, 128]}
    (tmp_path / "r.yaml").write_text(json.dumps(recipe | {"model.backbone": "yolo-fastest"}))
    options = ["--data", tmp_path / "data", "--cache-dir", tmp_path / "cache", "--threads", 1]
    run("lockstep", "train", tmp_path / "r.yaml", *options, "--out", tmp_path / "run")
    stored = re.search(r"anchors: (.*)", (tmp_path / "run/recipe.yaml").read_text())[1]
    boxes = sizes[50:] * [128, 96]
    boxes = boxes[boxes.min(1) >= 1]

    def mean_best_iou(anchors):
        pair = (F.pad(torch.from_numpy(sides), (2, 0)) for sides in (boxes, anchors))
        return ops.box_iou(*pair).max(1).values.mean().item()

    ours = mean_best_iou(np.reshape(json.loads(stored), (6, 2)))
    assert f"mean best IoU is {ours:.3f}" in (tmp_path / "run/log.txt").read_text()
    assert ours > mean_best_iou(KMeans(6, n_init=10, random_state=0).fit(boxes).cluster_centers_)
