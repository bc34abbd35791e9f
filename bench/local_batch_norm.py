"""Usage: python bench/local_batch_norm.py IMAGE_FOLDER RESNET18.safetensors

Measures, with PyTorch, what a trainer changes when each GPU normalises its own two images instead
of the whole batch: 16 crops of 640x640, through a ResNet-18 with ImageNet weights.
"""

import sys
from pathlib import Path

import torch
import torchvision
from safetensors.torch import load_file
from torchvision.transforms import v2

BATCH = 16


def main(folder: Path, weights: Path) -> None:
    torch.manual_seed(0)
    prepare = v2.Compose(
        [
            v2.RandomCrop(640, pad_if_needed=True),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    files = sorted(folder.glob("*.jpg"))
    chosen = [files[i] for i in torch.randperm(len(files))[:BATCH]]
    whole = torch.stack([prepare(torchvision.io.decode_image(str(f), "RGB")) for f in chosen])
    pairs = list(whole.split(2))
    model = torchvision.models.resnet18()
    model.load_state_dict(load_file(weights))
    for name, module in list(model.named_children())[:8]:
        whole, pairs = module(whole), [module(pair) for pair in pairs]
        if name.startswith("layer"):
            change = (torch.cat(pairs) - whole).norm() / whole.norm()
            print(f"C{int(name[-1]) + 1} changes by {change:.0%} of its norm")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with torch.no_grad():
        main(Path(sys.argv[1]), Path(sys.argv[2]))
