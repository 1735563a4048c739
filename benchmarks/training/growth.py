"""What ten times the batch, the layers or the data costs, from the command's start to its end."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from comparison import progress
from memory import resident_peak
from peer.data import images, tokens
from peer.runs import Config, Run, launch_command
from workloads import ADAMW, WORKLOADS, linear, sequential

HEADER = """\
| Grows | Seconds | Ratio | Peak MiB | Ratio |
| --- | --- | --- | --- | --- |"""


def on_images(folder: Path, model: Config, samples: int, train: Config) -> Config:
    data = images(samples, (1, 28, 28))
    files = {**data.options(), "train": data.save(folder / f"images-{samples}")}
    return {"model": model, "data": files, "train": train}


def on_tokens(folder: Path, batch: int, **changes: int) -> Config:
    data = tokens(1000, 128, 256)
    return {
        "model": {**WORKLOADS["gpt-small"].model, **changes},
        "data": {**data.options(), "train": data.save(folder / "tokens")},
        "train": {"batch": batch, "steps": 4},
    }


def deep_mlp(layers: int) -> Config:
    hidden: list[str | Config] = [linear(64), "relu"]
    return sequential("flatten", *hidden * (layers - 1), linear(10))


MLP, CNN = WORKLOADS["mlp"].model, WORKLOADS["cnn"].model

# The smaller size, and the job of a size. Deep and narrow models spend their time on starting.
CASES: dict[str, tuple[int, Callable[[Path, int], Config]]] = {
    "The batch of `cnn`": (128, lambda at, n: on_images(at, CNN, 5120, {"batch": n, "steps": 100})),
    "The batch of `gpt-small`": (16, on_tokens),
    "The layers of `gpt-small`": (4, lambda at, n: on_tokens(at, 16, layers=n)),
    "The layers of a `gpt2` 32 wide": (30, lambda at, n: on_tokens(at, 2, layers=n, width=32)),
    "The layers of an MLP 64 wide": (
        100,
        lambda at, n: on_images(at, deep_mlp(n), 5120, {"batch": 32, "steps": 20}),
    ),
    "The samples in an epoch of `mlp`": (
        50_000,
        lambda at, n: on_images(at, MLP, n, {"batch": 128, "epochs": 1}),
    ),
}


def cost(job: Config, run: Run) -> tuple[float, int]:
    """The seconds, and the memory of the coordinator or of the worker, whichever is more."""
    command = launch_command({**job, "optimizer": ADAMW, "cluster": {"workers": 1}}, run)
    start, coordinator = time.perf_counter(), 0
    with subprocess.Popen([*command, "--fresh"], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            coordinator = max(coordinator, resident_peak(process.pid))
            time.sleep(0.01)
    if process.returncode != 0:
        raise RuntimeError(f"{' '.join(command)} exited with {process.returncode}")
    seconds = time.perf_counter() - start
    run.drop_state()
    return seconds, max(coordinator, run.peak_bytes())


def check_growth(folder: Path, rounds: int) -> str:
    rows, run = [HEADER], Run(folder / "run")
    for title, (size, make_job) in CASES.items():
        jobs = [make_job(folder, size), make_job(folder, 10 * size)]
        cost(jobs[0], run)  # The first launch on a machine also measures its rates.
        small, large = zip(*([cost(job, run) for job in jobs] for _ in range(rounds)), strict=True)
        seconds = [median(time for time, _ in side) for side in (small, large)]
        peaks = [max(peak for _, peak in side) >> 20 for side in (small, large)]
        rows.append(
            f"| {title}, {size:,} to {10 * size:,}"
            f" | {seconds[0]:.2f} to {seconds[1]:.2f} | {seconds[1] / seconds[0]:.1f}"
            f" | {peaks[0]} to {peaks[1]} | {peaks[1] / peaks[0]:.1f} |"
        )
        progress(rows[-1])
    return "\n".join(rows)
