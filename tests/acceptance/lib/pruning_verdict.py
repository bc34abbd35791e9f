"""Judges the folder that bccd_pruning.sh has filled."""

import sys
from pathlib import Path

import h5py
from opencv_darknet import errors_against_opencv

work = Path(sys.argv[1])
parameters, ap50 = {}, {}
for run in ("dense", "sparse", "pruned", "tuned"):
    with h5py.File(work / run / "checkpoint.h5") as checkpoint:
        model = checkpoint["model"]
        parameters[run] = sum(model[name].size for name in model if "running" not in name)
    with h5py.File(work / f"{run}-test.h5") as results:
        ap50[run] = results["eval/AP50"][0]
    print(f"{run:8}{parameters[run]:8} parameters, test AP50 {ap50[run]:.4f}")

removed, lost = 1 - parameters["tuned"] / parameters["dense"], ap50["dense"] - ap50["tuned"]
print(f"{removed:.1%} of the parameters went, and {lost:.4f} of AP50")

# OpenCV's batch norm adds 1e-6 to the variance, where Darknet's adds 1e-5.
weights, evened = work / "tuned.weights", work / "evened.weights"
numbers = weights.read_bytes()
with h5py.File(work / "tuned/checkpoint.h5") as checkpoint:
    for name, variance in checkpoint["model"].items():
        if name.endswith("running_var"):
            numbers = numbers.replace(variance[...].tobytes(), (variance[...] + 9e-6).tobytes())
evened.write_bytes(numbers)
for words, theirs in [("as it is", weights), ("with Darknet's epsilon", evened)]:
    corners, scores = errors_against_opencv(weights, 192, 256, theirs)
    print(f"OpenCV, {words}, differs by {corners:.1e} in corners and {scores:.1e} in scores")
sys.exit(0 if removed >= 0.7 and lost <= 0.02 and max(corners, scores) < 1e-3 else 1)
