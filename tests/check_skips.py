"""Usage: python3 tests/check_skips.py RESULTS.xml...

Fails if these JUnit files, from CTest or pytest, hold a skipped test that is not expected.
"""

import re
import sys
from pathlib import Path
from xml.etree import ElementTree

EXPECTED = {
    "sim.device.CudaDevice.ResNetConvolutionsMatchTheCpuAtFullSize": "needs a real GPU",
    "data.ranks_1/Ranks.RefuseSourcesThatDiffer": "runs on 2, 3 and 5 ranks",
    "tools.ranks_1/Networks.AreMeasuredByPlainTcp": "runs on 2, 3 and 5 ranks",
}


def skipped(case):
    """The names of what a test case skipped."""
    name, group = case.get("name"), case.get("classname")
    if case.find("skipped") is not None or case.get("status") == "disabled":
        return [name if group in (name, "") else f"{group}.{name}"]
    # To CTest, an MPI job is one test, and what GoogleTest skips in it shows only in its output.
    within = re.findall(r"^\[  SKIPPED \] (\S+\.\S+) \(", case.findtext("system-out", ""), re.M)
    return [f"{name}/{test}" for test in within]


def main(files):
    if missing := [file for file in files if not Path(file).exists()]:
        return f"Some tests did not run at all: there is no {' or '.join(missing)}."
    cases = [case for file in files for case in ElementTree.parse(file).iter("testcase")]
    names = [name for case in cases for name in skipped(case)]
    for name in names:
        reason = EXPECTED.get(name)
        print(f"Skipped {name}: {reason}." if reason else f"UNEXPECTED SKIP: {name}")
    return int(not set(names) <= set(EXPECTED))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if len(sys.argv) > 1 else __doc__)
