"""Usage: python3 tests/acceptance/text_memory.py [LOCKSTEP]

Evaluates a thin DBNet on 50 and on 500 images, each of a size of its own after resizing, and on a
5000x7000 scan. Prints each evaluation's peak memory. Fails if ten times as many sizes take over a
quarter more, or if the scan takes over a GiB.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RECIPE = {"task": "text", "batch": 2, "steps": 1, "image.size": [64, 64], "eval.short_side": 0}
RECIPE |= {"model.width": 4, "model.fpn_channels": 8}


def write_dataset(folder, sizes):
    folder.mkdir()
    word = json.dumps([{"points": [[2, 2], [30, 2], [30, 20], [2, 20]]}])
    for i, (height, width) in enumerate([(64, 64), *sizes]):
        row = bytes(x * 7 % 256 for x in range(width))
        (folder / f"{i}.pgm").write_bytes(b"P5\n%d %d\n255\n" % (width, height) + row * height)
    (folder / "train.txt").write_text(f"0.pgm\t{word}\n")
    (folder / "val.txt").write_text("".join(f"{i + 1}.pgm\t{word}\n" for i in range(len(sizes))))


def main(program, folder):
    def peak_mib(*arguments):
        process = subprocess.Popen(
            [program, *arguments, "--threads", "1"], cwd=folder, stdout=subprocess.DEVNULL
        )
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, arguments
        return usage.ru_maxrss / 1024

    every = [(32 * down, 32 * across) for down in range(1, 130) for across in range(1, 130)]
    smallest = sorted(every, key=lambda size: size[0] * size[1])[:500]
    # Both sets hold the largest.
    sets = {"50 sizes": smallest[9::10], "500 sizes": smallest, "scan": [(7000, 5000)]}
    (folder / "recipe.yaml").write_text(json.dumps(RECIPE))
    peaks = {}
    for name, sizes in sets.items():
        write_dataset(folder / f"raw {name}", sizes)
        peak_mib("pack", f"raw {name}", "--out", name)
        if not peaks:
            peak_mib("train", "recipe.yaml", "--data", name, "--out", "run", "--device", "cpu")
        start = time.monotonic()
        peaks[name] = peak_mib("eval", "run", "--data", name, "--out", "eval.h5", "--device", "cpu")
        print(f"{name}: {peaks[name]:.0f} MiB, {time.monotonic() - start:.0f} s", flush=True)
    return 0 if peaks["500 sizes"] < 1.25 * peaks["50 sizes"] and peaks["scan"] < 1024 else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lockstep = Path(sys.argv[1] if len(sys.argv) > 1 else "build/lockstep").resolve()
        sys.exit(main(lockstep, Path(scratch)))
