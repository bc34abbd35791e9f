#!/usr/bin/env python3
"""Compares whole published networks with Darknet (github.com/AlexeyAB/darknet, 59596d78).

On random weights, it compares the boxes and scores of Lockstep, of its ONNX export and of Darknet
running its Darknet export, and then one step of training on one image.

Darknet's backward pass on the CPU is not the one that it trains with under cuDNN:

- A convolution overwrites its input's gradient, and so loses that of any later reader. Darknet
  therefore gets the same network with a [route] of one layer before each convolution.
- Batch norm never moves the shifts, divides the variance by n - 1, and adds epsilon outside the
  root going back. So the step without batch norm is compared with Darknet as it is, and the step
  with it after mending those three lines.

On random weights, batch norms magnify rounding until a leaky ReLU or a max pool decides otherwise
somewhere, which changes all gradients before it by about 1%. Darknet differs as much from itself if
it sums its statistics in fp64. The step with batch norm is therefore also compared without such
kinks: with Mish for leaky ReLU, and with pooling windows of one pixel.

Darknet is built in a copy of the checkout. Needs make, a C compiler, NumPy, Pillow, h5py and ONNX
Runtime, and the tests built in build/ (or $LOCKSTEP_BUILD).
"""

import argparse
import os
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
import onnxruntime
from PIL import Image

BUILD = Path(os.environ.get("LOCKSTEP_BUILD", "build")).resolve()
SIDE, CLASSES = 128, 80
# In place of the cfg's values: one step, without augmentation.
PLAIN = {"batch": 2, "subdivisions": 1, "width": SIDE, "height": SIDE, "max_batches": 1}
PLAIN |= {"burn_in": 0, "learning_rate": 0.1, "ema_alpha": 0, "mosaic": 0, "letter_box": 0}
PLAIN |= {"hue": 0, "saturation": 1, "exposure": 1, "jitter": 0, "resize": 1}
# A file, a text in it, and what mends that.
MENDS = [
    ("blas.c", "1./(batch * spatial - 1)", "1./(batch * spatial)"),
    ("batchnorm_layer.c", "(sqrt(variance[f]) + .00001f)", "sqrt(variance[f] + .00001f)"),
    (
        "convolutional_layer.c",
        "backward_batchnorm_layer(l, state);",
        "backward_bias(l.bias_updates, l.delta, l.batch, l.n, k);"
        "backward_batchnorm_layer(l, state);",
    ),
]
# Takes a cfg, weights, a file of pixels, and the file for each candidate's corners and scores.
CANDIDATES = """
#include "darknet.h"
int main(int argc, char **argv) {
  network *net = load_network_custom(argv[1], argv[2], 0, 1);
  float *pixels = calloc(net->inputs, sizeof(float));
  if (!fread(pixels, sizeof(float), net->inputs, fopen(argv[3], "rb"))) return 1;
  network_predict_ptr(net, pixels);
  int count;
  detection *all = get_network_boxes(net, net->w, net->h, -1, 0, 0, 1, &count, 0);
  FILE *out = fopen(argv[4], "wb");
  for (int i = 0; i < count; ++i) {
    box b = all[i].bbox;
    float corners[] = {b.x - b.w / 2, b.y - b.h / 2, b.x + b.w / 2, b.y + b.h / 2};
    fwrite(corners, sizeof(float), 4, out);
    fwrite(all[i].prob, sizeof(float), all[i].classes, out);
  }
  return fclose(out);
}
"""


def run(folder: Path, *command: object) -> None:
    words = [str(word) for word in command]
    result = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise SystemExit(
            f"{' '.join(words)} failed:\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
        )


def build_darknet(checkout: Path, folder: Path) -> None:
    """Makes the programs `candidates`, `original` and `mended` in the folder."""
    shutil.copytree(checkout, folder, ignore=shutil.ignore_patterns(".git", "build", "data"))
    (folder / "obj").mkdir(exist_ok=True)
    run(folder, "make", "darknet", "OPTS=-O2")
    (folder / "darknet").rename(folder / "original")
    (folder / "candidates.c").write_text(CANDIDATES)
    objects = [path for path in (folder / "obj").glob("*.o") if path.name != "darknet.o"]
    libraries = ["-lstdc++", "-lm", "-pthread"]
    run(folder, "cc", "-Iinclude", "candidates.c", *objects, *libraries, "-o", "candidates")
    for name, fault, mend in MENDS:
        source = folder / "src" / name
        assert source.read_text().count(fault) == 1, fault
        source.write_text(source.read_text().replace(fault, mend))
    run(folder, "make", "darknet", "OPTS=-O2")
    (folder / "darknet").rename(folder / "mended")


