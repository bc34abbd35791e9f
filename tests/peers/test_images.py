"""Decoding, resampling and augmentation against Pillow and torchvision; shards against h5py."""

import io
import os
import struct
import subprocess
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision import transforms

PROBE = Path(os.environ.get("LOCKSTEP_BUILD", "build")) / "tests" / "image_probe"
PREDICTOR, COLOUR_MAP, EXTRA_SAMPLES = 317, 320, 338  # TIFF's tags.


def probe(*arguments):
    result = subprocess.run([PROBE, *map(str, arguments)], capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_same(ppm, expected):
    np.testing.assert_array_equal(np.asarray(Image.open(io.BytesIO(ppm))), np.asarray(expected))


def refusal(file):
    result = subprocess.run([PROBE, "decode", file], capture_output=True, check=False)
    assert result.returncode == 2, "it was read"
    return result.stderr.decode()


def assert_decodes_as_pillow(file):
    assert_same(probe("decode", file), ImageOps.exif_transpose(Image.open(file)).convert("RGB"))


def assert_decodes_as_upper_bytes(file):
    """Pillow's own conversion clips 16-bit grey to white."""
    grey = Image.fromarray((np.asarray(Image.open(file)) >> 8).astype(np.uint8))
    assert_same(probe("decode", file), grey.convert("RGB"))


def noise(height=37, width=29, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, 3), dtype=np.uint8)
    return Image.fromarray(pixels)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        *[("JPEG", mode, {"progressive": True}) for mode in ("RGB", "L", "CMYK")],
        *[("JPEG", "RGB", {"subsampling": sampling}) for sampling in (0, 1)],
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "RGB", {"restart_marker_blocks": 2}),
        ("MPO", "RGB", {"save_all": True, "append_images": [noise(seed=1)]}),
        *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        ("PNG", "P", {"transparency": 3}),
        ("PNG", "P", {"bits": 4}),
        *[("WEBP", mode, {}) for mode in ("L", "RGB", "RGBA")],
        *[("WEBP", mode, {"lossless": True, "exact": True}) for mode in ("L", "P", "RGB", "RGBA")],
        ("WEBP", "RGBA", {"save_all": True, "append_images": [noise(seed=1)]}),
        *[
            ("TIFF", mode, {"compression": compression, "strip_size": 500})
            for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "CMYK")
            for compression in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits")
        ],
        *[("TIFF", "1", {"compression": fax}) for fax in ("group3", "group4")],
        *[("TIFF", mode, {"compression": "jpeg"}) for mode in ("L", "RGB", "YCbCr", "CMYK")],
        ("TIFF", "RGB", {"compression": "tiff_lzw", "tiffinfo": {PREDICTOR: 2}}),
        ("TIFF", "RGB", {"big_tiff": True}),
        ("TIFF", "RGB", {"save_all": True, "append_images": [noise(seed=1)]}),
        *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")],
        *[("PPM", mode, {}) for mode in ("1", "L", "RGB")],
    ],
)
def test_decoding(tmp_path, kind, mode, options):
    image = noise().convert(mode)
    if mode in ("LA", "RGBA", "CMYK"):
        image = Image.merge(mode, [*image.split()[:-1], noise(seed=2).convert("L")])
    image.save(tmp_path / "image.jpg", kind, **options)
    assert_decodes_as_pillow(tmp_path / "image.jpg")


def test_ycck(tmp_path):
    """Pillow writes no YCCK, but Adobe's marker alone says which of the two a file holds."""
    file = tmp_path / "image.jpg"
    noise().convert("CMYK").save(file)
    data = bytearray(file.read_bytes())
    data[data.index(b"Adobe") + 11] = 2
    file.write_bytes(data)
    assert_decodes_as_pillow(file)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("endian", ["<", ">"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(tmp_path, kind, endian, orientation):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x10F: "a camera maker", 0x112: orientation})
    noise().save(tmp_path / "image", kind, exif=exif)
    assert_decodes_as_pillow(tmp_path / "image")


def write_png(file, pixels, interlaced):
    """16 bits a channel, which Pillow reads but does not write; nor does it interlace."""
    adam7 = zip("0040201", "0402010", "8884422", "8844221", strict=True)
    passes = [map(int, numbers) for numbers in adam7] if interlaced else [(0, 0, 1, 1)]
    rows = [row for y, x, dy, dx in passes for row in pixels[y::dy, x::dx]]
    height, width, channels = pixels.shape
    colour = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 16, colour, 0, 0, interlaced),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in rows)),
        b"IEND",
    ]
    framed = [struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks]
    file.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("interlaced", [False, True])
def test_16_bit_png(tmp_path, channels, interlaced):
    file = tmp_path / "image.png"
    write_png(file, np.random.default_rng(0).integers(0, 65536, (21, 13, channels)), interlaced)
    if channels == 1:
        assert_decodes_as_upper_bytes(file)
    else:
        assert_decodes_as_pillow(file)


