"""Usage: python notebook.py DATASET STEPS

Executes a notebook that uses the installed package, here, and saves it as cells.ipynb.
"""

import shutil
import sys
from pathlib import Path

import nbclient
import nbformat

data, steps = Path(sys.argv[1]), int(sys.argv[2])
Path("cells").symlink_to(data)
for name, file in zip(("a.jpg", "b.jpg"), sorted(data.rglob("*.jpg")), strict=False):
    shutil.copy(file, name)

CELLS = {
    "import": """\
import json, sys
import lockstep, numpy, PIL.Image
assert lockstep.__file__.startswith(sys.prefix)
PIL.Image.open("b.jpg").save("b.png")
array = numpy.asarray(PIL.Image.open("b.png"))""",
    "train": 'run = lockstep.train("detect/small", data="cells", out="run", ranks=2, '
    f'set={{"steps": {steps}}})',
    "history": "run.history",
    "metrics": "run.metrics",
    "report": "run",
    "predict": 'found = lockstep.Model("run").predict(["a.jpg", array])\nfound',
    "command": "!lockstep predict run a.jpg b.png --out found",
    "compare": """\
written = json.load(open("found/predictions.json"))["images"]
for ours, theirs in zip(found, written, strict=True):
    items = theirs["found"]
    assert items and ours.classes == [item["class"] for item in items]
    assert numpy.array_equal(ours.scores, numpy.float32([item["score"] for item in items]))
    assert numpy.array_equal(ours.boxes, numpy.float32([item["box"] for item in items]))
print(sum(len(each.boxes) for each in found), "boxes have the bits of the command's.")""",
}

cells = {name: nbformat.v4.new_code_cell(code) for name, code in CELLS.items()}
notebook = nbformat.v4.new_notebook(cells=list(cells.values()))
nbclient.NotebookClient(notebook).execute()
nbformat.write(notebook, "cells.ipynb")

outputs = {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}
printed = "".join(output.text for output in outputs["train"])
assert "\r[#" in printed, "There is no progress bar."
assert "2 ranks" in printed
assert f"<th>{steps}</th>" in outputs["history"][0].data["text/html"]
assert "<table" in outputs["metrics"][0].data["text/html"]
assert "Lockstep report" in outputs["report"][0].data["text/html"]
print(outputs["metrics"][0].data["text/plain"])
print(outputs["compare"][0].text, end="")
