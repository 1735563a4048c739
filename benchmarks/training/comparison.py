"""Alternating rounds of Lockstep and PyTorch, and the table that reports them."""

import re
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import torch

from contenders import CORES, Inputs, PyTorch, Trial, measure_rates, train_with_lockstep
from floor import measure_floor
from peer.settings import BF16_LOSS_TOLERANCE, LOSS_TOLERANCE
from workloads import ADAMW, Setting

HEADER = """\
| Workload | Workers | Lockstep ms | PyTorch ms | Speed-up (range) | Floor ms | Over floor \
| Peak MiB | Loss gap |
| --- | --- | --- | --- | --- | --- | --- | --- | --- |"""


def machine(setting: Setting) -> str:
    if setting.device == "cuda":
        return f"{setting.precision} on {torch.cuda.get_device_name()}, PyTorch {torch.__version__}"
    cpu = dict(re.findall(r"^(.*?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    name = "{} (family {}, model {})".format(*map(cpu.get, ("model name", "cpu family", "model")))
    vectors = torch.backends.cpu.get_cpu_capability()
    return f"{setting.precision} on {CORES} cores of {name}, {vectors}, PyTorch {torch.__version__}"


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Comparison:
    inputs: Inputs
    workers: int
    mode: str
    ours: list[Trial]
    theirs: list[Trial]
    floors: list[float]  # Of each round, or none.
    loss_gap: float  # The largest relative difference of any compared step.
    compared_steps: int

    @property
    def losses_match(self) -> bool:
        exact = self.inputs.setting.precision == "f32"
        return self.loss_gap <= (LOSS_TOLERANCE if exact else BF16_LOSS_TOLERANCE)

    def rounds(self) -> list[list[float]]:
        """Lockstep's step times, and PyTorch's."""
        warmup = self.inputs.workload.warmup
        return [[trial.step_time(warmup) for trial in side] for side in (self.ours, self.theirs)]

    def speed_up(self) -> float:
        ours, theirs = map(median, self.rounds())
        return theirs / ours

    def row(self) -> str:
        sides, rounds = (self.ours, self.theirs), self.rounds()
        floor = median(self.floors) if self.floors else None
        ratios = [theirs / ours for ours, theirs in zip(*rounds, strict=True)]
        ours, theirs = map(median, rounds)
        speed_up = f"{self.speed_up():.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
        cells = [
            f"`{self.inputs.name}`",
            str(self.workers),
            milliseconds(ours),
            f"{milliseconds(theirs)} ({self.mode})",
            speed_up if self.losses_match else "none: the losses differ",
            milliseconds(floor) if floor else "–",
            f"{ours / floor:.2f} / {theirs / floor:.2f}" if floor else "–",
            " / ".join(str(max(trial.peak_bytes for trial in side) >> 20) for side in sides),
            f"{self.loss_gap:.0e} in {self.compared_steps} steps",
        ]
        return f"| {' | '.join(cells)} |"


def mean_speed_ups(results: list[Comparison]) -> str:
    means = [
        f"{geometric_mean(r.speed_up() for r in results if r.workers == workers):.2f}× on {workers}"
        for workers in sorted({result.workers for result in results})
    ]
    return f"The speed-ups' geometric mean, by the number of workers: {', '.join(means)}."


def milliseconds(seconds: float) -> str:
    return f"{1000 * seconds:.0f}" if seconds >= 0.1 else f"{1000 * seconds:.3g}"


def faster_mode(inputs: Inputs, workers: int, cache: Path) -> str:
    """Eager or compiled, timed once for each machine and remembered."""
    record = (
        cache / "modes" / re.sub(r"\W+", "-", f"{inputs.name} {workers} {machine(inputs.setting)}")
    )
    if not record.exists():
        workload, times = inputs.workload, {}
        for mode in ("eager", "compile"):
            with PyTorch(inputs, workers, mode, cache) as pytorch:
                times[mode] = pytorch.train(ADAMW, workload.steps).step_time(workload.warmup)
            progress(f"  PyTorch, {mode}: {milliseconds(times[mode])} ms")
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_text(min(times, key=times.__getitem__))
    return record.read_text()


def compare(
    inputs: Inputs, workers: int, mode: str, rounds: int, cache: Path, floor: Path | None
) -> Comparison:
    workload = inputs.workload
    lockstep = partial(train_with_lockstep, inputs, workers)
    ours, theirs, floors = [], [], []
    measure_rates(inputs, workers)
    with PyTorch(inputs, workers, mode, cache) as pytorch:
        for _ in range(rounds):
            # PyTorch goes first, so that it has finished starting before Lockstep is timed.
            theirs.append(pytorch.train(ADAMW, workload.steps))
            ours.append(lockstep(ADAMW, workload.steps))
            floors += [measure_floor(workload, floor)] if floor else []
            times = [milliseconds(side[-1].step_time(workload.warmup)) for side in (ours, theirs)]
            progress("  Lockstep {} ms, PyTorch {} ms".format(*times))
        if workload.check:
            pairs = [(lockstep(*workload.check), pytorch.train(*workload.check))]
        else:
            pairs = list(zip(ours, theirs, strict=True))
    # NumPy's maximum keeps a NaN, which then fails the check.
    gap = np.max([np.abs(np.divide(a.losses, b.losses) - 1) for a, b in pairs])
    return Comparison(
        inputs, workers, mode, ours, theirs, floors, float(gap), len(pairs[0][0].losses)
    )
