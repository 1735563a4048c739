"""How long a checkpoint holds up `gpt2`'s training."""

from pathlib import Path
from statistics import median

from comparison import milliseconds
from contenders import Inputs
from peer.runs import launch
from workloads import ADAMW, Setting


def check_saving(folder: Path, setting: Setting, rounds: int) -> str:
    """The next step waits for the copy, and two may share their cores with the writing."""
    every = 4
    inputs = Inputs("gpt2", folder, setting)
    job = inputs.job(1, ADAMW, steps=every * (rounds + 1))
    run = launch({**job, "checkpoint": {"every": every, "keep": 1}}, inputs.fresh_path())
    seconds = run.series("seconds")
    plain = median(seconds[1:every] + seconds[2 * every - 1 :: every])
    costs = [sum(seconds[i : i + 2]) - 2 * plain for i in range(every, len(seconds), every)]
    return (
        f"A checkpoint of `gpt2` adds {milliseconds(median(costs))} ms"
        f" ({milliseconds(min(costs))}–{milliseconds(max(costs))}) to the next two steps,"
        f" which is {median(costs) / plain:.2f} of a step of {milliseconds(plain)} ms."
    )
