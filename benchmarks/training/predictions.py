"""The planner's predictions beside what jobs then take. See docs/planner.md."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

from comparison import milliseconds, progress
from contenders import Inputs, measure_rates
from peer.runs import Config, launch
from workloads import ADAMW, Setting

HEADER = """\
| Workload | Workers | Layout | Predicted ms | Measured ms | Error | Predicted MiB | Measured MiB \
| Error |
| --- | --- | --- | --- | --- | --- | --- | --- | --- |"""

ON_ONE: list[Config] = [{}, {"recompute": True}]
ON_TWO: list[Config] = [
    {},
    {"data": 2, "shard": "none"},
    {"data": 2, "shard": "optimizer"},
    {"data": 2, "shard": "all"},
    {"tensor": 2},
    {"pipeline": 2},
]


@dataclass(frozen=True)
class Outcome:
    plan: Config
    seconds: float
    peak_bytes: int

    def layout(self) -> str:
        plain = {"data": 1, "tensor": 1, "pipeline": 1, "shard": "none", "recompute": False}
        keys = {key: value for key, value in self.plan["parallel"].items() if value != plain[key]}
        if self.plan["micro_batch"]:
            keys["micro_batch"] = self.plan["micro_batch"]
        return ", ".join(f"{key} {str(value).lower()}" for key, value in keys.items()) or "whole"

    def cells(self) -> list[str]:
        seconds, peak_bytes = self.plan["step_seconds"], self.plan["peak_bytes"]
        return [
            milliseconds(seconds),
            milliseconds(self.seconds),
            f"{seconds / self.seconds - 1:+.0%}",
            str(peak_bytes >> 20),
            str(self.peak_bytes >> 20),
            f"{peak_bytes / self.peak_bytes - 1:+.0%}",
        ]


def try_layout(inputs: Inputs, workers: int, parallel: Config) -> Outcome:
    job = inputs.job(workers, ADAMW, inputs.workload.steps)
    job["train"].pop("micro_batch", None)
    run = launch({**job, "parallel": parallel}, inputs.fresh_path())
    run.weights.unlink()
    return Outcome(
        run.plan(), median(run.series("seconds")[inputs.workload.warmup :]), run.peak_bytes()
    )


def check_predictions(folder: Path, rounds: int) -> str:
    """Each layout's median round. The first layout of each list is the planner's own choice."""
    rows, choices = [HEADER], []
    for name in ("mlp", "cnn", "resnet18", "gpt-small", "gpt2"):
        inputs = Inputs(name, folder, Setting())
        for workers, layouts in ((1, ON_ONE), (2, ON_TWO)):
            measure_rates(inputs, workers)
            trials = [
                [try_layout(inputs, workers, layout) for layout in layouts] for _ in range(rounds)
            ]
            outcomes = [
                sorted(same, key=lambda one: one.seconds)[rounds // 2]
                for same in zip(*trials, strict=True)
            ]
            for outcome in outcomes:
                mark = " (chosen)" if outcome is outcomes[0] else ""
                cells = [f"`{name}`", str(workers), outcome.layout() + mark, *outcome.cells()]
                rows.append(f"| {' | '.join(cells)} |")
                progress(rows[-1])
            behind = outcomes[0].seconds / min(outcome.seconds for outcome in outcomes) - 1
            choices.append(f"`{name}` on {workers}: {behind:.0%}")
    return "\n".join([*rows, "", f"The choice's time over the fastest: {', '.join(choices)}."])
