"""Lockstep's models and input as PyTorch and torchvision have them, and small datasets."""

import os
import subprocess
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
import torchvision
from PIL import Image
from torch import nn

BUILD = Path(os.environ.get("LOCKSTEP_BUILD", "build"))
MEAN = torch.tensor([0.485, 0.456, 0.406], dtype=torch.float64)[:, None, None]
DEVIATION = torch.tensor([0.229, 0.224, 0.225], dtype=torch.float64)[:, None, None]


def run(program, *arguments):
    command = [str(part) for part in (BUILD / program, *arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


class Reid(nn.Module):
    def __init__(self, backbone, identities):
        super().__init__()
        self.backbone = getattr(torchvision.models, backbone)()
        width, self.backbone.fc = self.backbone.fc.in_features, nn.Identity()
        for layer in self.backbone.layer4[0].modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
        self.heads = nn.Module()
        self.heads.bottleneck = nn.Sequential(nn.BatchNorm1d(width))
        self.heads.bottleneck[0].bias.requires_grad_(False)
        self.heads.weight = nn.Parameter(torch.zeros(identities, width))

    def forward(self, images):
        return self.heads.bottleneck(self.backbone(images))

    def loss(self, images, labels):
        pooled = self.backbone(images)
        logits = F.linear(self.heads.bottleneck(pooled), self.heads.weight)
        targets = torch.full_like(logits, 0.1 / (logits.shape[1] - 1))
        targets.scatter_(1, labels[:, None], 0.9)
        distances = (pooled[:, None] - pooled[None]).square().sum(2).clamp_min(1e-12).sqrt()
        same = labels[:, None] == labels[None]
        farthest = distances.masked_fill(~same, 0).amax(1)
        nearest = distances.masked_fill(same, torch.inf).amin(1)
        return F.cross_entropy(logits, targets) + (farthest - nearest + 0.3).clamp_min(0).mean()


def load_model(model, group):
    """Strict, but for the counter that Lockstep does not keep."""
    tensors = {name: torch.from_numpy(data[...]) for name, data in group.items()}
    counters = {k: v for k, v in model.state_dict().items() if k.endswith("num_batches_tracked")}
    model.load_state_dict(tensors | counters)
    return model


def normalised(pixels):
    return (torch.from_numpy(np.array(pixels)).movedim(-1, -3).double() / 255 - MEAN) / DEVIATION


def augmented(pixels, view):
    flip, down, right, top, left, height, width, _ = view
    pad = max(abs(down), abs(right))
    padded = np.pad(pixels, ((pad, pad), (pad, pad), (0, 0)))
    image = normalised(padded[pad + down :, pad + right :][: pixels.shape[0], : pixels.shape[1]])
    image = image.flip(2) if flip else image
    image[:, top : top + height, left : left + width] = 0
    return image


def save_picture(path, kind, random, noise=0.6):
    """Blurred noise, of which a part is common to all pictures of this kind."""
    common = np.random.default_rng(kind).random((8, 4, 3))
    coarse = (1 - noise) * common + noise * random.random((8, 4, 3))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((coarse * 255).astype(np.uint8)).resize((40, 80), Image.BICUBIC).save(path)


def write_market(folder):
    random = np.random.default_rng(0)
    splits = {
        "bounding_box_train": (range(1, 7), 5),
        "query": (range(10, 45), 2),
        "bounding_box_test": (range(10, 42), 6),
    }
    for split, (people, count) in splits.items():
        for person in people:
            for i in range(count):
                name = f"{person:04d}_c{random.integers(1, 4)}s1_{i:06d}_00.jpg"
                save_picture(folder / split / name, person, random)
    return folder


def write_classes(folder):
    random = np.random.default_rng(0)
    for split in ("train", "val"):
        for kind in range(5):
            for i in range(14):
                save_picture(folder / split / f"class{kind}" / f"{i}.png", kind, random)
    return folder
