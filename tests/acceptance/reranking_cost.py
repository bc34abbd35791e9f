"""Prints the CPU time and peak memory of ranking generated features, on one rank and one thread.

Usage: reranking_cost.py BUILD QUERIES GALLERY WIDTH [KEY=VALUE]...
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

IMAGES_OF_AN_IDENTITY = 25


def write_clusters(file: Path, count: int, width: int) -> None:
    random = np.random.default_rng(0)
    identities = count // IMAGES_OF_AN_IDENTITY
    labels = random.integers(identities, size=count, dtype=np.int32)
    features = random.standard_normal((count, width), np.float32)
    features += 0.65 * random.standard_normal((identities, width), np.float32)[labels]
    cameras = random.integers(6, size=count, dtype=np.int32)
    save_file({"features": features, "labels": labels, "cameras": cameras}, file)


def main() -> None:
    if len(sys.argv) < 5:
        sys.exit(__doc__)
    build, queries, gallery, width, *settings = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "features.safetensors"
        write_clusters(file, int(queries) + int(gallery), int(width))
        timed = ["/usr/bin/time", "--format", "%U s user, %S s system, peak %M KiB"]
        subprocess.run(
            [*timed, f"{build}/tests/reid_probe", "rank", file, queries, *settings], check=True
        )


if __name__ == "__main__":
    main()