def plain_cfg(path: Path, norms: bool) -> str:
    text = path.read_text().replace(" ", "").replace("[net]", "[net]\nflip=0")
    for key, value in (PLAIN | {"batch_normalize": int(norms)}).items():
        text = re.sub(rf"^{key}=.*", f"{key}={value}", text, flags=re.MULTILINE)
    return text


def without_kinks(cfg: str) -> str:
    return cfg.replace("=leaky", "=mish").replace("[maxpool]", "[maxpool]\nsize=1")


def sections_of(cfg: str) -> list[tuple[str, dict[str, str]]]:
    found = re.findall(r"^\[(\w+)\]([^\[]*)", re.sub("#.*", "", cfg), flags=re.MULTILINE)
    # Of a key that is given twice, the first counts.
    return [(kind, dict(reversed(re.findall(r"(\w+)=(.*)", text)))) for kind, text in found]


def with_routes(cfg: str) -> str:
    """Gives each convolution an input that nothing else reads."""
    net, *layers = sections_of(cfg)
    sections, numbers = [net], []
    for kind, keys in layers:
        if kind == "convolutional" and numbers:
            sections.append(("route", {"layers": "-1"}))
        for key in keys.keys() & {"layers", "from"}:
            keys[key] = ",".join(str(numbers[int(layer)]) for layer in keys[key].split(","))
        numbers.append(len(sections) - 1)
        sections.append((kind, keys))
    return "".join(
        f"[{kind}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items())
        for kind, keys in sections
    )


