"""Runs one RF-DETR with random weights in Lockstep and in transformers."""

import json
import sys
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import torch
import yaml
from PIL import Image
from safetensors.torch import save_file
from torch_models import normalised, run
from transformers import RfDetrForObjectDetection
from transformers.loss.loss_lw_detr import LwDetrHungarianMatcher

sys.path.append(str(Path(__file__).parents[2] / "bench"))
import rfdetr_peer

RECIPE = Path(__file__).parents[2] / "inputs/detect/rfdetr-nano.yaml"
NAMES = ["a", "b", "c"]
PLAIN = {"augment.flip": 0, "augment.crop.probability": 0, "augment.size_steps": 0}
PARTS = ("batch", "matches", "terms", "gradient")
TERMS = {"class": ("loss_ce", 1), "l1": ("loss_bbox", 5), "giou": ("loss_giou", 2)}


def settings(keys):
    return [f"--set={key}={json.dumps(value)}" for key, value in keys.items()]


def load_strictly(folder):
    model, report = RfDetrForObjectDetection.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values()), report
    return model


def tensors_of(group):
    return {name: torch.from_numpy(data[...]) for name, data in group.items()}


def targets_of(batch):
    return [
        {"boxes": boxes[labels >= 0], "class_labels": labels[labels >= 0].long()}
        for boxes, labels in zip(batch["boxes"], batch["labels"], strict=True)
    ]


