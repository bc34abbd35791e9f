#!/usr/bin/env python3
"""Measures the step-time targets of docs/performance.md, beside PyTorch in the same run.

Prints a Markdown table, a row at a time, and exits with 1 if a target is missed. It needs a Python
with torch, torchvision, transformers and SciPy.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Our recipe and settings for each model of pytorch_peer.py and rfdetr_peer.py.
MODELS = {
    "bot-r50": ["reid/bot-r50.yaml"],
    "mgn-r50": [
        "reid/mgn-r50-ibn.yaml",
        "model.ibn=false",
        "model.pool=average",
        "model.classifier=linear",
    ],
    "resnet50": ["classify/resnet50.yaml"],
    "vit-s": ["../bench/vit-s.yaml"],
    "rfdetr-nano": ["detect/rfdetr-nano.yaml", "model.weights=none", "augment.size_steps=0"],
}
# By the recipe's folder.
REHEARSAL = {
    "reid": ["model.backbone=resnet18", "model.width=4", "image.size=[32,32]", "batch=32"],
    "classify": ["model.backbone=resnet8", "image.size=[16,16]", "batch=8"],
    "bench": ["model.width=32", "model.depth=1", "image.size=[32,32]", "batch=8"],
    "detect": [
        *("model.width=32", "model.depth=1", "model.maps=[1]", "image.size=[64,64]", "batch=8"),
        *("model.decoder.width=64", "model.decoder.hidden=32", "model.decoder.queries=8"),
        "model.decoder.groups=1",
    ],
}

Figures = dict[str, float]


@dataclass
class Row:
    measure: str
    ours: float
    yardstick: float
    unit: str
    # The most that ours may be of the yardstick.
    most: float

    def met(self) -> bool:
        return self.ours <= self.most * self.yardstick

    def line(self, *, judged: bool) -> str:
        figures = " | ".join(f"{value:,.1f} {self.unit}" for value in (self.ours, self.yardstick))
        verdict = ("met" if self.met() else "missed") if judged else "rehearsed"
        ratio = self.ours / self.yardstick
        return f"| {self.measure} | {figures} | {ratio:.2f} | {self.most:.2f} | {verdict} |"


def figures_of(command: Sequence[str | Path], **variables: str) -> Figures:
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    figures: Figures = json.loads(done.stdout)
    return figures


def on_cores(count: int) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))]


@dataclass
class Bench:
    program: Path
    device: str
    rehearsal: bool

    def ours(
        self, model: str, *options: str, launcher: Sequence[str] = (), **variables: str
    ) -> Figures:
        recipe, *settings = MODELS[model]
        if self.rehearsal:
            settings += REHEARSAL[Path(recipe).parent.name]
        command = [*launcher, str(self.program), "bench", str(ROOT / "inputs" / recipe), "--json"]
        command += ["--device", self.device, *options, *(f"--set={word}" for word in settings)]
        return figures_of(command, **variables)

    def step(self, model: str, *options: str, launcher: Sequence[str] = ()) -> float:
        steps = ["--warmup=20", "--steps=200"]
        if self.device == "cpu" or self.rehearsal:
            steps = ["--warmup=1", "--steps=5"]
        return self.ours(model, *steps, *options, launcher=launcher)["ms_per_step"]

    def peer(self, model: str, mode: str, *options: str, launcher: Sequence[str] = ()) -> Figures:
        if self.rehearsal:
            model, mode, options = "bot-r50", "tuned", ("--batch=2",)
        script, *words = ["pytorch_peer.py", model, "--modes", mode]
        if model.startswith("rfdetr-"):
            script, *words = ["rfdetr_peer.py", model.removeprefix("rfdetr-")]
        device = "cpu" if self.rehearsal else self.device
        command = [*launcher, sys.executable, str(ROOT / "bench" / script), *words]
        return figures_of([*command, "--device", device, *options])

    def seconds_to_first_step(self, cache: str) -> float:
        began = time.perf_counter()
        self.ours("bot-r50", "--warmup=0", "--steps=1", XDG_CACHE_HOME=cache)
        return time.perf_counter() - began


def cpu_rows(bench: Bench) -> Iterator[Row]:
    two = on_cores(2)
    os.environ["OMP_NUM_THREADS"] = "2"
    ours = bench.step("bot-r50", "--threads=2", launcher=two)
    theirs = bench.peer("bot-r50", "compiled", launcher=two)["ms_per_step"]
    yield Row("bot-r50 on two cores, against `compiled`", ours, theirs, "ms", 1 / 2.3)
    mpirun = [*two, "mpirun", "--allow-run-as-root", "--bind-to", "none", "-np", "2"]
    split = bench.step("bot-r50", "--threads=1", launcher=mpirun)
    yield Row("2 ranks of 1 thread, against 1 rank of 2", split, ours, "ms", 1.1)
    yield vit_row(bench)
    yield rfdetr_row(bench)


def vit_row(bench: Bench) -> Row:
    """On the CPU, with a batch that two cores get through in seconds."""
    if bench.device == "cuda":
        ours, theirs = bench.step("vit-s"), bench.peer("vit-s", "compiled")["ms_per_step"]
        return Row("vit-s, against `compiled`", ours, theirs, "ms", 1 / 1.1)
    two = on_cores(2)
    os.environ["OMP_NUM_THREADS"] = "2"
    ours = bench.step("vit-s", "--threads=2", "--set=batch=32", launcher=two)
    theirs = bench.peer("vit-s", "compiled", "--batch=32", launcher=two)["ms_per_step"]
    return Row("vit-s on two cores, against `compiled`", ours, theirs, "ms", 1 / 1.2)


def rfdetr_row(bench: Bench) -> Row:
    model = "rfdetr-nano"
    if bench.device == "cuda":
        ours, theirs = bench.step(model), bench.peer(model, "stock")["ms_per_step"]
        return Row(f"{model}, against transformers", ours, theirs, "ms", 1 / 2)
    two = on_cores(2)
    os.environ["OMP_NUM_THREADS"] = "2"
    ours = bench.step(model, "--threads=2", "--set=batch=4", launcher=two)
    theirs = bench.peer(model, "stock", "--batch=4", launcher=two)["ms_per_step"]
    return Row(f"{model} on two cores, against transformers", ours, theirs, "ms", 1 / 1.3)


def model_rows(bench: Bench, model: str, ours: float) -> Iterator[Row]:
    for mode, speed in ("compiled", 1.3), ("stock", 2.5):
        theirs = bench.peer(model, mode)["ms_per_step"]
        yield Row(f"{model}, against `{mode}`", ours, theirs, "ms", 1 / speed)
    memory = bench.ours(model, "--warmup=0", "--steps=1")["memory_mib"]
    peak = bench.peer(model, "tuned").get("peak_mib", float("nan"))
    yield Row(f"{model}'s memory, against `tuned`", memory, peak, "MiB", 0.9)


def gpu_rows(bench: Bench, market: str | None) -> Iterator[Row]:
    """Those of bot-r50 come first, since time on a GPU may run out."""
    step = bench.step("bot-r50")
    yield from model_rows(bench, "bot-r50", step)
    yield vit_row(bench)
    one_lane = min(bench.step("bot-r50", f"--set=lanes={lanes}") for lanes in ("1", "ranks"))
    yield Row("8 lanes, against 1", step, one_lane, "ms", 1.05)
    share = bench.step("bot-r50", "--ranks=8")
    theirs = bench.peer("bot-r50", "graph", "--batch=8")["ms_per_step"]
    yield Row("One rank of 8, against `graph`", share, theirs, "ms", 1 / 1.3)
    if market:
        steps_fed = "--steps=2" if bench.rehearsal else "--steps=1000"
        fed = bench.ours("bot-r50", "--data", market, steps_fed, launcher=on_cores(4))["ms_mean"]
        yield Row("From shards on 4 cores, against resident", fed, step, "ms", 1.05)
    with tempfile.TemporaryDirectory() as cache:
        yield Row("Launch to first step", bench.seconds_to_first_step(cache), 5, "s", 1)
    for model in "mgn-r50", "resnet50":
        yield from model_rows(bench, model, bench.step(model))
    yield rfdetr_row(bench)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--program", type=Path, default=ROOT / "build/lockstep")
    parser.add_argument("--market", metavar="DIR", help="Market-1501, for the row on loading")
    parser.add_argument(
        "--rehearse", action="store_true", help="small, with no GPU; judges nothing"
    )
    parser.add_argument("--vit", action="store_true", help="only the row of ViT-S")
    parser.add_argument("--rfdetr", action="store_true", help="only the row of RF-DETR")
    args = parser.parse_args()
    on_cpu = args.rehearse and args.program.name != "lockstep-sim"
    bench = Bench(args.program, "cpu" if on_cpu else args.device, args.rehearse)

    print("| Measure | Lockstep | Yardstick | Ratio | At most | |\n|---|---|---|---|---|---|")
    missed = False
    rows = cpu_rows(bench) if args.device == "cpu" else gpu_rows(bench, args.market)
    chosen = [row(bench) for row, on in ((vit_row, args.vit), (rfdetr_row, args.rfdetr)) if on]
    for row in chosen or rows:
        print(row.line(judged=not args.rehearse), flush=True)
        missed |= not row.met()
    sys.exit(missed and not args.rehearse)


if __name__ == "__main__":
    main()
