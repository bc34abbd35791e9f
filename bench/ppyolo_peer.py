#!/usr/bin/env python3
"""Yardsticks for PP-YOLO.

step    a training step in PyTorch with bf16 and channels-last, the mean over the sizes 320 to 608.
        Images and targets stay on the device, and there is no moving average, both in its favour.
        It prints one JSON line.
scenes  writes a COCO folder of large JPEGs to train on
"""

import argparse
import json
import random
import statistics
from pathlib import Path

import numpy as np
from PIL import Image

SIZES = range(320, 609, 32)
SIDE, CLASSES, BOXES, MOST_BOXES = 1440, 80, 7, 50


def random_boxes(side: float) -> list[list[float]]:
    """Left, top, width and height."""
    sizes = [[random.uniform(0.03, 0.5) * side for _ in "wh"] for _ in range(BOXES)]
    return [[random.uniform(0, side - w), random.uniform(0, side - h), w, h] for w, h in sizes]


def time_steps(device: str, batch: int, sizes: list[int]) -> dict[str, object]:
    import torch
    from ppyolo_network import Design, Network, dense_targets, loss
    from pytorch_peer import seconds

    gpu, design = device == "cuda", Design()
    torch.backends.cudnn.benchmark = True
    network = Network(design, {})
    with torch.no_grad():
        network(torch.randn(2, 3, 96, 96, device=device))
    parameters = [tensor for tensor in network.tensors.values() if tensor.requires_grad]
    optimizer = torch.optim.SGD(parameters, 1e-5, momentum=0.9, weight_decay=5e-4, fused=True)

    def milliseconds(size: int) -> float:
        images = torch.randn(batch, 3, size, size, device=device)
        images = images.contiguous(memory_format=torch.channels_last)
        truths = [
            [(x + w / 2, y + h / 2, w, h, 0, 1.0) for x, y, w, h in random_boxes(1)] for _ in images
        ]
        targets = [t.to(device, torch.float32) for t in dense_targets(design, truths, size, size)]
        boxes = torch.zeros(batch, MOST_BOXES, 4, device=device)
        boxes[:, :BOXES] = torch.tensor(truths)[..., :4]

        def step() -> None:
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16, enabled=gpu):
                heads = network(images)
            loss(design, heads, targets, boxes).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 35)
            optimizer.step()

        seconds(step, 3 if gpu else 1, gpu)
        return 1000 * seconds(step, 10 if gpu else 1, gpu)

    return {
        "batch": batch,
        "mode": "tuned",
        "ms_per_step": round(statistics.mean(map(milliseconds, sizes)), 2),
        "parameters": sum(tensor.numel() for tensor in parameters),
    }


def write_scenes(folder: Path, count: int) -> None:
    """Noise at several scales, which makes JPEGs about as large as photographs."""
    noise = np.random.default_rng(0)
    images, annotations = [], []
    (folder / "images").mkdir(parents=True)
    for number in range(count):
        pixels = np.full((SIDE, SIDE, 3), 128, np.float32)
        for cells, strength in ((8, 0.6), (90, 0.25), (720, 0.1)):
            layer = Image.fromarray(noise.integers(0, 256, (cells, cells, 3), np.uint8))
            pixels += strength * (np.asarray(layer.resize((SIDE, SIDE)), np.float32) - 128)
        name = f"{number}.jpg"
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / name, quality=90)
        images.append({"id": number, "file_name": name, "width": SIDE, "height": SIDE})
        annotations += [
            {"image_id": number, "category_id": random.randrange(CLASSES), "bbox": box}
            for box in random_boxes(SIDE)
        ]
    categories = [{"id": i, "name": f"class{i}"} for i in range(CLASSES)]
    (folder / "annotations").mkdir()
    for split, size in (("train", count), ("val", min(count, 9))):
        document = {"images": images[:size], "annotations": annotations[: size * BOXES]}
        file = folder / "annotations" / f"instances_{split}.json"
        file.write_text(json.dumps(document | {"categories": categories}))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    jobs = parser.add_subparsers(dest="job", required=True)
    step = jobs.add_parser("step")
    step.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    step.add_argument("--batch", type=int, default=24)
    step.add_argument("--sizes", type=int, nargs="+", default=list(SIZES))
    scenes = jobs.add_parser("scenes")
    scenes.add_argument("folder", type=Path)
    scenes.add_argument("--count", type=int, default=100)
    args = parser.parse_args()
    random.seed(0)
    if args.job == "scenes":
        write_scenes(args.folder, args.count)
    else:
        print(json.dumps(time_steps(args.device, args.batch, args.sizes)))


if __name__ == "__main__":
    main()
