#!/usr/bin/env python3
"""Usage: tests/acceptance/rfdetr_learning.py BCCD FOLDER [memorise|lockstep|pytorch]

Trains a short form of detect/rfdetr-nano from DINOv2's weights.

memorise   must reach an AP50 of 0.95 on the 16 images that it trains on
lockstep   trains on BCCD's own splits
pytorch    does the same in transformers, from the same first weights and on the same batches

The last two must agree within 5% in the loss of every 50 steps, and within 0.03 in AP on `test`.
Each part takes up to 25 minutes of one core, and leaves its figures in FOLDER, so they can be run
one at a time. Needs the packages of tests/peers/requirements.txt, and a build with the tests.
"""

import copy
import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import torch
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from coco_reference import pycocotools_figures
from rfdetr_agreement import RECIPE, load_strictly, rfdetr_peer, settings, targets_of, tensors_of
from torch_models import normalised, run

SIDE, STEPS, EVERY, RATE = 224, 300, 100, 4e-4
BATCHES = {"batch": 4, "image.size": [SIDE, SIDE], "augment.size_steps": 0}
SHORT = BATCHES | {
    "model.weights": "facebook/dinov2-small",
    "model.position_grid": [16, 16],
    "model.decoder.queries": 100,
    "model.decoder.groups": 3,
    "optimizer.lr": RATE,
    "steps": STEPS,
    "eval_every": EVERY,
}
CLASSES = ["Platelets", "RBC", "WBC"]


def train(data, out, **changes):
    where = ["--data", data, "--out", out, "--threads", 1, "--device", "cpu"]
    run("lockstep", "train", RECIPE, *where, *settings(SHORT | changes))
    return h5py.File(out / "results.h5")


def names_in(bccd, split):
    return (bccd / f"ImageSets/Main/{split}.txt").read_text().split()


def memorise(bccd, folder):
    (folder / "sixteen").mkdir(exist_ok=True)
    for name in names_in(bccd, "train")[:16]:
        for file in (bccd / f"JPEGImages/{name}.jpg", bccd / f"Annotations/{name}.xml"):
            (folder / "sixteen" / file.name).write_bytes(file.read_bytes())
    for split in ("train", "val"):
        (folder / f"sixteen/{split}.txt").write_text("\n".join(names_in(bccd, "train")[:16]))
    keys = {"augment.flip": 0, "augment.crop.probability": 0, "freeze.layers": ["backbone."]}
    keys |= {"steps": 600, "eval_every": 40, "eval.metric": "coco50", "target": 0.95}
    with train(folder / "sixteen", folder / "memorised", **keys, **{"ema.decay": 0.8}) as results:
        return {"step": int(results["eval/step"][-1]), "AP50": results["eval/AP50"][-1]}


