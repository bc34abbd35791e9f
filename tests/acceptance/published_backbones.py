#!/usr/bin/env python3
"""Usage: tests/acceptance/published_backbones.py [HUB_NAME]...

Gives Lockstep published models by name alone, and fails unless its outputs are within 1e-4 of
timm's or transformers': on a photo that each side prepares in its own way, and at another size.
Downloads about 700 MB, and needs tests/peers/requirements.txt.
"""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
from hub_models import Timm, Transformers, differences

NAMES = [
    "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k",
    "timm/convnext_atto.d2_in1k",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "facebook/dinov2-with-registers-small",
    "microsoft/resnet-50",
]


def main(names):
    worst = 0
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            peer = Timm if name.startswith("timm/") else Transformers
            size = (168, 280) if "dinov2" in name else (160, 288)
            own, other = differences(peer, name, Path(folder), size)
        print(f"{name}: {own:.1e} at its own size, {other:.1e} at {size[0]}x{size[1]}", flush=True)
        worst = max(worst, own, other)
    return 0 if worst < 1e-4 else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or NAMES))
