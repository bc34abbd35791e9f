"""Compares a model that Lockstep is given by name alone with timm's or transformers' own."""

import json
from pathlib import Path

import h5py
import numpy as np
import timm
import torch
import transformers
from PIL import Image
from safetensors.numpy import save_file
from torch_models import run

QUIET = ["--threads", 1, "--device", "cpu"]


def save_photo(path, height, width):
    path.parent.mkdir(parents=True, exist_ok=True)
    coarse = np.random.default_rng(height).integers(0, 256, (12, 12, 3), np.uint8)
    Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC).save(path)
    return path


def options_for(settings):
    return [part for setting in settings for part in ("--set", setting)]


def bare_recipe(folder):
    recipe = folder / "bare.yaml"
    recipe.write_text(json.dumps({"task": "classify", "batch": 2, "lanes": 1, "steps": 1}))
    return recipe


def train(weights, folder, *settings):
    """One step on two classes, into `folder / "run"`."""
    for split in ("train", "val"):
        for label in range(2):
            save_photo(folder / f"data/{split}/c{label}/{split}.png", 40 + label + len(split), 40)
    places = ["--data", folder / "data", "--cache-dir", folder / "cache", "--out", folder / "run"]
    options = options_for([f"model.weights={weights}", *settings])
    run("lockstep", "train", bare_recipe(folder), *places, *options, *QUIET)
    return folder / "run"


def logits(model, photo, *settings):
    out = photo.parent / "found"
    run("lockstep", "predict", model, photo, "--out", out, *options_for(settings), *QUIET)
    with h5py.File(out / "predictions.h5") as found:
        return found["images/logits"][0]


class Timm:
    def __init__(self, name):
        self.name = f"local-dir:{name}" if Path(name).exists() else f"hf-hub:{name}"
        self.model = timm.create_model(self.name, pretrained=True).eval()
        self.input = timm.data.resolve_model_data_config(self.model)
        self.classifies = self.model.num_classes > 0

    def at_own_size(self, image):
        return self.model(timm.data.create_transform(**self.input)(image)[None])[0]

    def at_any_size(self, image):
        free = {"dynamic_img_size": True} if hasattr(self.model, "pos_embed") else {}
        model = timm.create_model(self.name, pretrained=True, **free).eval()
        pixels = (np.asarray(image) / 255 - self.input["mean"]) / self.input["std"]
        return model(torch.tensor(pixels).float().permute(2, 0, 1)[None])[0]


class Transformers:
    def __init__(self, name):
        config = transformers.AutoConfig.from_pretrained(name)
        self.classifies = config.architectures[0].endswith("Classification")
        self.model = getattr(transformers, config.architectures[0]).from_pretrained(name).eval()
        self.processor = transformers.AutoImageProcessor.from_pretrained(name, backend="pil")
        self.free = {"interpolate_pos_encoding": True} if config.model_type == "vit" else {}

    def at_own_size(self, image, **steps):
        result = self.model(**self.processor(image, return_tensors="pt", **steps), **self.free)
        return (result.logits if self.classifies else result.pooler_output)[0]

    def at_any_size(self, image):
        return self.at_own_size(image, do_resize=False, do_center_crop=False)


def showing_features(name, folder):
    """A recipe and weights whose logits are the features of a model that has no classifier."""
    trained = train(name, folder, "freeze.except=[fc.]")
    with h5py.File(trained / "checkpoint.h5") as checkpoint:
        tensors = {key: data[...] for key, data in checkpoint["model"].items()}
    width = tensors["fc.weight"].shape[1]
    tensors |= {"fc.weight": np.eye(width, dtype="f4"), "fc.bias": np.zeros(width, "f4")}
    save_file(tensors, folder / "features.safetensors")
    return trained / "recipe.yaml", folder / "features.safetensors"


@torch.no_grad()
def differences(peer, name, folder, other_size):
    """The largest, on a photo that each side resizes and crops, and on one of `other_size`."""
    theirs = peer(str(name))
    recipe, weights = (
        (bare_recipe(folder), name) if theirs.classifies else showing_features(name, folder)
    )
    source = f"model.weights={weights}"
    own = save_photo(folder / "own.png", 300, 450)
    other = save_photo(folder / "other.png", *other_size)
    whole = [f"image.size={list(other_size)}", "image.crop_fraction=null"]
    pairs = [
        (logits(recipe, own, source), theirs.at_own_size(Image.open(own))),
        (logits(recipe, other, source, *whole), theirs.at_any_size(Image.open(other))),
    ]
    assert all(wanted.abs().max() > 0.1 for _, wanted in pairs)
    return [abs(ours - wanted.numpy()).max() for ours, wanted in pairs]