def lockstep(_, folder):
    with train(folder / "shards", folder / "run") as results:
        return {
            "losses": results["train/loss"][...].tolist(),
            "val": [
                {k: results[f"eval/{k}"][i] for k in ("AP", "AP50")} for i in range(STEPS // EVERY)
            ],
            "test": {name: float(results[f"test/{name}"][0]) for name in ("AP", "AP50")},
        }


def scores(model, bccd, split, folder):
    """By pycocotools, from the 100 best pairs of a query and a class."""
    images, truths, found = [], [], []
    for number, name in enumerate(names_in(bccd, split)):
        image = Image.open(bccd / f"JPEGImages/{name}.jpg")
        images.append({"id": number})
        for item in ElementTree.parse(bccd / f"Annotations/{name}.xml").iter("object"):
            x, y, right, bottom = (
                int(item.findtext(f"bndbox/{k}")) for k in ("xmin", "ymin", "xmax", "ymax")
            )
            box = [x - 1, y - 1, right - x + 1, bottom - y + 1]
            label = CLASSES.index(item.findtext("name"))
            truths.append(
                {
                    "id": len(truths),
                    "image_id": number,
                    "category_id": label,
                    "bbox": box,
                    "area": box[2] * box[3],
                    "iscrowd": 0,
                }
            )
        pixels = np.array(image.resize((SIDE, SIDE), Image.BILINEAR))[None]
        with torch.no_grad():
            output = model(normalised(pixels).float())
        centres, sides = output.pred_boxes[0].split(2, 1)
        size = torch.tensor(image.size)
        near, far = ((centres + way * sides / 2).clamp(0, 1) * size for way in (-1, 1))
        boxes = torch.cat([near, far - near], 1).tolist()
        for score, pair in zip(*output.logits.sigmoid().flatten().topk(100), strict=True):
            query, label = divmod(int(pair), len(CLASSES))
            found.append(
                {
                    "image_id": number,
                    "category_id": label,
                    "bbox": boxes[query],
                    "score": float(score),
                }
            )
    categories = [{"id": label} for label in range(len(CLASSES))]
    document = {"images": images, "annotations": truths, "categories": categories}
    (folder / "truths.json").write_text(json.dumps(document))
    figures, _ = pycocotools_figures(folder / "truths.json", found)
    return {name: figures[name] for name in ("AP", "AP50")}


def batches(folder):
    """A seed gives the same batches to a network of any size."""
    model = {"family": "rfdetr", "width": 8, "depth": 1, "maps": [1], "position_grid": [1, 1]}
    model["decoder"] = {"layers": 1, "width": 8, "hidden": 1, "queries": 1, "groups": 1}
    model["decoder"] |= {"heads": 1, "sampling_heads": 1}
    keys = json.dumps(BATCHES | {"task": "detect", "model": model})
    run("tests/step_probe", keys, folder / "shards", 0, STEPS, folder / "probe.h5")
    with h5py.File(folder / "probe.h5") as trace:
        for step in range(1, STEPS + 1):
            yield tensors_of(trace[f"{step}/batch"])


def pytorch(bccd, folder):
    torch.set_num_threads(1)
    train(folder / "shards", folder / "first", steps=1, **{"optimizer.lr": 0}).close()
    run("lockstep", "export", folder / "first", "--out", folder / "start/model.safetensors")
    trainer = rfdetr_peer.Trainer(load_strictly(folder / "start"), RATE)
    losses, scored = [], []
    for batch in batches(folder):
        images = normalised(batch["pixels"].numpy()).float()
        losses.append(trainer.step(images, targets_of(batch)).item())
        if trainer.steps % EVERY == 0:
            model = copy.deepcopy(trainer.model).eval()
            for parameter, average in zip(model.parameters(), trainer.average, strict=True):
                parameter.data.copy_(average)
            scored.append((scores(model, bccd, "val", folder), model))
            print(trainer.steps, np.mean(losses[-50:]), scored[-1][0], flush=True)
    _, best = max(scored, key=lambda entry: entry[0]["AP"])
    test = scores(best, bccd, "test", folder)
    return {"losses": losses, "val": [val for val, _ in scored], "test": test}


def main():
    parts = {"memorise": memorise, "lockstep": lockstep, "pytorch": pytorch}
    if len(sys.argv) not in (3, 4) or not set(sys.argv[3:]) <= set(parts):
        sys.exit(__doc__)
    bccd, folder = Path(sys.argv[1]), Path(sys.argv[2])
    if not (folder / "shards").exists():
        run("lockstep", "pack", bccd, "--out", folder / "shards", "--threads", 1)
    for part in sys.argv[3:] or parts:
        (folder / f"{part}.json").write_text(json.dumps(parts[part](bccd, folder)))
    done = {p: json.loads(f.read_text()) for p in parts if (f := folder / f"{p}.json").exists()}
    for part, figures in done.items():
        if "losses" in figures:
            figures["losses"] = np.reshape(figures["losses"], (-1, 50)).mean(1)
        print(part, figures)
    if "memorise" in done:
        assert done["memorise"]["AP50"] >= 0.95
    if {"lockstep", "pytorch"} <= set(done):
        ours, theirs = done["lockstep"], done["pytorch"]
        assert abs(ours["losses"] / theirs["losses"] - 1).max() < 0.05
        assert abs(ours["test"]["AP"] - theirs["test"]["AP"]) < 0.03


if __name__ == "__main__":
    main()
