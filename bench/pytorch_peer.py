#!/usr/bin/env python3
"""The PyTorch yardstick: the time of a whole training step, with the batch already on the device.

stock     fp16 autocast with loss scaling, NCHW, cudnn.benchmark: how fast-reid runs
tuned     bf16 autocast, channels-last, fused optimizer
graph     tuned, the whole step replayed as one CUDA graph
compiled  graph, with model and loss through torch.compile: the strongest peer
convs     only the model's convolutions (forward, data and weight gradients), as one CUDA graph

On the CPU: stock, tuned and compiled, in fp32 and with no graph.
Prints one JSON line per mode: the median of five timed groups of steps, after warm-up.
"""

import argparse
import copy
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

IDENTITIES = 751
MODES = {
    "cuda": ["stock", "tuned", "graph", "compiled", "convs"],
    "cpu": ["stock", "tuned", "compiled"],
}

Step = Callable[[], object]


def triplet(features: Tensor, labels: Tensor) -> Tensor:
    distance = torch.cdist(features.float(), features.float()).clamp_min(1e-6)
    same = labels[:, None] == labels[None, :]
    return F.relu((distance * same).amax(1) - (distance + 1e9 * same).amin(1) + 0.3).mean()


def smoothed(logits: Tensor, labels: Tensor) -> Tensor:
    return F.cross_entropy(logits, labels, label_smoothing=0.1)


def resnet50(last_stride: int) -> torchvision.models.ResNet:
    net = torchvision.models.resnet50()
    net.layer4[0].conv2.stride = net.layer4[0].downsample[0].stride = (last_stride, last_stride)
    return net


class Classifier(nn.Module):  # type: ignore[misc, unused-ignore]
    size, batch = (224, 224), 256

    def __init__(self) -> None:
        super().__init__()
        self.net = resnet50(2)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return smoothed(self.net(images), labels)


class BagOfTricks(nn.Module):  # type: ignore[misc, unused-ignore]
    size, batch = (256, 128), 64

    def __init__(self) -> None:
        super().__init__()
        self.trunk = nn.Sequential(*list(resnet50(1).children())[:-2])
        self.head = nn.Sequential(nn.BatchNorm1d(2048), nn.Linear(2048, IDENTITIES, bias=False))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        pooled = self.trunk(images).mean((2, 3))
        return smoothed(self.head(pooled), labels) + triplet(pooled, labels)


class Mgn(nn.Module):  # type: ignore[misc, unused-ignore]
    """Three branches and eight heads on a plain ResNet-50, average pooling, linear classifiers."""

    size, batch = (384, 128), 64

    def __init__(self) -> None:
        super().__init__()
        net = resnet50(1)
        branch = nn.Sequential(*net.layer3[1:], net.layer4)
        self.trunk = nn.Sequential(*list(net.children())[:6], net.layer3[0])
        self.branches = nn.ModuleList(copy.deepcopy(branch) for _ in range(3))
        self.reduce = nn.ModuleList(
            nn.Sequential(nn.Linear(2048, 256, bias=False), nn.BatchNorm1d(256)) for _ in range(8)
        )
        self.classify = nn.ModuleList(nn.Linear(256, IDENTITIES, bias=False) for _ in range(8))

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        shared = self.trunk(images)
        one, two, three = (branch(shared) for branch in self.branches)
        parts = [one, two, three, *two.chunk(2, 2), *three.chunk(3, 2)]
        features = [self.reduce[i](part.mean((2, 3))) for i, part in enumerate(parts)]
        identity = [smoothed(self.classify[i](part), labels) for i, part in enumerate(features)]
        mined = [*features[:3], torch.cat(features[3:5], 1), torch.cat(features[5:], 1)]
        triplets = [triplet(part, labels) for part in mined]
        return torch.stack(identity).mean() + torch.stack(triplets).mean()


class VitSmall(Classifier):
    """ViT-S/16, with PyTorch's fused attention."""

    def __init__(self) -> None:
        nn.Module.__init__(self)
        self.net = torchvision.models.VisionTransformer(
            224, 16, num_layers=12, num_heads=6, hidden_dim=384, mlp_dim=1536
        )


MODELS: dict[str, Any] = {
    "bot-r50": BagOfTricks,
    "mgn-r50": Mgn,
    "resnet50": Classifier,
    "vit-s": VitSmall,
}


