"""PP-YOLO and its loss in plain PyTorch, with dense targets as PaddleDetection's loader makes them.

The yardstick of ppyolo_peer.py, and the independent computation of tests/peers/test_ppyolo.py.
"""

import math
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
import torchvision.ops
from torch import Tensor

Truth = tuple[float, float, float, float, int, float]

ANCHORS = [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326]
OVERLAP_LOSSES = {
    "giou": torchvision.ops.generalized_box_iou_loss,
    "diou": torchvision.ops.distance_box_iou_loss,
    "ciou": torchvision.ops.complete_box_iou_loss,
}


@dataclass
class Design:
    """The defaults are those of PP-YOLO on COCO."""

    classes: int = 80
    depth: int = 50
    width: int = 64
    deformable: bool = True
    channels: tuple[int, ...] = (512, 256, 128)
    route: int = 256
    pairs: int = 2
    spp: bool = True
    coordinates: str = "paddle"
    keep: float = 0.9
    anchors: list[int] = field(default_factory=lambda: list(ANCHORS))
    grid_scale: float = 1.05
    iou_aware: bool = True
    ignore_iou: float = 0.7
    anchor_iou: float = 1
    smoothing: bool = False
    iou_weight: float = 2.5
    iou_kind: str = "iou"
    iou_squared: bool = True
    plain_centres: bool = False
    one_sided: bool = False

    def mask(self, level: int) -> range:
        first = 3 * (len(self.channels) - 1 - level)
        return range(first, first + 3)

    def anchor(self, index: int) -> tuple[int, int]:
        return self.anchors[2 * index], self.anchors[2 * index + 1]