def random_tensors(cfg: str) -> dict[str, np.ndarray]:
    """In the order of a .weights file. They keep the activations of about the same size."""
    random, tensors, channels = np.random.default_rng(0), {}, []
    sections = sections_of(cfg)[1:]
    for index, (kind, keys) in enumerate(sections):
        before = channels[-1] if channels else 3
        if kind == "route":
            joined = sum(channels[int(layer)] for layer in keys["layers"].split(","))
            channels.append(joined // int(keys.get("groups", 1)))
            continue
        channels.append(int(keys.get("filters", before)))
        if kind != "convolutional":
            continue
        filters, size = channels[-1], int(keys["size"])
        gain = {"shortcut": 0.4, "yolo": 0.3}.get(sections[index + 1][0], 1)
        tensors[f"{index}.bias"] = random.normal(0, 0.1, filters)
        if keys.get("batch_normalize") == "1":
            tensors[f"{index}.scale"] = gain * random.uniform(0.8, 1.2, filters)
            tensors[f"{index}.mean"] = random.normal(0, 0.1, filters)
            tensors[f"{index}.variance"] = random.uniform(0.8, 1.2, filters)
            gain = 1
        inputs = before * size * size
        tensors[f"{index}.weight"] = random.normal(0, 1.4 * gain / inputs**0.5, filters * inputs)
    return {name: tensor.astype(np.float32) for name, tensor in tensors.items()}


def write_inputs(folder: Path, cfg: str) -> dict[str, np.ndarray]:
    """Gives the starting weights."""
    (folder / "net.cfg").write_text(cfg)
    (folder / "routed.cfg").write_text(with_routes(cfg))
    tensors = random_tensors(cfg)
    body = b"".join(tensor.tobytes() for tensor in tensors.values())
    (folder / "start.weights").write_bytes(struct.pack("<3iq", 0, 2, 5, 0) + body)
    # Two truths lie on anchors, so that `objectness_smooth` has close boxes to work on.
    anchors = np.array(re.findall(r"^anchors=(.*)", cfg, re.MULTILINE)[0].split(","), float)
    boxes = [[28.5, 36.5, *anchors[2:4]], [88.5, 72.5, *anchors[6:8]], [66, 62, 120, 104]]
    rows = [" ".join(map(str, [7 * i, *np.array(box) / SIDE])) for i, box in enumerate(boxes)]
    random = np.random.default_rng(1)
    for name in ["train", "valid"]:
        Image.fromarray(random.integers(0, 256, (SIDE, SIDE, 3), np.uint8)).save(
            folder / f"{name}0.png"
        )
        (folder / f"{name}0.txt").write_text("\n".join(rows) + "\n")
        (folder / f"{name}.txt").write_text(f"{name}0.png\n")
    (folder / "obj.names").write_text("".join(f"class{i}\n" for i in range(CLASSES)))
    (folder / "obj.data").write_text(
        f"classes={CLASSES}\ntrain=train.txt\nvalid=valid.txt\nnames=obj.names\nbackup=.\n"
    )
    return tensors


def report(words: str, error: float, bound: float) -> bool:
    print("ok    " if error < bound else "FAILED", f"{words}: {error:.1e}", flush=True)
    return bool(error < bound)


def compare_outputs(darknet: Path, folder: Path, name: str) -> list[bool]:
    # The image of tests/peers/probes/darknet_probe.cpp.
    channel, y, x = np.indices((3, SIDE, SIDE))
    pixels = ((7 * x + 13 * y + 29 * channel) % 256).astype(np.uint8)
    (pixels / np.float32(255)).tofile(folder / "pixels")

    def by_darknet(cfg: str, weights: str) -> np.ndarray:
        run(folder, darknet / "candidates", cfg, weights, "pixels", "candidates")
        return np.fromfile(folder / "candidates", np.float32).reshape(-1, 4 + CLASSES)

    theirs = by_darknet("net.cfg", "start.weights")
    assert theirs[:, 4:].std(0).min() > 1e-3, "the scores hardly depend on the image"
    run(folder, BUILD / "tests/darknet_probe", "net.cfg", "start.weights", SIDE, SIDE, "probe.h5")
    with h5py.File(folder / "probe.h5") as probe:
        ours = {"Lockstep": probe["candidates"][0]}
    for out in ["out/model.onnx", "out/model.weights"]:
        options = ["--set", "model.weights=start.weights", "--out", out]
        run(folder, BUILD / "lockstep", "export", "net.cfg", *options)
    session = onnxruntime.InferenceSession(folder / "out/model.onnx")
    ours["the ONNX export"] = session.run(None, {"images": pixels[None]})[0][0]
    ours["the Darknet export"] = by_darknet("out/model.cfg", "out/model.weights")
    return [
        report(f"{name}, corners and scores of {words}", np.abs(own - theirs).max(), 1e-4)
        for words, own in ours.items()
    ]


def step_error(program: Path, folder: Path, start: dict[str, np.ndarray]) -> float:
    """Of the worst tensor: the norm of the difference, over that of Darknet's move."""
    run(folder, program, "detector", "train", "obj.data", "routed.cfg", "start.weights")
    options = ["--data", "obj.data", "--out", "run", "--cache-dir", "cache", "--threads", 1]
    options += ["--set", "model.weights=start.weights"]
    run(folder, BUILD / "lockstep", "train", "net.cfg", *options)
    run(folder, BUILD / "lockstep", "export", "run", "--out", "ours.weights")
    ends = np.cumsum([tensor.size for tensor in start.values()])[:-1]
    theirs, ours = (
        np.split(np.fromfile(folder / file, np.float32, offset=20), ends)
        for file in ["routed_final.weights", "ours.weights"]
    )
    errors = [
        np.linalg.norm(own - other) / np.linalg.norm(other - before)
        for (name, before), own, other in zip(start.items(), ours, theirs, strict=True)
        if not name.endswith(("mean", "variance"))
    ]
    return float(np.max(errors))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("networks", nargs="*", default=["yolov7-tiny", "yolov4-csp"])
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        darknet = Path(scratch) / "darknet"
        build_darknet(arguments.checkout, darknet)
        for name in arguments.networks:
            path = darknet / f"cfg/{name}.cfg"
            published = plain_cfg(path, norms=True)
            for words, cfg, program, bound in [
                ("without batch norm", plain_cfg(path, norms=False), "original", 1e-3),
                ("without kinks", without_kinks(published), "mended", 1e-3),
                ("as published", published, "mended", 5e-2),
            ]:
                with tempfile.TemporaryDirectory() as trial:
                    folder = Path(trial)
                    start = write_inputs(folder, cfg)
                    if cfg == published:
                        results += compare_outputs(darknet, folder, name)
                    error = step_error(darknet / program, folder, start)
                    results.append(report(f"{name}, a step {words}", error, bound))
    return 0 if all(results) else 1


if __name__ == "__main__":
    raise SystemExit(main())