def as_graph(step: Step) -> Step:
    cuda: Any = torch.cuda  # Its streams have no type annotations.
    side = cuda.Stream()
    side.wait_stream(cuda.current_stream())
    with cuda.stream(side):
        for _ in range(4):
            step()
    cuda.current_stream().wait_stream(side)
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        step()
    return lambda: graph.replay()


def training_step(
    model: nn.Module, images: Tensor, labels: Tensor, mode: str, autotune: bool
) -> Step:
    stock, gpu = mode == "stock", images.is_cuda
    captured = gpu and mode in ("graph", "compiled")
    dtype = torch.float16 if stock else torch.bfloat16
    optimizer = torch.optim.Adam(
        model.parameters(),
        3.5e-4,
        weight_decay=5e-4,
        fused=None if stock else True,
        capturable=captured,
    )
    scaler: Any = torch.GradScaler(enabled=stock and gpu)
    forward: Callable[[Tensor, Tensor], Tensor] = model
    if mode == "compiled":
        forward = torch.compile(model, mode="max-autotune-no-cudagraphs" if autotune else None)

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast("cuda", dtype, enabled=gpu, cache_enabled=False):
            loss = forward(images, labels)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()

    return as_graph(step) if captured else step


def convolutions_only(model: nn.Module, images: Tensor, labels: Tensor) -> Step:
    calls: list[tuple[Any, Tensor, Tensor]] = []

    def note(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        calls.append((layer, inputs[0].detach(), torch.randn_like(output)))

    for module in model.bfloat16().modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_hook(note)
    with torch.no_grad():
        model(images.bfloat16(), labels)

    def step() -> None:
        with torch.no_grad():
            for index, (layer, x, dy) in enumerate(calls):
                F.conv2d(x, layer.weight, None, layer.stride, layer.padding)
                geometry = (layer.stride, layer.padding, layer.dilation, False, [0, 0], 1)
                wanted = [index > 0, True, False]
                torch.ops.aten.convolution_backward(dy, x, layer.weight, None, *geometry, wanted)

    return as_graph(step)


def seconds(step: Step, count: int, gpu: bool) -> float:
    synchronize = torch.cuda.synchronize if gpu else torch.cpu.synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(count):
        step()
    synchronize()
    return (time.perf_counter() - start) / count


def measure(args: argparse.Namespace, mode: str) -> dict[str, object]:
    kind, gpu = MODELS[args.model], args.device == "cuda"
    batch = args.batch or kind.batch
    layout = torch.contiguous_format if mode == "stock" else torch.channels_last
    model = kind().to(args.device, memory_format=layout)
    images = torch.randn(batch, 3, *kind.size, device=args.device).contiguous(memory_format=layout)
    labels = torch.arange(batch, device=args.device) // 4

    began = time.perf_counter()
    if mode == "convs":
        step = convolutions_only(model, images, labels)
    else:
        step = training_step(model, images, labels, mode, args.max_autotune)
    seconds(step, 1, gpu)
    first_step = time.perf_counter() - began
    groups = [seconds(step, 20 if gpu else 1, gpu) for _ in range(6)]

    result = {
        "model": args.model,
        "batch": batch,
        "mode": mode,
        "ms_per_step": round(1000 * statistics.median(groups[1:]), 2),
        "first_step_s": round(first_step, 1),
        "device": torch.cuda.get_device_name() if gpu else "cpu",
    }
    if gpu and mode in ("stock", "tuned"):
        torch.cuda.reset_peak_memory_stats()
        step()
        result["peak_mib"] = torch.cuda.max_memory_allocated() >> 20
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--device", choices=MODES, help="default: cuda if there is a GPU")
    parser.add_argument("--modes", help="separated by commas; default: all that the device has")
    parser.add_argument("--max-autotune", action="store_true", help="for 'compiled'; takes minutes")
    args = parser.parse_args()
    args.device = args.device or ("cuda" if torch.cuda.is_available() else "cpu")
    known = MODES[args.device]
    modes = args.modes.split(",") if args.modes else known
    if not set(modes) <= set(known):
        parser.error(f"the modes on {args.device} are {','.join(known)}")

    torch.backends.cudnn.benchmark = True
    for mode in modes:
        print(json.dumps(measure(args, mode)), flush=True)
        torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
