"""DBNet's targets, network, loss, post-processing and metric, by pyclipper, shapely, OpenCV and
PyTorch, and the comparisons of Lockstep's with them. A word is (points, dont_care)."""

import json
from collections import Counter
from itertools import pairwise

import cv2
import h5py
import numpy as np
import pyclipper
import torch
import torch.nn.functional as F
from rectifiers import OurRectifiers
from safetensors.numpy import save_file
from shapely import LinearRing, Polygon
from torch import nn
from torch_models import load_model, normalised, run
from torchvision.models.resnet import BasicBlock

THIN = {"task": "text", "model.width": 4, "model.fpn_channels": 32}

cv2.setNumThreads(0)
torch.set_num_threads(1)


def offset(points, distance):
    clipper = pyclipper.PyclipperOffset()
    clipper.AddPath(points.tolist(), pyclipper.JT_ROUND, pyclipper.ET_CLOSEDPOLYGON)
    return [np.array(piece, np.int32) for piece in clipper.Execute(distance)]


def area(points):
    return Polygon(points).area if len(points) > 2 else 0


def thickness(points):
    return area(points) / LinearRing(points).length


def core(points):
    if area(points) < 1 or np.ptp(points, axis=0).min() < 8:
        return []
    pieces = offset(points, -thickness(points) * (1 - 0.4**2))
    return pieces if len(pieces) == 1 else offset(points, -thickness(points) * (1 - 0.8**2))


def border(points, nearness, near):
    reach = thickness(points) * (1 - 0.4**2)
    grown = offset(points, reach)
    if not grown:
        return
    cv2.fillPoly(near, grown[:1], 1)
    (left, top), (right, bottom) = np.clip(
        [grown[0].min(0), grown[0].max(0) + 1], 0, near.shape[::-1]
    )
    y, x = np.mgrid[top:bottom, left:right]
    ends = [complex(*point) - (x + 1j * y) for point in [*points, points[0]]]
    for a, b in pairwise(ends):
        turn = a.conj() * b
        distance = np.where(
            turn.real > 0, np.minimum(abs(a), abs(b)), abs(turn.imag) / abs(b - a).clip(1e-9)
        )
        part = nearness[top:bottom, left:right]
        np.maximum(part, 1 - distance / reach, out=part)


def targets(words, shape, threshold_first):
    """The marks and the thresholds."""
    text, near = np.zeros((2, *shape), np.uint8)
    cared_for, nearness = np.ones(shape, np.uint8), np.zeros(shape, np.float32)
    for points, dont_care in words:
        clamped = np.clip(points, 0, np.array(shape[::-1]) - 1)
        pieces = [] if dont_care else core(clamped)
        for piece in pieces:
            cv2.fillPoly(text, [piece], 1)
        if not pieces:
            cv2.fillPoly(cared_for, [clamped.astype(np.int32)], 0)
        if threshold_first and not dont_care and area(points) > 0:
            border(points, nearness, near)
        elif not threshold_first and pieces:
            border(clamped, nearness, near)
    return text + 2 * cared_for + 4 * near, 0.3 + 0.4 * nearness


def rectangle(points):
    fitted = cv2.minAreaRect(points)
    return cv2.boxPoints(fitted).astype(float), min(fitted[1])


def mean_in(probability, points):
    last = np.array(probability.shape[::-1]) - 1
    low = np.clip(np.floor(points.min(0)), 0, last).astype(int)
    high = np.clip(np.ceil(points.max(0)), 0, last).astype(int) + 1
    inside = np.zeros((high - low)[::-1], np.uint8)
    cv2.fillPoly(inside, [(points - low).astype(np.int32)], 1)
    return cv2.mean(probability[low[1] : high[1], low[0] : high[0]], inside)[0]


def detect(probability, source_shape, curved=False, min_score=0.7):
    """A list of (points, score)."""
    bitmap = (probability > 0.3).astype(np.uint8)
    found = []
    for contour in cv2.findContours(bitmap, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0][:1000]:
        points, side = rectangle(contour)
        if curved:
            points = cv2.approxPolyDP(contour, 0.002 * cv2.arcLength(contour, True), True)[:, 0]
        if len(points) < 4 or (side < 3 and not curved):
            continue
        score = mean_in(probability, points)
        grown = offset(points, 1.5 * thickness(points))
        if score < min_score or len(grown) != 1 or rectangle(grown[0])[1] < 5:
            continue
        points = grown[0] if curved else rectangle(grown[0])[0]
        points = np.round(points / probability.shape[::-1] * source_shape[::-1])
        found.append((np.clip(points, 0, source_shape[::-1]), score))
    return found


