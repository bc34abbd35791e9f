"""Augmentation for re-identification against Pillow and torchvision."""

import itertools
import math
import subprocess
from collections import Counter

import numpy as np
import pytest
import torch
from PIL import Image, ImageEnhance, ImageOps
from scipy.stats import chisquare, ks_2samp
from torch_models import BUILD, run
from torchvision import transforms
from torchvision.transforms import functional

HEIGHT, WIDTH = 36, 24
GREY = (128, 128, 128)
FILTERS = NEAREST, BILINEAR, BICUBIC = Image.NEAREST, Image.BILINEAR, Image.BICUBIC
# All draws are seeded, so a test that passes once always does.
UNLIKELY = 1e-4


def probe(*arguments):
    command = [BUILD / "tests/reid_probe", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def picture(seed=0, height=HEIGHT, width=WIDTH, low=30, high=250):
    coarse = np.random.default_rng(seed).integers(low, high, (9, 6, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((width, height), BILINEAR)


def noise(height, width):
    return Image.fromarray(np.random.default_rng(1).integers(0, 256, (height, width, 3), np.uint8))


def affine(image, matrix, method, fill=GREY):
    return image.transform(image.size, Image.AFFINE, matrix, method, fillcolor=fill)


ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
    "sharpness": ImageEnhance.Sharpness,
}


def operations(image):
    """The probe's arguments, and what Pillow makes of the image."""
    for name in ("invert", "equalize", "autocontrast"):
        yield [name], getattr(ImageOps, name)(image)
    for name, value in (("solarize", 113.8), ("solarize", 128), ("posterize", 5), ("posterize", 8)):
        yield [name, value], getattr(ImageOps, name)(image, value)
    for (name, enhancer), factor in itertools.product(ENHANCERS.items(), (0.46, 1.54)):
        yield [name, factor], enhancer(image).enhance(factor)
    for share in (-0.1, 0.37):
        yield ["hue", share], functional.adjust_hue(image, share)
    for code, method in enumerate(FILTERS):
        for degrees in (-24, 80 / 3):
            yield ["rotate", code, degrees], image.rotate(degrees, method, fillcolor=GREY)
        for matrix in ((1, -0.15, 0, 0, 1, 0), (0.93, 0.11, -2.4, -0.2, 1.07, 3.3)):
            yield ["transform", code, *matrix], affine(image, matrix, method)


@pytest.mark.parametrize(
    "image",
    [picture(0, 128, 64), noise(301, 233), noise(2, 9), Image.new("RGB", (5, 7), (9, 200, 9))],
    ids=["smooth", "noise", "thin", "plain"],
)
def test_operations_equal_pillows(tmp_path, image):
    image.save(tmp_path / "image.ppm")
    for arguments, expected in operations(image):
        assert probe("operate", tmp_path / "image.ppm", *arguments) == expected.tobytes(), arguments


def pack(folder, images):
    (folder / "raw/bounding_box_train").mkdir(parents=True)
    for i, image in enumerate(images):
        image.save(folder / f"raw/bounding_box_train/{i + 1}_c1.png")
    run("lockstep", "pack", folder / "raw", "--out", folder / "shards", "--threads", 1)
    return folder / "shards"


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    return pack(tmp_path_factory.mktemp("one image"), [picture()])


def fed(shards, count, step=0, **augment):
    """A batch's pixels, and the views that are left for the device."""
    settings = [f"augment.{key}={value}" for key, value in augment.items()]
    settings += [f"batch={count}", "sampler.kind=permutation", f"image.size=[{HEIGHT}, {WIDTH}]"]
    pixels, views = np.split(
        np.frombuffer(probe("feed", shards, step, *settings), np.uint8),
        [count * HEIGHT * WIDTH * 3],
    )
    return pixels.reshape(count, HEIGHT, WIDTH, 3), views.view(np.int32).reshape(count, 8)


def outcomes(image, name, level, form):
    """The equally likely results of one operation of the policy."""
    if level is None:
        return [getattr(ImageOps, name.lower())(image)]
    signs, smooth = (-1, 1), (BILINEAR, BICUBIC)
    if form == "2020":
        turns = [(np.linspace(0, 30, 10)[level], NEAREST)]
        shears = [(sign * np.linspace(0, 0.3, 10)[level], BICUBIC) for sign in signs]
        bits, threshold = round(np.linspace(8, 4, 10)[level]), np.linspace(256, 0, 10)[level]
        factors = [1 + sign * np.linspace(0, 0.9, 10)[level] for sign in signs]
    else:
        turns = itertools.product((-3 * level, 3 * level), smooth)
        shears = itertools.product((-0.03 * level, 0.03 * level), smooth)
        bits, threshold, factors = 4 + int(0.4 * level), int(25.6 * level), [0.1 + 0.18 * level]
    if name == "Rotate":
        return [image.rotate(degrees, method, fillcolor=GREY) for degrees, method in turns]
    if name == "ShearX":
        return [affine(image, (1, shear, 0, 0, 1, 0), method) for shear, method in shears]
    if name in ("Posterize", "Solarize"):
        return [getattr(ImageOps, name.lower())(image, bits if name == "Posterize" else threshold)]
    return [getattr(ImageEnhance, name)(image).enhance(factor) for factor in factors]


@pytest.mark.parametrize("form", ["current", "2020"])
def test_autoaugment_gives_each_result_of_torchvisions_policy_as_often(shards, form):
    chances = Counter()
    for stages in transforms.AutoAugment(transforms.AutoAugmentPolicy.IMAGENET).policies:
        branches = [(picture(), 1 / 25)]
        for name, probability, level in stages:
            grown = []
            for image, chance in branches:
                results = outcomes(image, name, level, form)
                grown += [(result, chance * probability / len(results)) for result in results]
                grown.append((image, chance * (1 - probability)))
            branches = grown
        for image, chance in branches:
            chances[image.tobytes()] += chance
    chances = +chances
    count = 10000
    seen = Counter(image.tobytes() for image in fed(shards, count, auto=1, auto_form=form)[0])
    assert len(set(seen) ^ set(chances)) == 0
    expected = [count * chance for chance in chances.values()]
    assert chisquare([seen[image] for image in chances], expected).pvalue > UNLIKELY


def test_autoaugment_decays_as_one_that_counts_its_uses(shards):
    """In 2020 each use took 1 / 500 off the probability, if that was the run's length."""

    def changed(step, **options):
        return (fed(shards, 3000, step, auto=1, **options)[0] != picture()).any((1, 2, 3)).mean()

    probability = 1
    for _ in range(400):
        probability -= probability / 500
    ratio = changed(400, auto_decay_steps=500) / changed(400)
    assert ratio == pytest.approx(probability, abs=0.03)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
def test_padding_and_flipping_on_the_host(shards, mode):
    views = fed(shards, 60, pad=30, flip=0.5)[1]
    # An erasing colour keeps even black padding on the host.
    pixels, left = fed(shards, 60, pad=30, flip=0.5, pad_mode=mode, erase_value=[0, 0, 0])
    padded = np.asarray(transforms.Pad(30, padding_mode=mode)(picture()))
    assert not left.any()
    for ours, (flip, down, right, *_) in zip(pixels, views, strict=True):
        crop = padded[30 + down :, 30 + right :][:HEIGHT, :WIDTH]
        np.testing.assert_array_equal(ours, crop[:, ::-1] if flip else crop)


def assert_same_distribution(ours, theirs):
    for column, (one, other) in enumerate(zip(np.array(ours).T, np.array(theirs).T, strict=True)):
        assert ks_2samp(one, other, method="asymp").pvalue > UNLIKELY, column


def summaries(images):
    pixels = np.array(images, np.float32)
    change = np.abs(pixels - np.asarray(picture()))
    places = pixels[:, [0, 3, 18, 30], [0, 20, 12, 5]].reshape(len(pixels), -1)
    spread = np.ptp(pixels, axis=3).mean((1, 2))
    return np.c_[pixels.mean((1, 2)), pixels.std((1, 2)), change.mean((1, 2)), spread, places]


def aug_mix(image, form, random):
    def disturb(x):
        level, sign = random.uniform(0.1, 1), random.choice([-1, 1])

        def move(*matrix):
            return affine(x, matrix, BILINEAR, 0)

        choices = [
            lambda: ImageOps.autocontrast(x),
            lambda: ImageOps.equalize(x),
            lambda: ImageOps.posterize(x, 4),
            lambda: move(1, 0.03 * sign * level, 0, 0, 1, 0),
            lambda: move(1, 0, 0, 0.03 * sign * level, 1, 0),
        ]
        if form == "2020":
            choices += [lambda e=e: e(x).enhance(0.1 + 0.18 * level) for e in ENHANCERS.values()]
        else:
            choices += [
                lambda: x.rotate(sign * int(3 * level), BILINEAR),
                lambda: ImageOps.solarize(x, 256 - int(25.6 * level)),
                lambda: move(1, 0, sign * int(level * WIDTH / 30), 0, 1, 0),
                lambda: move(1, 0, 0, 0, 1, sign * int(level * HEIGHT / 30)),
            ]
        return random.choice(choices)()

    concentration, deepest = (1, 3) if form == "2020" else (0.1, 1)
    mix = 0
    for weight in random.dirichlet([concentration] * 3):
        chain = image
        for _ in range(random.integers(deepest) + 1):
            chain = disturb(chain)
        mix += weight * np.asarray(chain)
    share = random.beta(concentration, concentration)
    return ((1 - share) * np.asarray(image) + share * mix).astype(np.uint8)


@pytest.mark.parametrize(
    ("options", "transform"),
    [
        (
            {"jitter": 0.7, "brightness": 0.3, "contrast": 0.5, "saturation": 1.2, "hue": 0.1},
            transforms.RandomApply([transforms.ColorJitter(0.3, 0.5, 1.2, 0.1)], 0.7),
        ),
        ({"affine": "true"}, transforms.RandomAffine(10, scale=(0.9, 1.1), shear=0.1)),
    ],
    ids=["jitter", "affine"],
)
def test_distributed_as_torchvisions(shards, options, transform):
    torch.manual_seed(0)
    image = picture()
    theirs = [transform(image) for _ in range(2000)]
    assert_same_distribution(summaries(fed(shards, 2000, **options)[0]), summaries(theirs))


@pytest.mark.parametrize("form", ["current", "2020"])
def test_augmix_is_distributed_as_numpys(shards, form):
    random, image = np.random.default_rng(0), picture()
    theirs = [aug_mix(image, form, random) for _ in range(2000)]
    assert_same_distribution(
        summaries(fed(shards, 2000, mix=1, mix_form=form)[0]), summaries(theirs)
    )


def upright_rectangles(count, areas, least_aspect):
    """Top, left, height and width, as Zhong et al. draw them."""
    random, found = np.random.default_rng(0), []
    while len(found) < count:
        area = random.uniform(*areas) * HEIGHT * WIDTH
        aspect = random.uniform(least_aspect, 1 / least_aspect)
        height, width = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if height < HEIGHT and width < WIDTH:
            found.append(
                [*random.integers([HEIGHT - height + 1, WIDTH - width + 1]), height, width]
            )
    return found


def rectangle_of(mask):
    rows, columns = np.nonzero(mask)
    height, width = np.ptp(rows) + 1, np.ptp(columns) + 1
    assert mask.sum() == height * width
    return [rows.min(), columns.min(), height, width]


def test_erasing_of_2020_in_a_colour_of_its_own(shards):
    options = {"erase": 1, "erase_form": "2020", "erase_area": [0.02, 0.4]}
    pixels, views = fed(shards, 2000, erase_value=[1, 0, 0.2], **options)
    holes = [rectangle_of(mask) for mask in (pixels == (255, 0, 51)).all(3)]
    assert not views.any()
    assert_same_distribution(holes, upright_rectangles(2000, (0.02, 0.4), 0.3))
    np.testing.assert_array_equal(holes, fed(shards, 2000, **options)[1][:, 3:7])


def test_patches_are_parts_of_any_image_and_half_are_mirrored(tmp_path):
    # Each pixel tells its row, its column and its image.
    rows, columns = np.indices((HEIGHT, WIDTH), np.uint8)
    images = [np.dstack([rows, columns, np.full_like(rows, i)]) for i in range(50)]
    shards = pack(tmp_path, [Image.fromarray(image) for image in images])
    plain, patched = fed(shards, 3000)[0], fed(shards, 3000, patch=0.6)[0]
    places, sources, donors, mirrored = [], [], [], []
    for mask, image in zip(plain[..., 2] != patched[..., 2], patched, strict=True):
        if mask.any():
            *_, height, width = place = rectangle_of(mask)
            patch = image[mask].reshape(height, width, 3)
            top, left, donor = patch.min((0, 1))
            mirrored.append(patch[0, 0, 1] != left)
            part = images[donor][top:, left:][:height, :width]
            assert np.array_equal(patch, part[:, ::-1] if mirrored[-1] else part)
            places.append(place)
            sources.append([top, left, height, width])
            donors.append(donor)
    assert len(places) == pytest.approx(3000 * 0.6 * 49 / 50, rel=0.05)
    assert np.mean(mirrored) == pytest.approx(0.5, abs=0.05)
    assert len(set(donors)) == 50
    for rectangles in (places, sources):
        assert_same_distribution(rectangles, upright_rectangles(2000, (0.01, 0.5), 0.1))
