"""The measurements of cold_loading.sh. Arguments: PROGRAM FOLDER IMAGES THREADS."""

import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = 10
BATCH = 64
ROUNDS = 3
RECIPE = f"""
task: classify
batch: {BATCH}
steps: 1
image: {{size: [8, 8]}}
model: {{backbone: resnet8}}
"""


@dataclass
class Measurement:
    images_per_second: float
    peak_rss: int
    peak_cached: int
    read_from_disk: int
    sleeps: int


def make_shards(program: str, folder: Path, images: int) -> Path:
    """Of 500 x 375 pixels and about 110 kB each, as ImageNet's are on average."""
    random = np.random.default_rng(0)
    source = folder / "source"
    source.mkdir(parents=True)
    for label in range(CLASSES):
        jpeg = io.BytesIO()
        noise = random.integers(0, 256, (375, 500, 3), dtype=np.uint8)
        Image.fromarray(noise).save(jpeg, "JPEG", quality=74)
        with tarfile.open(source / f"n{label}.tar", "w") as archive:
            for number in range(images // CLASSES):
                member = tarfile.TarInfo(f"{number}.JPEG")
                member.size = len(jpeg.getvalue())
                archive.addfile(member, io.BytesIO(jpeg.getvalue()))
    subprocess.run([program, "pack", source, "--out", folder / "shards"], check=True)
    return folder / "shards"


def cached_bytes(files: list[Path]) -> int:
    listing = subprocess.check_output(["fincore", "--bytes", "--noheadings", "-o", "RES", *files])
    return sum(map(int, listing.split()))


def evict(files: list[Path]) -> None:
    for file in files:
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def warm(files: list[Path]) -> None:
    for file in files:
        with file.open("rb") as stream:
            while stream.read(1 << 20):
                pass


def measure(command: list[str], files: list[Path], cache: int | None) -> Measurement:
    """With `cache`, all of the shards are evicted whenever they take half of it."""
    if cache is None:
        warm(files)
    else:
        evict(files)
    peak_cached = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            cached = cached_bytes(files)
            peak_cached = max(peak_cached, cached)
            if cache is not None and cached > cache / 2:
                evict(files)
            time.sleep(0.1)
        assert process.stdout is not None
        report = json.load(process.stdout)
    usage = ended[2]
    return Measurement(
        report["loader"]["uncached"]["images_per_second"],
        usage.ru_maxrss << 10,
        peak_cached,
        usage.ru_inblock * 512,
        usage.ru_nvcsw,
    )


def summarise(name: str, runs: list[Measurement]) -> Measurement:
    rates = sorted(run.images_per_second for run in runs)
    whole = Measurement(
        statistics.median(rates),
        max(run.peak_rss for run in runs),
        max(run.peak_cached for run in runs),
        min(run.read_from_disk for run in runs),
        min(run.sleeps for run in runs),
    )
    print(
        f"{name}: {whole.images_per_second:.0f} images/s ({rates[0]:.0f} to {rates[-1]:.0f}), "
        f"peak RSS {whole.peak_rss >> 20} MiB, at most {whole.peak_cached >> 20} MiB cached, "
        f"{whole.read_from_disk >> 20} MiB from disk, {whole.sleeps} sleeps"
    )
    return whole


def main(program: str, folder: Path, images: int, threads: int) -> None:
    recipe = folder / "recipe.yaml"
    recipe.write_text(RECIPE)
    shards = make_shards(program, folder, images)
    files = sorted(shards.glob("*.shard.h5"))
    size = sum(file.stat().st_size for file in files)
    steps = images // BATCH // 4
    command = [program, "bench", str(recipe), "--data", str(shards), "--json", "--loader-only"]
    command += ["--image-cache", "off", "--threads", str(threads), "--steps", str(steps)]

    # In turns, so that other work on the machine disturbs both alike.
    pairs = [
        (measure(command, files, None), measure(command, files, size // 10)) for _ in range(ROUNDS)
    ]
    print(f"{size >> 20} MiB of shards, {steps} steps of {BATCH}")
    cached = summarise("all cached", [pair[0] for pair in pairs])
    cold = summarise("a tenth cached", [pair[1] for pair in pairs])
    faults = {
        "the cache was not held to a tenth": cold.peak_cached > size / 10,
        "cold reads cost the rate": cold.images_per_second < 0.85 * cached.images_per_second,
        "memory is not bounded": cold.peak_rss > size / 10,
    }
    if any(faults.values()):
        sys.exit("Failed: " + "; ".join(fault for fault, found in faults.items() if found))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
