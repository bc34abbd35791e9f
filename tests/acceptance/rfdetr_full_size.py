#!/usr/bin/env python3
"""Usage: tests/acceptance/rfdetr_full_size.py

Compares RF-DETR Nano at its real size with transformers', on random weights: the outputs, and in
training the matches, the loss's terms and the gradients. It takes about two minutes.

Needs the packages of tests/peers/requirements.txt, and a build with the tests.
"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "peers"))

from rfdetr_agreement import Pair

with tempfile.TemporaryDirectory() as folder:
    pair = Pair(Path(folder), 384, [9], 0.02, {})
    outputs = pair.output_errors()
    (differing, pairs), terms, gradients = pair.training_errors()
worst = max(gradients, key=gradients.get)
print(f"corners and logits differ by {outputs}; {differing} queries differ among {pairs} pairs")
print(f"terms {terms}; worst gradient {gradients[worst]:.1e}, of {worst}")
assert max(outputs) < 1e-4
assert differing == 0
assert max(terms.values()) < 1e-5
assert gradients[worst] < 1e-4
