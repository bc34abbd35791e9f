#!/usr/bin/env python3
"""Usage: tests/acceptance/dinov2_market.py MARKET_1501 FOLDER [lockstep|pytorch]

Trains a short form of reid/dinov2 with Lockstep, and with transformers' Dinov2Model under PyTorch's
AdamW. Both get the same batches and the same first classifier. Fails unless their mAP on the first
100 test identities is within 0.02. Each side takes about five minutes of one core, and leaves its
figures in FOLDER, so the two can be run one at a time.

Needs the packages of tests/peers/requirements.txt, and a build with the tests.
"""

import json
import math
import sys
from pathlib import Path

import h5py
import torch
import yaml
from transformers import Dinov2Model

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "tests/peers"))

from reid_models import Objective, flat  # noqa: E402
from test_evaluation import ranking_metrics  # noqa: E402
from test_reid_models import batch_of  # noqa: E402
from torch_models import run  # noqa: E402

# Drop path is off, since the two programs would draw it differently.
SHORT = {
    "batch": 32,
    "steps": 100,
    "image.size": [112, 56],
    "augment.pad": 4,
    "model.drop_path": 0,
    "schedule.warmup_steps": 10,
}
RECIPE = flat(yaml.safe_load((ROOT / "inputs/reid/dinov2.yaml").read_text())) | SHORT
del RECIPE["epochs"], RECIPE["eval_every_epochs"]
TESTED_IDENTITIES = 100
MARGIN = 0.02


def link_subset(market, subset):
    """All training images, and the queries and gallery of the first test identities."""
    tested = sorted({file.name[:4] for file in (market / "query").glob("*.jpg")})
    for split in ("bounding_box_train", "query", "bounding_box_test"):
        (subset / split).mkdir(parents=True)
        for file in (market / split).glob("*.jpg"):
            if split == "bounding_box_train" or file.name[:4] in tested[:TESTED_IDENTITIES]:
                (subset / split / file.name).symlink_to(file.resolve())


def probe(folder, steps, width):
    """A seed gives the same batches to any network, and the same classifier to any of its width."""
    kept = {k: v for k, v in RECIPE.items() if k.startswith(("image.", "augment.", "sampler."))}
    kept |= {"task": "reid", "batch": RECIPE["batch"], "model.backbone": "dinov2_small"}
    kept |= {"model.depth": 1, "model.width": width, "model.position_grid": [8, 4]}
    run("tests/step_probe", json.dumps(kept), folder / "shards", 0, steps, folder / "probe.h5")
    return h5py.File(folder / "probe.h5")


class Model(torch.nn.Module):
    def __init__(self, classifier):
        super().__init__()
        self.backbone = Dinov2Model.from_pretrained(RECIPE["model.weights"])
        self.neck = torch.nn.BatchNorm1d(classifier.shape[1])
        self.neck.bias.requires_grad_(False)
        self.classifier = torch.nn.Parameter(classifier)

    def forward(self, images):
        return self.neck(self.backbone(images).pooler_output)

    def groups(self):
        """Each tensor with its decay, and its share of the rate."""
        blocks = self.backbone.config.num_hidden_layers
        for name, tensor in self.named_parameters():
            depth = blocks + 1 if ".embeddings." in name else 0
            if ".layer." in name:
                depth = blocks - int(name.split(".")[3])
            decays = tensor.ndim in (2, 4)
            yield {
                "params": [tensor],
                "share": RECIPE["optimizer.layer_decay"] ** depth,
                "weight_decay": RECIPE["optimizer.weight_decay"] if decays else 0,
            }


def rate(step):
    warm, start = RECIPE["schedule.warmup_steps"], RECIPE["schedule.warmup_factor"]
    fallen = (1 + math.cos(math.pi * (step - warm) / (RECIPE["steps"] - warm))) / 2
    factor = start + (1 - start) * step / warm if step < warm else fallen
    return float(RECIPE["optimizer.lr"]) * factor


def pytorch(folder):
    torch.set_num_threads(1)
    with probe(folder, 0, 384) as start:
        model = Model(torch.from_numpy(start["0/state/model/heads.weight"][...])).train()
    optimizer, objective, losses = torch.optim.AdamW(model.groups()), Objective(RECIPE), []
    with probe(folder, RECIPE["steps"], 8) as trace:
        for step in range(RECIPE["steps"]):
            for group in optimizer.param_groups:
                group["lr"] = rate(step) * group["share"]
            images, labels = batch_of(trace[f"{step + 1}/batch"])
            token = model.backbone(images.float()).pooler_output
            loss = objective({"heads": (model.neck(token), token, model.classifier)}, labels)
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), RECIPE["optimizer.clip_norm"])
            optimizer.step()
            losses.append(loss.item())
    metrics = ranking_metrics(model.eval(), folder / "subset", RECIPE["image.size"])
    return {"losses": losses, "trained": {name: float(metrics[name]) for name in ("mAP", "rank1")}}


def lockstep(folder):
    def metrics(file):
        return {name: float(file[f"eval/{name}"][-1]) for name in ("mAP", "rank1")}

    (folder / "recipe.yaml").write_text(json.dumps(RECIPE))
    options = ["--data", folder / "shards", "--threads", 1, "--device", "cpu"]
    run("lockstep", "eval", folder / "recipe.yaml", "--out", folder / "untrained.h5", *options)
    run("lockstep", "train", folder / "recipe.yaml", "--out", folder / "run", *options)
    with h5py.File(folder / "untrained.h5") as before, h5py.File(folder / "run/results.h5") as end:
        losses = end["train/loss"][...].tolist()
        return {"losses": losses, "untrained": metrics(before), "trained": metrics(end)}


def main():
    sides = {"lockstep": lockstep, "pytorch": pytorch}
    if len(sys.argv) not in (3, 4) or not set(sys.argv[3:]) <= set(sides):
        sys.exit(__doc__)
    folder = Path(sys.argv[2])
    if not (folder / "shards").exists():
        link_subset(Path(sys.argv[1]), folder / "subset")
        run("lockstep", "pack", folder / "subset", "--out", folder / "shards", "--threads", 1)
    for side in sys.argv[3:] or sides:
        (folder / f"{side}.json").write_text(json.dumps(sides[side](folder)))
    if missing := [side for side in sides if not (folder / f"{side}.json").exists()]:
        sys.exit(f"Nothing is compared until {missing[0]} has run too.")
    ours, theirs = (json.loads((folder / f"{side}.json").read_text()) for side in sides)
    gaps = [abs(a - b) for a, b in zip(ours["losses"], theirs["losses"], strict=True)]
    print(f"untrained: {ours['untrained']}")
    print(f"Lockstep: {ours['trained']}, last loss {ours['losses'][-1]:.4f}")
    print(f"PyTorch: {theirs['trained']}, last loss {theirs['losses'][-1]:.4f}")
    print(f"The losses differ by {gaps[0]:.1e} in the first step, and by at most {max(gaps):.1e}.")
    sys.exit(int(abs(ours["trained"]["mAP"] - theirs["trained"]["mAP"]) > MARGIN))


if __name__ == "__main__":
    main()