class Pair:
    """The model as transformers saves it, and a batch with that many boxes in each image."""

    def __init__(self, root, side, counts, noise, backbone, **changes):
        self.root, self.side = root, side
        torch.manual_seed(0)
        self.model = rfdetr_peer.make_model(
            "nano", backbone, id2label=dict(enumerate(NAMES)), **changes
        )
        with torch.no_grad():
            for parameter in self.model.parameters():
                parameter += noise * torch.randn_like(parameter)
            # Only DINOv2's pre-training uses it, so Lockstep does not keep it.
            self.model.model.backbone.backbone.embeddings.mask_token.zero_()
        self.model.save_pretrained(root / "saved")
        self.write_data(counts)
        self.keys = PLAIN | {"batch": len(counts), "image.size": [side, side]}
        vit = self.model.config.backbone_config
        self.keys["model.position_grid"] = [vit.image_size // vit.patch_size] * 2
        self.start = self.weights_after("start", {"optimizer.lr": 0})
        self.recipe = root / "start/recipe.yaml"

    def write_data(self, counts):
        random, side = np.random.default_rng(0), self.side
        self.pixels = random.integers(0, 256, (len(counts), side, side, 3), np.uint8)
        images, annotations, self.targets = [], [], []
        (self.root / "coco/images").mkdir(parents=True)
        (self.root / "coco/annotations").mkdir()
        for i, count in enumerate(counts):
            Image.fromarray(self.pixels[i]).save(self.root / f"coco/images/{i}.png")
            images.append({"id": i, "file_name": f"{i}.png", "width": side, "height": side})
            sides = random.uniform(0.05, 0.5, (count, 2))
            corners, labels = random.uniform(0, 1 - sides), random.integers(3, size=count)
            boxes = torch.from_numpy(np.hstack([corners + sides / 2, sides]))
            self.targets.append({"boxes": boxes.float(), "class_labels": torch.from_numpy(labels)})
            for box, label in zip(side * np.hstack([corners, sides]), labels, strict=True):
                annotations.append({"image_id": i, "category_id": int(label), "bbox": list(box)})
        categories = [{"id": i, "name": name} for i, name in enumerate(NAMES)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        for split in ("train", "val"):
            file = self.root / f"coco/annotations/instances_{split}.json"
            file.write_text(json.dumps(document))
        run("lockstep", "pack", self.root / "coco", "--out", self.root / "shards")

    def weights_after(self, name, keys):
        """Trains for a step, unless `keys` say otherwise."""
        keys = self.keys | {"model.weights": str(self.root / "saved"), "steps": 1} | keys
        data = ["--data", self.root / "shards", "--device", "cpu"]
        run("lockstep", "train", RECIPE, *data, "--out", self.root / name, *settings(keys))
        with h5py.File(self.root / name / "checkpoint.h5") as checkpoint:
            return tensors_of(checkpoint["model"])

    def in_transformers(self, tensors):
        """Our variables, or anything in their shapes, by way of an export."""
        save_file(tensors, self.root / "ours.safetensors")
        weights = settings({"model.weights": str(self.root / "ours.safetensors")})
        out = ["--out", self.root / "export/model.safetensors", "--data", self.root / "shards"]
        run("lockstep", "export", self.recipe, *weights, *out, "--force")
        return dict(load_strictly(self.root / "export").named_parameters())

    def given(self, **more):
        state = {f"model/{name}": tensor for name, tensor in self.start.items()}
        save_file(state | more, self.root / "given")
        return self.root / "given"

    def output_errors(self):
        """The largest of any corner, and of any logit."""
        given, out = self.given(pixels=torch.from_numpy(self.pixels)), self.root / "outputs.h5"
        run("tests/prediction_probe", self.recipe, len(NAMES), given, out)
        with h5py.File(out) as outputs:
            (ours,) = tensors_of(outputs).values()
        with torch.no_grad():
            theirs = self.model.eval()(normalised(self.pixels).float())
        centres, sides = theirs.pred_boxes.split(2, -1)
        corners = torch.cat([centres - sides / 2, centres + sides / 2], -1)
        differences = ours[..., :4] - corners, ours[..., 4:].double().logit() - theirs.logits
        return [float(difference.abs().max()) for difference in differences]

    def our_step(self):
        """Its batch, matches, terms and gradients."""
        model = yaml.safe_load(self.recipe.read_text())["model"]
        del model["weights"], model["position_grid"]
        keys = json.dumps(self.keys | {"task": "detect", "model": model})
        out = self.root / "trace.h5"
        run("tests/step_probe", keys, self.root / "shards", 0, 1, out, self.given())
        with h5py.File(out) as trace:
            return [tensors_of(trace["1"][part]) for part in PARTS]

    def training_errors(self):
        """The pairs that differ and all pairs; each term's and each gradient's relative error."""
        batch, solved, our_terms, our_gradients = self.our_step()
        (our_matches,) = solved.values()
        targets = [one | {"boxes": one["boxes"].double()} for one in targets_of(batch)]
        exact, found = load_strictly(self.root / "saved").double().train(), []

        def recorded(*arguments, solve=LwDetrHungarianMatcher.forward, **named):
            found.append(solve(*arguments, **named))
            return found[-1]

        with mock.patch.object(LwDetrHungarianMatcher, "forward", recorded):
            theirs = exact(normalised(batch["pixels"].numpy()), labels=targets)
        theirs.loss.backward()

        # It matches the last layer, the earlier ones, and then the first stage.
        stages = [found[-1], *found[1:-1], found[0]]
        matches = torch.full_like(our_matches, -1).view(len(targets), len(stages), -1)
        for stage, images in enumerate(stages):
            for image, (queries, truths) in enumerate(images):
                matches[image, stage, queries] = truths.int()
        differing = int((matches.flatten() != our_matches.flatten()).sum())

        terms = {}
        for name, (prefix, weight) in TERMS.items():
            total = sum(v.item() for k, v in theirs.loss_dict.items() if k.startswith(prefix))
            terms[name] = abs(float(our_terms[name]) / (weight * total) - 1)
        gradients = self.in_transformers(our_gradients)
        # A key's bias shifts all of a query's scores alike, so its gradient is rounding alone.
        errors = {
            name: float((gradients[name].detach() - p.grad).norm() / p.grad.norm())
            for name, p in exact.named_parameters()
            if not name.endswith(("mask_token", "k_proj.bias", "key.bias"))
        }
        return (differing, int((matches >= 0).sum())), terms, errors
