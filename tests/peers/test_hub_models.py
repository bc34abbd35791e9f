"""Thin random models that timm and transformers save, and exports that timm loads."""

import json

import pytest
import timm
import torch
import transformers as hf
from hub_models import Timm, Transformers, bare_recipe, differences, logits, save_photo, train
from PIL import Image
from safetensors.torch import load_file
from timm.models._hub import save_for_hf
from torch_models import run

THIN_VIT = {"embed_dim": 32, "depth": 2, "num_heads": 2, "img_size": 56, "patch_size": 14}
THIN_CONVNEXT = {"dims": (8, 16, 32, 64), "depths": (1, 1, 2, 1)}
TIMM = {
    "vit_tiny_patch16_224": THIN_VIT | {"qkv_bias": False, "mlp_ratio": 2},
    "vit_small_patch14_dinov2": THIN_VIT,
    "vit_small_patch14_reg4_dinov2": THIN_VIT,
    "convnext_atto": THIN_CONVNEXT,
    "convnext_tiny": THIN_CONVNEXT,
    "resnet18": {"layers": (1, 1, 1, 1)},
}
TOKENS = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
TOKENS |= {"image_size": 70, "patch_size": 14}
STAGES = {"depths": [1, 2, 1, 1], "num_labels": 5}
CROPPING = hf.BitImageProcessorPil(size={"shortest_edge": 64}, crop_size=56)
STAGED = hf.ConvNextImageProcessorPil(size={"shortest_edge": 56}, crop_pct=0.875)
TRANSFORMERS = {
    "vit": (
        hf.ViTForImageClassification,
        hf.ViTConfig(**TOKENS, intermediate_size=52, num_labels=5, layer_norm_eps=1e-3),
        hf.ViTImageProcessorPil(size={"height": 70, "width": 70}),
    ),
    "dinov2": (hf.Dinov2Model, hf.Dinov2Config(**TOKENS), CROPPING),
    "registers": (hf.Dinov2WithRegistersModel, hf.Dinov2WithRegistersConfig(**TOKENS), CROPPING),
    "convnext": (
        hf.ConvNextForImageClassification,
        hf.ConvNextConfig(hidden_sizes=[8, 16, 32, 64], **STAGES),
        STAGED,
    ),
    "resnet": (
        hf.ResNetForImageClassification,
        hf.ResNetConfig(embedding_size=4, hidden_sizes=[16, 32, 64, 128], **STAGES),
        STAGED,
    ),
}


@torch.no_grad()
def disturbed(model):
    """So that no token, bias or layer scale is too small to matter."""
    for parameter in model.parameters():
        spread = 0.2 if parameter.ndim in (1, 3) else parameter[0].numel() ** -0.5
        parameter += spread * torch.randn_like(parameter)
    return model


def saved_by_timm(name, folder):
    torch.manual_seed(0)
    model = disturbed(timm.create_model(name, num_classes=5, **TIMM[name]))
    given = {"input_size": (3, 56, 56), "crop_pct": 0.875, "mean": (0.3, 0.5, 0.6)}
    save_for_hf(model, folder, data_config=given, safe_serialization=True)
    return folder


def saved_by_transformers(name, folder):
    torch.manual_seed(0)
    kind, config, processor = TRANSFORMERS[name]
    disturbed(kind(config)).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("name", TIMM)
def test_a_folder_of_timm_is_enough(tmp_path, name):
    folder = saved_by_timm(name, tmp_path / "model")
    assert max(differences(Timm, folder, tmp_path, (42, 84))) < 1e-4


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_folder_of_transformers_is_enough(tmp_path, name):
    folder = saved_by_transformers(name, tmp_path / "model")
    assert max(differences(Transformers, folder, tmp_path, (42, 84))) < 1e-4


@pytest.mark.parametrize("name", [*list(TIMM)[:-1], "dinov2"])
def test_timm_loads_an_export(tmp_path, name):
    """The last has positions that are resized with another filter than timm's."""
    save = saved_by_timm if name in TIMM else saved_by_transformers
    trained = train(save(name, tmp_path / "model"), tmp_path)
    file = tmp_path / "export/model.safetensors"
    run("lockstep", "export", trained, "--out", file)
    photo = save_photo(tmp_path / "photo.png", 300, 450)
    ours = logits(trained, photo)

    theirs = Timm(file.parent)
    assert theirs.model.pretrained_cfg["label_names"] == ["c0", "c1"]
    if name in TIMM:
        theirs.model = timm.create_model(name, num_classes=2, **TIMM[name]).eval()
    theirs.model.load_state_dict(load_file(file), strict=True)
    with torch.no_grad():
        assert theirs.at_own_size(Image.open(photo)).numpy() == pytest.approx(ours, abs=1e-4)
        opened = Timm(file.parent).at_own_size(Image.open(photo))
        assert opened.numpy() == pytest.approx(ours, abs=1e-4)

    (file.parent / "config.json").unlink()
    again = logits(bare_recipe(tmp_path), photo, f"model.weights={file}")
    assert again == pytest.approx(ours, abs=0 if name in TIMM else 1e-5)
    assert '"c1"' in json.dumps(json.loads((tmp_path / "found/predictions.json").read_text()))


UNLIKE_TIMM = {
    "small epsilon": ["model.norm_epsilon=1e-12"],
    "large epsilon and scores": ["model.norm_epsilon=0.1", "model.score_scale=0.9"],
    "oblong grid": ["model.position_grid=[2,8]", "model.position_resize=bilinear"],
    "parts of patches": ["image.size=[33,75]", "image.test_crop_from=[41,93]"],
}


@pytest.mark.parametrize("case", UNLIKE_TIMM)
def test_timm_computes_the_same_where_it_cannot_be_told_a_key(tmp_path, case):
    """The last has 2 by 5 patches, which could pass for a class token and a square."""
    folder = saved_by_timm("vit_small_patch14_reg4_dinov2", tmp_path / "model")
    trained = train(folder, tmp_path, *UNLIKE_TIMM[case])
    file = tmp_path / "export/model.safetensors"
    run("lockstep", "export", trained, "--out", file)
    photo = save_photo(tmp_path / "photo.png", 300, 450)
    ours = logits(trained, photo)
    with torch.no_grad():
        theirs = Timm(file.parent).at_own_size(Image.open(photo))
    assert theirs.numpy() == pytest.approx(ours, abs=1e-4)
    again = logits(bare_recipe(tmp_path), photo, f"model.weights={file}")
    assert again == pytest.approx(ours, abs=1e-4)