class Network:
    """Takes its tensors by name from `tensors`, and makes those that are not there."""

    def __init__(self, design: Design, tensors: dict[str, Tensor], training: bool = True) -> None:
        self.design, self.tensors, self.training = design, tensors, training

    def tensor(self, name: str, like: Tensor, *shape: int, value: float | None = None) -> Tensor:
        if name not in self.tensors:
            made = torch.empty(shape, device=like.device)
            if value is None:
                made.normal_(0, math.sqrt(2 / math.prod(shape[1:])))
            else:
                made.fill_(value)
            if made.ndim == 4:
                made = made.contiguous(memory_format=torch.channels_last)
            self.tensors[name] = made.requires_grad_("running" not in name)
        return self.tensors[name]

    def biased(
        self, name: str, x: Tensor, channels: int, k: int, stride: int, zero: bool
    ) -> Tensor:
        shape = (channels, x.shape[1], k, k)
        weight = self.tensor(f"{name}.weight", x, *shape, value=0 if zero else None)
        bias = self.tensor(f"{name}.bias", x, channels, value=0)
        return F.conv2d(x, weight, bias, stride, k // 2)

    def layer(
        self, name: str, x: Tensor, channels: int, k: int = 1, stride: int = 1, dcn: bool = False
    ) -> Tensor:
        weight = self.tensor(f"{name}.conv.weight", x, channels, x.shape[1], k, k)
        if dcn:
            moves = self.biased(f"{name}.conv_offset", x, 27, k, stride, zero=True)
            y = torchvision.ops.deform_conv2d(
                x, moves[:, :18], weight, stride=stride, padding=1, mask=moves[:, 18:].sigmoid()
            )
        else:
            y = F.conv2d(x, weight, None, stride, k // 2)
        norm = name + (".norm." if name.startswith("backbone") else ".batch_norm.")
        starts = {"running_mean": 0, "running_var": 1, "weight": 1, "bias": 0}
        mean, variance, scale, shift = (
            self.tensor(norm + leaf, x, channels, value=value) for leaf, value in starts.items()
        )
        return F.batch_norm(y, mean, variance, scale, shift, self.training)

    def block(self, name: str, x: Tensor, stage: int, first: bool) -> Tensor:
        width, stride = self.design.width << stage, 2 if first and stage > 0 else 1
        dcn = self.design.deformable and stage == 3
        if self.design.depth == 50:
            y = self.layer(f"{name}.branch2a", x, width).relu()
            y = self.layer(f"{name}.branch2b", y, width, 3, stride, dcn).relu()
            y = self.layer(f"{name}.branch2c", y, 4 * width)
        else:
            y = self.layer(f"{name}.branch2a", x, width, 3, stride).relu()
            y = self.layer(f"{name}.branch2b", y, width, 3, 1, dcn)
        if stride == 2:
            x = self.layer(f"{name}.short.conv", F.avg_pool2d(x, 2, ceil_mode=True), y.shape[1])
        elif first:
            x = self.layer(f"{name}.short", x, y.shape[1])
        return (x + y).relu()

    def backbone(self, x: Tensor) -> list[Tensor]:
        width = self.design.width
        for i, channels in enumerate((width // 2, width // 2, width), 1):
            x = self.layer(f"backbone.conv1.conv1_{i}", x, channels, 3, 2 if i == 1 else 1).relu()
        x, maps = F.max_pool2d(x, 3, 2, 1), []
        for stage, blocks in enumerate((3, 4, 6, 3) if self.design.depth == 50 else (2, 2, 2, 2)):
            for letter in "abcdef"[:blocks]:
                name = f"backbone.res{stage + 2}.res{stage + 2}{letter}"
                x = self.block(name, x, stage, letter == "a")
            maps.append(x)
        return maps[::-1]

    def leaky(self, name: str, x: Tensor, channels: int, k: int = 1) -> Tensor:
        return F.leaky_relu(self.layer(name, x, channels, k), 0.1)

    def coord_conv(self, name: str, x: Tensor, channels: int, k: int = 1) -> Tensor:
        if self.design.coordinates == "none":
            return self.leaky(name, x, channels, k)
        end = 1 if self.design.coordinates == "symmetric" else -0.5
        rows, columns = (
            torch.linspace(-1, end, side, dtype=x.dtype, device=x.device) for side in x.shape[2:]
        )
        planes = torch.stack(torch.meshgrid(columns, rows, indexing="xy"))
        x = torch.cat([x, planes.expand(len(x), -1, -1, -1)], 1)
        x = x.contiguous(memory_format=torch.channels_last)
        return self.leaky(f"{name}.conv", x, channels, k)

    def drop(self, x: Tensor) -> Tensor:
        if self.design.keep == 1 or not self.training:
            return x
        rate = (1 - self.design.keep) / 9 * math.prod(side / (side - 2) for side in x.shape[2:])
        seeds = torch.rand_like(x, dtype=torch.float32) < rate
        kept = 1 - F.max_pool2d(seeds.to(x.dtype), 3, 1, 1)
        return x * kept * (kept.numel() / kept.sum(dtype=torch.float32))

    def spp(self, body: str, x: Tensor, level: int) -> Tensor:
        if level > 0 or not self.design.spp:
            return x
        pools = [F.max_pool2d(x, size, 1, size // 2) for size in (5, 9, 13)]
        return self.leaky(f"{body}.spp.conv", torch.cat([x, *pools], 1), x.shape[1])

    def level(self, i: int, x: Tensor) -> tuple[Tensor, Tensor]:
        body, c = f"neck.yolo_block.{i}.conv_module", self.design.channels[i]
        if self.design.pairs == 0:
            x = self.drop(self.spp(body, x, i))
        else:
            x = self.leaky(f"{body}.conv1", self.coord_conv(f"{body}.conv0", x, c), 2 * c, 3)
            x = self.coord_conv(f"{body}.conv2", self.drop(x) if i > 0 else x, c)
            x = self.leaky(f"{body}.conv3", self.spp(body, x, i), 2 * c, 3)
            x = x if i > 0 else self.drop(x)
        route = self.coord_conv(f"{body}.route", x, c)
        return route, self.coord_conv(f"neck.yolo_block.{i}.tip", route, 2 * c, 3)

    def __call__(self, images: Tensor) -> list[Tensor]:
        design, maps, heads = self.design, self.backbone(images), []
        outputs, x = 3 * (design.classes + 5 + design.iou_aware), maps[0]
        for i in range(len(design.channels)):
            route, tip = self.level(i, x)
            heads.append(self.biased(f"yolo_head.yolo_output.{i}", tip, outputs, 1, 1, zero=False))
            if i + 1 < len(design.channels):
                route = self.leaky(f"neck.yolo_transition.{i}", route, design.route >> i)
                x = torch.cat([F.interpolate(route, scale_factor=2), maps[i + 1]], 1)
        return heads


def dense_targets(
    design: Design, truths: list[list[Truth]], height: int, width: int
) -> list[Tensor]:
    """`truths` has a list of (x, y, w, h, label, weight) for each image. Each level's target is
    [N, 3, rows, columns, 6 + classes]: tx, ty, tw, th, the scale, the weight and the classes."""
    targets = [
        torch.zeros(len(truths), 3, height // stride, width // stride, 6 + design.classes).double()
        for stride in (32, 16, 8)[: len(design.channels)]
    ]
    anchors = [design.anchor(i) for i in range(len(design.anchors) // 2)]
    for n, boxes in enumerate(truths):
        for x, y, w, h, label, weight in boxes:
            shared = [min(w * width, aw) * min(h * height, ah) for aw, ah in anchors]
            both = [w * width * h * height + aw * ah for aw, ah in anchors]
            fits = [part / (total - part) for part, total in zip(shared, both, strict=True)]
            for level, target in enumerate(targets):
                across, down = x * target.shape[3], y * target.shape[2]
                for place, a in enumerate(design.mask(level)):
                    slot = target[n, place, int(down), int(across)]
                    if a == fits.index(max(fits)) or (fits[a] > design.anchor_iou and slot[5] == 0):
                        tw = math.log(w * width / anchors[a][0])
                        th = math.log(h * height / anchors[a][1])
                        values = [across % 1, down % 1, tw, th, 2 - w * h, weight]
                        slot[:6] = torch.tensor(values, dtype=slot.dtype)
                        slot[6 + label] = 1
    return targets


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], -1)


def overlap(kind: str, a: Tensor, b: Tensor) -> Tensor:
    if kind != "iou":
        return 1 - OVERLAP_LOSSES[kind](a, b, eps=1e-12)
    low, high = torch.maximum(a[..., :2], b[..., :2]), torch.minimum(a[..., 2:], b[..., 2:])
    shared = (high - low).clamp_min(0).prod(-1)
    areas = (a[..., 2:] - a[..., :2]).prod(-1) + (b[..., 2:] - b[..., :2]).prod(-1)
    return shared / (areas - shared + 1e-12)


def entropy(logits: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits, targets, reduction="none")


def level_loss(design: Design, level: int, head: Tensor, target: Tensor, boxes: Tensor) -> Tensor:
    """Summed over the batch. `boxes` is [N, most, 4]: centres and sizes, padded with zeros."""
    batch, _, rows, columns = head.shape
    leading, s = 3 * design.iou_aware, design.grid_scale
    logits = head[:, leading:].reshape(batch, 3, -1, rows, columns).permute(0, 1, 3, 4, 2)
    grid = head.new_tensor([columns, rows])
    sides = (torch.arange(side, device=head.device) for side in (columns, rows))
    cells = torch.stack(torch.meshgrid(*sides, indexing="xy"), -1)
    anchors = head.new_tensor([design.anchor(a) for a in design.mask(level)])[:, None, None]

    def decoded(offsets: Tensor, logs: Tensor) -> Tensor:
        return corners((cells + offsets) / grid, anchors * logs.exp() / (grid * (32 >> level)))

    plain = logits[..., :2].sigmoid()
    offsets = s * plain - (s - 1) / 2
    predicted = decoded(offsets, logits[..., 2:4])
    truth = decoded(target[..., :2], target[..., 2:4])
    weight, scale = target[..., 5], target[..., 4] * target[..., 5]

    xy = entropy(logits[..., :2], target[..., :2]) if s == 1 else (offsets - target[..., :2]).abs()
    total = (scale * (xy + (logits[..., 2:4] - target[..., 2:4]).abs()).sum(-1)).sum()
    judged = decoded(plain, logits[..., 2:4]) if design.plain_centres else predicted
    fit = overlap(design.iou_kind, judged, truth)
    total = total + design.iou_weight * (scale * (1 - fit ** (1 + design.iou_squared))).sum()
    if design.iou_aware:
        aim, guess = overlap("iou", predicted, truth).detach(), head[:, :leading]
        aware = -aim * F.logsigmoid(guess) if design.one_sided else entropy(guess, aim)
        total = total + (weight * aware).sum()

    truths = corners(boxes[..., :2], boxes[..., 2:])[:, None, None, None]
    background = overlap("iou", predicted.detach()[..., None, :], truths).amax(-1)
    positive = weight > 0
    counts = torch.where(positive, weight, (background <= design.ignore_iou).to(weight.dtype))
    total = total + (counts * entropy(logits[..., 4], positive.to(weight.dtype))).sum()
    delta = min(1 / design.classes, 1 / 40) if design.smoothing else 0
    classes = target[..., 6:] * (1 - 2 * delta) + delta
    return total + (weight * entropy(logits[..., 5:], classes).sum(-1)).sum()


def loss(design: Design, heads: list[Tensor], targets: list[Tensor], boxes: Tensor) -> Tensor:
    pairs = enumerate(zip(heads, targets, strict=True))
    total = sum(level_loss(design, i, head.to(t.dtype), t, boxes) for i, (head, t) in pairs)
    return total / len(boxes)
