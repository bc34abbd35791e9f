"""Ops and backbones, forward and backward, against PyTorch, torchvision and timm in fp64."""

import h5py
import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import nn
from torch_models import run
from torchvision.models.mobilenetv3 import _mobilenet_v3_conf
from torchvision.ops import deform_conv2d

torch.set_num_threads(1)


def error(ours, theirs):
    assert ours.shape == theirs.shape
    return float((ours - theirs.detach()).norm() / theirs.detach().norm())


@pytest.fixture
def compare(tmp_path):
    """The largest error of our results, and of the gradients of `tensors`, from `reference`'s."""
    torch.manual_seed(1)

    def largest_errors(arguments, reference, tensors, weights=None):
        leaves = {name: t.double().requires_grad_() for name, t in tensors.items()}
        results = reference(*leaves.values())
        results = results if isinstance(results, list) else [results]
        seeds = {f"dy{i}": torch.randn(y.shape) for i, y in enumerate(results)}
        sum((y * dy).mean() for y, dy in zip(results, seeds.values(), strict=True)).backward()
        given = tensors | seeds | (weights or {})
        save_file({k: t.float().contiguous() for k, t in given.items()}, tmp_path / "in")
        run("tests/ops_probe", tmp_path / "in", tmp_path / "out.h5", *arguments)
        with h5py.File(tmp_path / "out.h5") as out:
            ours = [torch.as_tensor(out[f"output/y{i}"][...]) for i in range(len(results))]
            gradients = {name: torch.as_tensor(out["gradient"][name][...]) for name in leaves}
        errors = {name: error(gradients[name], t.grad) for name, t in leaves.items()}
        errors["y"] = max(error(a.movedim(-1, 1), b) for a, b in zip(ours, results, strict=True))
        print(*arguments, {name: f"{value:.1e}" for name, value in errors.items()})
        return max(errors.values())

    return largest_errors


def darknet_max_pool(size, stride, padding):
    sides = (padding // 2, padding - padding // 2) * 2
    return lambda x: F.max_pool2d(F.pad(x, sides, value=-torch.inf), size, stride)


def with_coordinates(last):
    def append(x):
        down, across = (torch.linspace(-1, last, side) for side in x.shape[2:])
        planes = torch.stack(torch.meshgrid(across, down, indexing="xy"))
        return torch.cat([x, planes.expand(len(x), -1, -1, -1)], 1)

    return append


def average_pool(size, stride, padding):
    return lambda x: F.avg_pool2d(x, size, stride, padding, True, count_include_pad=False)


UNARY = {
    "activate 1": F.relu,
    "activate 2": lambda x: F.leaky_relu(x, 0.1),
    "activate 3": F.mish,
    "activate 4": F.hardswish,
    "activate 5": lambda x: (0.2 * x + 0.5).clamp(0, 1),
    "activate 6": torch.sigmoid,
    "activate 7": F.silu,
    "activate 8": F.gelu,
    "stop_gradient": lambda x: x * x.detach(),
    "slice_channels 1 4": lambda x: x[:, 1:4],
    "slice_rows 2 7": lambda x: x[:, :, 2:7],
    "upsample 2": lambda x: F.interpolate(x, scale_factor=2),
    "upsample 3": lambda x: F.interpolate(x, scale_factor=3),
    "average_pool 2 2 0 1": average_pool(2, 2, 0),
    "average_pool 3 2 1 1": average_pool(3, 2, 1),
    "coordinates 0": with_coordinates(1),
    "coordinates 1": with_coordinates(-0.5),
}
MAXIMA = {
    "max_pool 3 2 1 1": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "max_pool 5 1 2 0": lambda x: F.max_pool2d(x, 5, 1, 2),
    "max_pool 13 1 6 0": lambda x: F.max_pool2d(x, 13, 1, 6),
    "darknet_max_pool 2 1 1": darknet_max_pool(2, 1, 1),
    "darknet_max_pool 2 2 1": darknet_max_pool(2, 2, 1),
    "darknet_max_pool 4 3 3": darknet_max_pool(4, 3, 3),
    "darknet_max_pool 9 1 8": darknet_max_pool(9, 1, 8),
    "global_max_pool": lambda x: F.adaptive_max_pool2d(x, 1).flatten(1),
}
WIDE_AND_ODD = pytest.mark.parametrize("channels", [16, 5])


@WIDE_AND_ODD
@pytest.mark.parametrize("op", UNARY)
def test_unary(compare, op, channels):
    assert compare(op.split(), UNARY[op], {"x": 4 * torch.randn(4, channels, 9, 14)}) < 1e-6


@WIDE_AND_ODD
@pytest.mark.parametrize("op", MAXIMA)
def test_the_first_of_equal_maxima_takes_the_gradient(compare, op, channels):
    x = torch.randint(-8, 8, (4, channels, 9, 14)).float()
    assert compare(op.split(), MAXIMA[op], {"x": x}) < 1e-6


@WIDE_AND_ODD
def test_binary(compare, channels):
    x = torch.randn(4, channels, 5, 3)
    for op, reference, shape in [
        ("multiply", lambda x, z: x * z, x.shape),
        ("scale_channels", lambda x, z: x * z[..., None, None], x.shape[:2]),
        ("concatenate", lambda x, z: torch.cat([x, z, x], 1), (4, 3, 5, 3)),
    ]:
        assert compare([op], reference, {"x": x, "z": torch.randn(shape)}) < 1e-6


@pytest.mark.parametrize("outputs", [8, 1])
def test_transposed_convolution(compare, outputs):
    tensors = {"x": torch.randn(4, 8, 5, 3), "w": torch.randn(8, outputs, 2, 2)}
    assert compare(["transposed"], lambda x, w: F.conv_transpose2d(x, w, stride=2), tensors) < 1e-6


@pytest.mark.parametrize(
    ("channels", "kernel", "stride", "padding"),
    [(16, 3, 1, 1), (8, 5, 2, 2), (5, 3, 2, 1), (24, 5, 1, 0), (12, 4, 3, 3), (8, 7, 1, 3)],
)
def test_depthwise_convolution(compare, channels, kernel, stride, padding):
    def reference(x, w):
        return F.conv2d(x, w, None, stride, padding, groups=channels)

    tensors = {"x": torch.randn(4, channels, 9, 14), "w": torch.randn(channels, 1, kernel, kernel)}
    assert compare(["convolution", stride, padding, channels], reference, tensors) < 1e-6


@WIDE_AND_ODD
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("reach", [0, 1.5, 8], ids=["as-started", "near", "far-outside"])
def test_deformable_convolution(compare, channels, stride, reach):
    def reference(x, z, w):
        return deform_conv2d(x, z[:, :18], w, None, stride, 1, mask=z[:, 18:].sigmoid())

    tensors = {
        "x": torch.randn(4, channels, 9, 7),
        "z": reach * torch.randn(4, 27, 8 // stride + 1, 6 // stride + 1),
        "w": torch.randn(6, channels, 3, 3),
    }
    assert compare(["deformable", stride, 1], reference, tensors) < 2e-6


def weights_of(model):
    """Those of `model` in evaluation, after giving each norm tensors of its own."""
    for module in model.double().eval().modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.5, 1)
            nn.init.uniform_(module.running_var, 0.7, 1.5)
            nn.init.normal_(module.bias, std=0.1)
            nn.init.normal_(module.running_mean, std=0.1)
    return {k: t for k, t in model.state_dict().items() if not k.endswith("tracked")}


@pytest.mark.parametrize("depth", [18, 50])
def test_resnet_vd_is_timms_resnet_d(compare, depth):
    model = timm.create_model(f"resnet{depth}d")

    def reference(x):
        return model.forward_intermediates(x, indices=4, intermediates_only=True)

    tensors = {"x": torch.randn(2, 3, 40, 35)}
    assert compare(["resnet_vd", depth], reference, tensors, weights_of(model)) < 1e-5


class Layer(nn.Module):
    def __init__(self, inputs, outputs, activation, kernel=1, stride=1, groups=1):
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, 1, groups, False)
        self.bn = nn.BatchNorm2d(outputs)
        self.activation = activation

    def forward(self, x):
        return self.activation(self.bn(self.conv(x)))