def tally(words, detections):
    """Matches, truths and detections."""

    def valid(outlines):
        shapes = [Polygon(points) for points in outlines if len(points) > 2]
        return [shape for shape in shapes if shape.is_valid and not shape.is_empty]

    truths = valid(points for points, dont_care in words if not dont_care)
    illegible = valid(points for points, dont_care in words if dont_care)
    found = valid(points for points, _ in detections)
    found = [one for one in found if all((one & t).area <= one.area / 2 for t in illegible)]
    left = list(found)
    for truth in truths:
        for i, one in enumerate(left):
            if (truth & one).area / (truth | one).area > 0.5:
                del left[i]
                break
    return [len(found) - len(left), len(truths), len(found)]


def plausible_map(marks, random):
    """What a middling model might give, at another size than the image's."""
    height, width = marks.shape
    size = (round(width * 1.02 / 32) * 32, round(height * 1.02 / 32) * 32)
    text = cv2.resize(((marks & 1) | (~marks >> 1 & 1)).astype(np.float32), size)
    noise = cv2.resize(random.standard_normal((height // 12, width // 12), np.float32), size)
    return np.clip(1.1 * cv2.GaussianBlur(text, (5, 5), 0) + 0.13 * noise, 0, 1)


def distance_between(ours, theirs):
    """Of two polygons' points, whichever they start from."""
    gaps = abs(ours[:, None] - theirs[None]).max(2)
    return max(gaps.min(0).max(), gaps.min(1).max())


def count_agreement(ours, theirs, counts):
    counts["detections"] += len(theirs)
    counts["detections of ours"] += len(ours)
    for points, score in theirs:
        gap, our_score = min(((distance_between(p, points), s) for p, s in ours), default=(99, 0))
        counts["equal"] += int(gap == 0 and abs(score - our_score) < 1e-4)
        counts["within 2 pixels"] += int(gap <= 2)


def compare_geometry(folder, shards, split, images, options=()):
    """`images` maps sample numbers to (shape, words). Gives counts of what agreed and differed."""
    random, counts = np.random.default_rng(0), Counter()
    first = "threshold_first" in options
    wanted = {i: targets(words, shape, first) for i, (shape, words) in images.items()}
    maps = {i: plausible_map(marks, random) for i, (marks, _) in wanted.items()}
    given = folder / "maps.safetensors"
    save_file({str(i): probability for i, probability in maps.items()}, given)
    run("tests/text_probe", shards, split, given, folder / "out.h5", *options)
    with h5py.File(folder / "out.h5") as out:
        for i, (shape, words) in images.items():
            ours = {name: data[...] for name, data in out[str(i)].items()}
            marks, thresholds = wanted[i]
            counts["marked pixels"] += int((marks != 2).sum())
            counts["other marks"] += int((ours["marks"] != marks).sum())
            counts["other thresholds"] += int((abs(ours["thresholds"] - thresholds) > 1e-5).sum())
            outlines = np.split(ours["points"].reshape(-1, 2), np.cumsum(ours["lengths"]))[:-1]
            found = list(zip(outlines, ours["scores"], strict=True))
            count_agreement(found, detect(maps[i], shape, "curved" in options), counts)
            counts["other tallies"] += int(list(ours["tally"]) != tally(words, found))
            counts.update(dict(zip(("matches", "truths"), ours["tally"].tolist(), strict=False)))
    return counts


def branch(channels):
    inner, module = channels // 4, nn.Sequential()
    module.conv1 = nn.Conv2d(channels, inner, 3, padding=1, bias=False)
    module.conv_bn1, module.relu1 = nn.BatchNorm2d(inner), nn.ReLU()
    module.conv2 = nn.ConvTranspose2d(inner, inner, 2, 2)
    module.conv_bn2, module.relu2 = nn.BatchNorm2d(inner), nn.ReLU()
    module.conv3 = nn.ConvTranspose2d(inner, 1, 2, 2)
    return module


class DbNet(nn.Module):
    """On a thin ResNet-18 of torchvision's blocks. Gives the logits of P and T."""

    def __init__(self):
        super().__init__()
        width, channels = THIN["model.width"], THIN["model.fpn_channels"]
        self.backbone = nn.Sequential()
        self.backbone.conv1 = nn.Conv2d(3, width, 7, 2, 3, bias=False)
        self.backbone.bn1, self.backbone.relu = nn.BatchNorm2d(width), nn.ReLU()
        self.backbone.pool = nn.MaxPool2d(3, 2, 1)
        self.backbone.layer1 = nn.Sequential(BasicBlock(width, width), BasicBlock(width, width))
        for stage in (2, 3, 4):
            wide = width << stage - 1
            short = nn.Sequential(
                nn.Conv2d(wide // 2, wide, 1, 2, bias=False), nn.BatchNorm2d(wide)
            )
            blocks = BasicBlock(wide // 2, wide, 2, short), BasicBlock(wide, wide)
            self.backbone.add_module(f"layer{stage}", nn.Sequential(*blocks))
        self.neck = nn.ModuleDict()
        for level in range(2, 6):
            self.neck[f"in{level}_conv"] = nn.Conv2d(width << level - 2, channels, 1, bias=False)
            self.neck[f"p{level}_conv"] = nn.Conv2d(channels, channels // 4, 3, 1, 1, bias=False)
        self.head = nn.ModuleDict({"binarize": branch(channels), "thresh": branch(channels)})

    def forward(self, x):
        stages = []
        for module in self.backbone:
            stages.append(x := module(x))
        levels, above = [], 0
        for level in (5, 4, 3, 2):
            lateral = self.neck[f"in{level}_conv"](stages[level + 2]) + above
            above = F.interpolate(lateral, scale_factor=2)
            levels.append(F.interpolate(self.neck[f"p{level}_conv"](lateral), stages[4].shape[2:]))
        fused = torch.cat(levels, 1)
        return self.head["binarize"](fused)[:, 0], self.head["thresh"](fused)[:, 0]


def loss(logits, marks, thresholds, kind):
    text, cared_for, near = ((marks >> bit & 1).double() for bit in range(3))
    p, t = (logit.sigmoid() for logit in logits)

    def dice(x):
        return 1 - 2 * (x * text * cared_for).sum() / (((x + text) * cared_for).sum() + 1e-6)

    first = dice(p)
    if kind == "mined":
        costs = F.binary_cross_entropy_with_logits(logits[0], text, reduction="none")
        positive, negative = costs[marks & 3 == 3], costs[marks & 3 == 2]
        hardest = negative.topk(min(len(negative), 3 * len(positive))).values
        first = (positive.sum() + hardest.sum()) / (len(positive) + len(hardest) + 1e-6)
    l1 = (near * (t - thresholds).abs()).sum() / (near.sum() + 1e-6)
    return 5 * first + 10 * l1 + dice(torch.sigmoid(50 * (p - t)))


def step_errors(model, step, kind):
    batch = {name: data[...] for name, data in step["batch"].items()}
    marks, thresholds = (torch.from_numpy(batch[k][..., 0]) for k in ("marks", "thresholds"))
    assert (marks & 3 == 3).any()
    model.zero_grad()
    with OurRectifiers(step):
        logits = model(normalised(batch["pixels"]))
    theirs = loss(logits, marks, thresholds, kind)
    theirs.backward()
    named = dict(model.named_parameters())
    errors = [abs(step["loss"][()] / theirs.item() - 1)]
    # A bias before a batch norm has no gradient.
    for name in (name for name in named if not name.endswith("conv2.bias")):
        wanted = named[name].grad.numpy()
        errors.append(np.linalg.norm(step["gradient"][name][...] - wanted) / np.linalg.norm(wanted))
    return errors


def compare_steps(folder, shards, kind, size):
    """Three batches of augmented crops, against PyTorch in fp64. Gives the largest relative error
    of the loss, and that of any tensor's gradient."""
    recipe = THIN | {"batch": 4, "image.size": size, "loss.probability.kind": kind}
    recipe |= {"augment.crop": "window", "augment.on_text": 1}
    run("tests/step_probe", json.dumps(recipe), shards, 0, 3, folder / "steps.h5")
    with h5py.File(folder / "steps.h5") as file:
        model = load_model(DbNet(), file["0/state/model"]).double()
        errors = np.array([step_errors(model, file[step], kind) for step in "123"])
    return errors[:, 0].max(), errors[:, 1:].max()
