#!/usr/bin/env python3
"""Times a training step of RF-DETR in transformers, and prints one JSON line.

The step has the authors' rates, clipping and moving average, and bf16 on a GPU. Images and targets
stay on the device, in its favour.
"""

import argparse
import json
import re
from typing import Any

import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn
from transformers import RfDetrConfig, RfDetrDinov2Config, RfDetrForObjectDetection

# The side of the input, and the decoder's layers.
SIZES = {"nano": (384, 2), "small": (512, 3)}
CLASSES, BOXES = 80, 7
Targets = list[dict[str, torch.Tensor]]


def make_model(size: str, backbone: dict[str, Any], **changes: object) -> RfDetrForObjectDetection:
    side, layers = SIZES[size]
    vit = {"hidden_size": 384, "num_attention_heads": 6, "patch_size": 16, "image_size": side}
    vit_config = RfDetrDinov2Config(num_windows=2, out_indices=[3, 6, 9, 12], **vit | backbone)
    # The projector's epsilon is the authors'. transformers has another by default.
    usual = {
        "decoder_layers": layers,
        "decoder_n_points": 2,
        "dropout": 0.0,
        "layer_norm_eps": 1e-6,
    }
    return RfDetrForObjectDetection(RfDetrConfig(backbone_config=vit_config, **usual | changes))


def rate_factor(name: str) -> float:
    if not name.startswith("model.backbone.backbone."):
        return 0.7 if name.startswith("model.decoder.") else 1
    block = re.search(r"\.layer\.(\d+)\.", name)
    blocks_above = 13 - int(block[1]) if block else 14 if ".embeddings." in name else 0
    return 1.5 * 0.7**2 * 0.8**blocks_above


class Trainer:
    def __init__(self, model: RfDetrForObjectDetection, rate: float, epsilon: float = 1e-8) -> None:
        self.model, self.steps = model.train(), 0
        by_rate: dict[float, list[torch.Tensor]] = {}
        for name, parameter in model.named_parameters():
            by_rate.setdefault(rate * rate_factor(name), []).append(parameter)
        groups = [{"params": members, "lr": lr} for lr, members in by_rate.items()]
        self.optimizer = torch.optim.AdamW(groups, weight_decay=1e-4, eps=epsilon, fused=True)
        self.average = [parameter.detach().clone() for parameter in model.parameters()]

    def step(self, images: torch.Tensor, targets: Targets) -> torch.Tensor:
        self.optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda):
            loss: torch.Tensor = self.model(images, labels=targets).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 0.1)
        self.optimizer.step()
        self.steps += 1
        decay = 0.993 * (1 - torch.e ** (-self.steps / 100))
        get_ema_multi_avg_fn(decay)(self.average, list(self.model.parameters()), None)
        return loss.detach()


def random_targets(device: str) -> dict[str, torch.Tensor]:
    sides = 0.03 + 0.47 * torch.rand(BOXES, 2, device=device)
    centres = sides / 2 + (1 - sides) * torch.rand_like(sides)
    labels = torch.randint(CLASSES, (BOXES,), device=device)
    return {"boxes": torch.cat([centres, sides], 1), "class_labels": labels}


def main() -> None:
    from pytorch_peer import seconds

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", choices=SIZES)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--batch", type=int, default=16)
    args = parser.parse_args()
    torch.manual_seed(0)
    gpu, side = args.device == "cuda", SIZES[args.size][0]
    trainer = Trainer(make_model(args.size, {}, num_labels=CLASSES).to(args.device), 1e-4)
    images = torch.randn(args.batch, 3, side, side, device=args.device)
    targets = [random_targets(args.device) for _ in images]

    def step() -> None:
        trainer.step(images, targets)

    seconds(step, 5 if gpu else 1, gpu)
    times = sorted(seconds(step, 5 if gpu else 1, gpu) for _ in range(5))
    print(json.dumps({"batch": args.batch, "ms_per_step": round(1000 * times[2], 2)}))


if __name__ == "__main__":
    main()