class InvertedResidual(nn.Module):
    """From a row of torchvision's tables, but with Paddle's gate, and PytorchOCR's names."""

    def __init__(self, row):
        super().__init__()
        activation = F.hardswish if row.use_hs else F.relu
        wide = row.expanded_channels
        self.conv0 = Layer(row.input_channels, wide, activation)
        self.conv1 = Layer(wide, wide, activation, row.kernel, row.stride, wide)
        self.conv2 = Layer(wide, row.out_channels, lambda x: x)
        gate = {"conv1": nn.Conv2d(wide, wide // 4, 1), "conv2": nn.Conv2d(wide // 4, wide, 1)}
        self.se = nn.ModuleDict(gate if row.use_se else {})

    def forward(self, x):
        y = self.conv1(self.conv0(x))
        if self.se:
            gate = self.se.conv2(self.se.conv1(y.mean((2, 3), keepdim=True)).relu())
            y = y * (0.2 * gate + 0.5).clamp(0, 1)
        y = self.conv2(y)
        return x + y if x.shape == y.shape else y


@pytest.mark.parametrize(("size", "scale"), [("large", 0.5), ("small", 1.25), ("large", 0.35)])
def test_mobilenet_v3(compare, size, scale):
    rows, _ = _mobilenet_v3_conf(f"mobilenet_v3_{size}", scale)
    stem = Layer(3, rows[0].input_channels, F.hardswish, 3, 2)
    stages = nn.ModuleList()
    for i, row in enumerate(rows):
        if i == 0 or (i > 2 and row.stride == 2):
            stages.append(nn.Sequential())
        stages[-1].append(InvertedResidual(row))
    stages[-1].append(Layer(rows[-1].out_channels, rows[-1].expanded_channels, F.hardswish))

    def reference(x):
        x, last_of_size = stem(x), {}
        for block in (block for stage in stages for block in stage):
            x = block(x)
            last_of_size[x.shape[2]] = x
        return list(last_of_size.values())[-4:]

    weights = weights_of(nn.ModuleDict({"conv1": stem, "stages": stages}))
    arguments = ["mobilenet_v3", int(size == "large"), round(100 * scale)]
    assert compare(arguments, reference, {"x": torch.randn(2, 3, 64, 40)}, weights) < 1e-5
