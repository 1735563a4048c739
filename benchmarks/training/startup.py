"""The time from `trainctl launch` to a small job's first finished step."""

import subprocess
import time
from pathlib import Path
from statistics import median

from contenders import Inputs
from peer.runs import Run, launch_command
from workloads import ADAMW, Setting


def has_stepped(run: Run) -> bool:
    return run.metrics.exists() and '"step"' in run.metrics.read_text()


def seconds_to_first_step(inputs: Inputs, workers: int) -> float:
    """Until the step shows in metrics.jsonl, which is never earlier than its end."""
    run = Run(inputs.fresh_path())
    command = launch_command(inputs.job(workers, ADAMW, steps=1), run)
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not has_stepped(run):
            time.sleep(0.002)
        seconds = time.perf_counter() - start
    if process.returncode != 0 or not has_stepped(run):
        raise RuntimeError(f"the start-up job exited with {process.returncode}")
    return seconds


def check_startup(folder: Path, setting: Setting, rounds: int) -> str:
    inputs = Inputs("mlp", folder, setting)
    times = [seconds_to_first_step(inputs, workers=2) for _ in range(3 * rounds)]
    return (
        f"From `trainctl launch` to the first step of `mlp` on two workers: {median(times):.2f} s"
        f" ({min(times):.2f}–{max(times):.2f} in {len(times)} launches)."
    )
