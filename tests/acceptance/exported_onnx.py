#!/usr/bin/env python3
"""Usage: tests/acceptance/exported_onnx.py MODEL IMAGE... [-- OPTION...]

Exports MODEL as ONNX, and compares what examples/run_onnx.py finds in the images, in batches of 1
and 3, with what `lockstep predict` does. Both commands get the options. For text, the images must
be of one size. Needs the packages of tests/peers/requirements.txt.
"""

import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
from onnx_agreement import agreeing, compare, load


def main():
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    if split < 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        results = compare(sys.argv[1], sys.argv[2:split], Path(folder), *sys.argv[split + 1 :])
        task = load(Path(folder, "model.onnx")).task
    failed = False
    for batch, (gaps, count) in results.items():
        same = agreeing(gaps, task)
        pixels, score = gaps[same].max(0, initial=0)
        print(
            f"batch {batch}: {len(gaps)} findings, and {count} by ONNX Runtime; "
            f"{same.sum()} agree, within {pixels:.2g} pixels and {score:.1e} of their value"
        )
        failed |= same.sum() < 0.98 * max(len(gaps), count, 1)
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