def write_tiff(file, pixels, bits, space, *, tiled, planar=False, endian="<", tags=None):
    """Tiles, planes, big-endian samples and most depths, which Pillow reads but does not write."""
    height, width, channels = pixels.shape
    rows, columns = (16, 16) if tiled else (8, width)
    if tiled:
        pixels = np.pad(pixels, [(0, -height % rows), (0, -width % columns), (0, 0)])

    def packed(block):
        if bits == 16:
            return block.astype(endian + "u2").tobytes()
        digits = np.unpackbits(block.astype(np.uint8)[..., None], -1)[..., -bits:]
        return np.packbits(digits.reshape(len(block), -1), -1).tobytes()

    blocks = [
        zlib.compress(packed(plane[top : top + rows, left : left + columns]))
        for plane in np.split(pixels, channels if planar else 1, -1)
        for top in range(0, height, rows)
        for left in range(0, width, columns)
    ]
    sizes = [len(block) for block in blocks]
    starts = list(8 + np.cumsum([0, *sizes[:-1]]))
    fields = {256: [width], 257: [height], 258: [bits] * channels, 259: [8], 262: [space]}
    fields |= {277: [channels], 284: [1 + planar]} | (tags or {})
    if tiled:
        fields |= {322: [columns], 323: [rows], 324: starts, 325: sizes}
    else:
        fields |= {273: starts, 278: [rows], 279: sizes}
    body, directory = b"".join(blocks), struct.pack(endian + "H", len(fields))
    for tag, values in sorted(fields.items()):
        value = struct.pack(f"{endian}{len(values)}H", *values)
        if len(value) > 4:
            value, body = struct.pack(endian + "I", 8 + len(body)), body + value
        directory += struct.pack(endian + "HHI4s", tag, 3, len(values), value)
    head = (b"II" if endian == "<" else b"MM") + struct.pack(endian + "HI", 42, 8 + len(body))
    file.write_bytes(head + body + directory + bytes(4))


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize(
    ("channels", "bits", "space", "options"),
    [
        *[(1, bits, space, {}) for bits in (1, 2, 4, 8) for space in (0, 1)],
        *[(1, bits, 3, {"tags": {COLOUR_MAP: range(0, 85 * 3 << bits, 85)}}) for bits in (2, 4, 8)],
        (2, 8, 1, {"tags": {EXTRA_SAMPLES: [2]}}),
        *[(1, 16, 1, {"endian": endian}) for endian in "<>"],
        *[(3, 16, 2, {"endian": endian}) for endian in "<>"],
        *[(3, bits, 2, {"planar": True}) for bits in (8, 16)],
        *[(4, bits, 2, {"tags": {EXTRA_SAMPLES: [kind]}}) for bits in (8, 16) for kind in range(3)],
        (4, 8, 2, {"planar": True, "tags": {EXTRA_SAMPLES: [2]}}),
        (4, 16, 5, {}),
    ],
)
def test_tiff_layouts(tmp_path, tiled, channels, bits, space, options):
    file = tmp_path / "image.tif"
    pixels = np.random.default_rng(0).integers(0, 1 << bits, (21, 19, channels))
    write_tiff(file, pixels, bits, space, tiled=tiled, **options)
    if (channels, bits) == (1, 16):
        assert_decodes_as_upper_bytes(file)
    else:
        assert_decodes_as_pillow(file)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("TIFF", "P", {}),
        *[
            ("TIFF", "RGB", {"compression": way})
            for way in ("tiff_lzw", "tiff_adobe_deflate", "jpeg")
        ],
        ("TIFF", "P", {"compression": "packbits"}),
        ("TIFF", "1", {"compression": "group4"}),
    ],
)
def test_damaged_files(tmp_path, kind, mode, options):
    file = tmp_path / "image"
    noise().convert(mode).save(file, kind, **options)
    sound = file.read_bytes()
    for size in (len(sound) // 10, len(sound) // 2, len(sound) - 1):
        file.write_bytes(sound[:size])
        assert refusal(file).endswith(": the file is truncated")
    if options:  # Uncompressed pixels and lossy WebP's make sense whatever their bytes are.
        start, size = (40, 40) if kind == "WEBP" else (len(sound) // 20, len(sound) // 4)
        filler = b"\xff\xd9" if options.get("compression") == "jpeg" else bytes(2)
        file.write_bytes(sound[:start] + (filler * size)[:size] + sound[start + size :])
        assert refusal(file).lower().startswith(f"{file}: unreadable {kind}: ".lower())


@pytest.mark.parametrize("mode", ["F", "I", "LAB", "YCbCr"])
def test_other_tiff_samples_are_refused(tmp_path, mode):
    Image.new(mode, (4, 4)).save(tmp_path / "image.tif")
    assert "; convert it to" in refusal(tmp_path / "image.tif")


@pytest.mark.parametrize(("bits", "masks"), [(16, ()), (16, (0xF800, 0x7E0, 0x1F)), (24, ())])
def test_top_down_bmp(tmp_path, bits, masks):
    header = struct.pack(f"<IiiHHI20x{len(masks)}I", 40, 8, -5, 1, bits, len(masks), *masks)
    start = b"BM" + struct.pack("<8xI", 14 + len(header))
    (tmp_path / "image").write_bytes(start + header + np.random.default_rng(0).bytes(5 * bits))
    assert_decodes_as_pillow(tmp_path / "image")


def resizing_cases():
    yield (128, 64), (256, 128), (0, 128, 0, 64)
    yield (128, 64), (64, 32), (0, 128, 0, 64)
    yield (375, 500), (224, 224), (0, 375, 0, 500)
    yield (40, 30), (40, 7), (0, 40, 0, 30)
    yield (40, 30), (10, 12), (5, 15, 3, 15)
    yield (129, 64), (64, 32), (0, 129, 0, 64)  # The first height to be resized down first.
    yield (1, 1), (5, 3), (0, 1, 0, 1)
    yield (900, 3), (20, 20), (0, 900, 0, 3)
    yield (3, 900), (20, 20), (0, 3, 0, 900)
    random = np.random.default_rng(0)
    for _ in range(100):
        shape, size = random.integers(1, 150, (2, 2)).tolist()
        edges = [sorted(random.choice(extent + 1, 2, replace=False).tolist()) for extent in shape]
        yield shape, size, (*edges[0], *edges[1])


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_resizing(tmp_path, interpolation):
    for shape, (height, width), (top, bottom, left, right) in resizing_cases():
        image = noise(*shape)
        image.save(tmp_path / "image.ppm")
        box = (top, bottom, left, right)
        ours = probe("resize", tmp_path / "image.ppm", interpolation, height, width, *box)
        method = Image.Resampling[interpolation.upper()]
        assert_same(ours, image.resize((width, height), method, (left, top, right, bottom)))


def write_classes(root):
    shapes = [(375, 500), (500, 333), (256, 256), (61, 97), (301, 300), (259, 256)]
    files = [root / "train" / f"class{i // 3}" / f"{i}.jpg" for i in range(len(shapes))]
    for file, shape in zip([*files, root / "val/class0/0.jpg"], [*shapes, (8, 8)], strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        noise(*shape).save(file)
    return files


@pytest.mark.parametrize("shorter", [224, 232, 256])
def test_centre_crop(tmp_path, shorter):
    files = write_classes(tmp_path / "data")
    prepare = transforms.Compose([transforms.Resize(shorter), transforms.CenterCrop(224)])
    expected = np.concatenate([prepare(Image.open(file)) for file in files])
    ours = probe("evaluate", tmp_path / "data", tmp_path / "cache", 224, 224 / shorter)
    assert_same(ours, expected)


def test_h5py_reads_shards(tmp_path):
    files = write_classes(tmp_path / "data")
    probe("evaluate", tmp_path / "data", tmp_path / "cache", 8, 1)
    (pack,) = (tmp_path / "cache").iterdir()
    with h5py.File(pack / "manifest.h5") as manifest:
        assert manifest.attrs["format_version"] == 1
        assert list(manifest["class_names"].asstr()) == ["class0", "class1"]
        (name,) = manifest["train/shards/file"].asstr()
    with h5py.File(pack / name) as shard:
        assert list(shard["columns/label"]) == [0, 0, 0, 1, 1, 1]
        for i, file in enumerate(files):
            begin, end = shard["offsets"][i : i + 2]
            assert shard["images"][begin:end].tobytes() == file.read_bytes()
            assert tmp_path / "data" / shard["origins"].asstr()[i] == file


@pytest.mark.parametrize("size", [(64, 32), (30, 200)])
def test_crops_and_erasing_are_distributed_as_torchvisions(size):
    count = 4000
    ours = np.loadtxt(io.BytesIO(probe("draws", *size, count)))
    torch.manual_seed(0)
    image = torch.zeros(1, *size)
    theirs = np.zeros_like(ours)
    for row in theirs:
        row[:4] = transforms.RandomResizedCrop.get_params(image, (0.08, 1), (3 / 4, 4 / 3))
        *hole, fill = transforms.RandomErasing.get_params(image, (0.02, 0.33), (0.3, 3.3), [0])
        row[4:] = 0 if fill is image else hole
    # Kolmogorov and Smirnov's distance; equal distributions pass 0.05 once in 10,000.
    values = np.arange(max(size))[:, None, None]
    assert np.abs((ours <= values).mean(1) - (theirs <= values).mean(1)).max() < 0.05
