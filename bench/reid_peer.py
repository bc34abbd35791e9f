#!/usr/bin/env python3
"""The accuracy yardstick: the Bag of Tricks recipe in plain PyTorch, on a Market-1501 folder.

ResNet with last stride 1, average pool, BN neck; batches of 16 identities x 4 images; flip, 8% pad
and crop, random erasing; cross-entropy (smoothing 0.1) plus hardest triplet (margin 0.3); Adam
(decay 5e-4), linear warm-up over a tenth of the steps, then cosine. Prints one JSON line. The
defaults suit two cores.
"""

import argparse
import json
import math
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from numpy.typing import NDArray
from PIL import Image
from pytorch_peer import smoothed, triplet
from safetensors.torch import load_file
from torch import Tensor, nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MEAN = torch.tensor([0.485, 0.456, 0.406], device=DEVICE)[:, None, None] * 255
DEVIATION = torch.tensor([0.229, 0.224, 0.225], device=DEVICE)[:, None, None] * 255


class Split(NamedTuple):
    pixels: Tensor
    people: NDArray[np.int64]
    cameras: NDArray[np.int64]


def load(folder: Path, height: int, width: int) -> Split:
    files = [file for file in sorted(folder.glob("*.jpg")) if not file.name.startswith("-1")]
    images = (Image.open(file).convert("RGB") for file in files)
    pixels = np.stack(
        [np.asarray(i.resize((width, height), Image.Resampling.BICUBIC)) for i in images]
    )
    people, cameras = np.array([(int(file.name[:4]), int(file.name[6])) for file in files]).T
    return Split(torch.from_numpy(pixels).to(DEVICE).permute(0, 3, 1, 2), people, cameras)


def augment(pixels: Tensor, erase: float, random: np.random.Generator) -> Tensor:
    count, _, height, width = pixels.shape
    pad = round(width * 0.08)
    padded = F.pad(pixels, (pad,) * 4)
    corners = random.integers(0, 2 * pad + 1, (count, 2))
    images = torch.stack(
        [padded[i, :, y : y + height, x : x + width] for i, (y, x) in enumerate(corners)]
    )
    images = torch.where(torch.rand(count, 1, 1, 1, device=DEVICE) < 0.5, images.flip(3), images)
    images = (images - MEAN) / DEVIATION
    for index in np.flatnonzero(random.random(count) < erase):
        area = random.uniform(0.02, 0.33) * height * width
        aspect = math.exp(random.uniform(-1.2, 1.2))
        h = min(round((area * aspect) ** 0.5), height - 1)
        w = min(round((area / aspect) ** 0.5), width - 1)
        y, x = random.integers(height - h), random.integers(width - w)
        images[index, :, y : y + h, x : x + w] = 0
    return images


class Model(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, backbone: str, weights: str | None, identities: int) -> None:
        super().__init__()
        net = getattr(torchvision.models, backbone)()
        if weights:
            net.load_state_dict(load_file(weights))
        for layer in net.layer4[0].modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
        self.trunk = nn.Sequential(*list(net.children())[:-2])
        self.neck = nn.BatchNorm1d(net.fc.in_features)
        self.classifier = nn.Linear(net.fc.in_features, identities, bias=False)
        nn.init.normal_(self.classifier.weight, std=0.001)
        self.neck.bias.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            maps: Tensor = self.trunk(images.contiguous(memory_format=torch.channels_last))
            return maps.float().mean((2, 3))


def rate_factor(step: int, steps: int) -> float:
    warm = steps // 10
    if step < warm:
        return (step + 1) / warm
    return (1 + math.cos(math.pi * (step - warm) / (steps - warm))) / 2


def train(
    model: Model, pixels: Tensor, labels: NDArray[np.int64], args: argparse.Namespace
) -> float:
    """Returns the last loss."""
    random = np.random.default_rng(args.seed)
    members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]
    optimizer: Any = torch.optim.Adam(model.parameters(), args.lr, weight_decay=5e-4, fused=True)
    loss: Any = torch.tensor(math.nan)
    for step in range(args.steps):
        optimizer.param_groups[0]["lr"] = args.lr * rate_factor(step, args.steps)
        chosen = [members[label] for label in random.choice(len(members), 16, replace=False)]
        batch = np.concatenate([random.choice(own, 4, replace=len(own) < 4) for own in chosen])
        features = model(augment(pixels[batch], args.erase, random))
        target = torch.from_numpy(labels[batch]).to(DEVICE)
        loss = smoothed(model.classifier(model.neck(features)), target) + triplet(features, target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return float(loss.item())


def embed(model: Model, pixels: Tensor) -> Tensor:
    with torch.no_grad():
        parts = [model.neck(model((part - MEAN) / DEVIATION)) for part in torch.split(pixels, 256)]
        return F.normalize(torch.cat(parts))


def evaluate(model: Model, queries: Split, gallery: Split) -> dict[str, float]:
    model.eval()
    similarities = embed(model, queries.pixels) @ embed(model, gallery.pixels).T
    first, precision = [], []
    for scores, person, camera in zip(similarities, queries.people, queries.cameras, strict=True):
        order = scores.argsort(descending=True).cpu().numpy()
        match = gallery.people[order] == person
        ranks = np.flatnonzero(match[~(match & (gallery.cameras[order] == camera))]) + 1
        first.append(ranks[0] == 1)
        precision.append(np.mean(np.arange(1, len(ranks) + 1) / ranks))
    return {"rank1": round(float(np.mean(first)), 4), "mAP": round(float(np.mean(precision)), 4)}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone", default="resnet18")
    parser.add_argument("--weights", help="safetensors file with torchvision's names")
    parser.add_argument("--size", type=int, nargs=2, default=(64, 32))
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--erase", type=float, default=0.0, help="probability of random erasing")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.manual_seed(args.seed)

    training, queries, gallery = (
        load(args.folder / split, *args.size)
        for split in ("bounding_box_train", "query", "bounding_box_test")
    )
    labels = np.unique(training.people, return_inverse=True)[1]
    model: Any = Model(args.backbone, args.weights, int(labels.max()) + 1)
    model.to(DEVICE, memory_format=torch.channels_last)
    began = time.perf_counter()
    loss = train(model, training.pixels, labels, args)
    ms_per_step = 1000 * (time.perf_counter() - began) / args.steps

    figures = {"loss": round(loss, 3), "ms_per_step": round(ms_per_step, 1)}
    metrics = evaluate(model, queries, gallery)
    print(json.dumps({**metrics, **figures, "device": DEVICE, "seed": args.seed}))


if __name__ == "__main__":
    main()
