#!/usr/bin/env python3
"""Writes a small folder in Market-1501's layout, with nothing but Python's standard library.

A person is a stack of coloured bands, and each of their pictures adds its own noise.
"""

import argparse
import random
import struct
import zlib
from pathlib import Path

HEIGHT, WIDTH, BANDS = 32, 16, 4
# A folder, its people, and the camera of each of their pictures.
SPLITS = [
    ("bounding_box_train", range(1, 41), [1, 1, 2, 2, 3, 4]),
    ("query", range(101, 124), [1, 2]),
    ("bounding_box_test", range(101, 131), [1, 2, 3, 4, 5]),
]


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(rows: list[bytes]) -> bytes:
    header = struct.pack(">IIBBBBB", WIDTH, HEIGHT, 8, 2, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = [chunk(b"IHDR", header), chunk(b"IDAT", pixels), chunk(b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


def picture(person: int, noise: random.Random) -> bytes:
    clothes = random.Random(person)
    bands = [[clothes.randrange(160) for _ in range(3)] * WIDTH for _ in range(BANDS)]
    rows = [bands[y * BANDS // HEIGHT] for y in range(HEIGHT)]
    return png([bytes(value + noise.randrange(96) for value in row) for row in rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    noise = random.Random(0)
    for split, people, cameras in SPLITS:
        (folder / split).mkdir(parents=True)
        for person in people:
            for frame, camera in enumerate(cameras):
                name = f"{person:04d}_c{camera}s1_{frame:06d}_00.png"
                (folder / split / name).write_bytes(picture(person, noise))


if __name__ == "__main__":
    main()
