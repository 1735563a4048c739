"""Times training beside PyTorch and prints a Markdown table. See docs/benchmarks.md."""

import argparse
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

from comparison import HEADER, compare, faster_mode, machine, progress
from contenders import Inputs, clear_tuning_variables
from floor import measure_floor
from predictions import check_predictions
from startup import seconds_to_first_step
from workloads import WORKLOADS, Setting


def parse_options() -> argparse.Namespace:
    names = [*WORKLOADS, "startup"]
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", choices=[*names, "planner"], help="by default, all but planner"
    )
    parser.add_argument(
        "--workers", type=int, action="append", help="may be repeated; by default 1, and on CPUs 2"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument(
        "--shard",
        choices=["auto", "all"],
        default="auto",
        help="all: shard everything over the replicas, beside FSDP2. Otherwise the planner chooses",
    )
    parser.add_argument("--rounds", type=int, default=3, help="by default 3; publish no fewer")
    parser.add_argument(
        "--mode",
        choices=["best", "eager", "compile"],
        default="best",
        help="PyTorch's mode; by default the faster. eager skips compiling, for a quick look",
    )
    parser.add_argument("--floor", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.names = options.names or names
    options.workers = options.workers or ([1, 2] if options.device == "cpu" else [1])
    options.setting = Setting(options.device, options.precision, options.shard)
    if min(options.rounds, *options.workers) < 1:
        parser.error("--rounds and --workers must be at least 1")
    for name in WORKLOADS:
        batch = options.setting.workload(name).batch
        if name in options.names and any(batch % n for n in options.workers):
            parser.error(f"--workers must divide {name}'s batch of {batch}")
    if options.device == "cuda" and torch.cuda.device_count() < max(options.workers):
        parser.error("this PyTorch sees too few GPUs. See docs/gpus.md for ./dev gpu-bundle")
    return options


def run_workload(inputs: Inputs, options: argparse.Namespace) -> tuple[list[str], bool]:
    """The table's rows, and whether all the losses matched."""
    has_floor = options.floor and options.setting == Setting("cpu", "f32")
    floor = measure_floor(inputs.workload, options.floor) if has_floor else None
    results = []
    for workers in options.workers:
        progress(f"{inputs.name}, workers: {workers}")
        mode = options.mode
        if mode == "best":
            mode = faster_mode(inputs, workers, options.cache)
        results.append(compare(inputs, workers, mode, options.rounds, options.cache))
        progress(results[-1].row(floor))
    return [result.row(floor) for result in results], all(r.losses_match for r in results)


def run_startup(inputs: Inputs, rounds: int) -> str:
    times = [seconds_to_first_step(inputs, workers=2) for _ in range(3 * rounds)]
    return (
        f"From `trainctl launch` to the first step of `mlp` on two workers: {median(times):.2f} s"
        f" ({min(times):.2f}–{max(times):.2f} in {len(times)} launches)."
    )


def main() -> int:
    options = parse_options()
    clear_tuning_variables()
    rows: list[str] = []
    notes = [f"{machine(options.setting)}. Rounds: {options.rounds}. Pairs are Lockstep / PyTorch."]
    all_match = True
    for name in options.names:
        with TemporaryDirectory(prefix="lockstep-bench-") as folder:
            if name == "planner":
                notes.append(check_predictions(Path(folder), options.rounds))
            elif name == "startup":
                notes.append(
                    run_startup(Inputs("mlp", Path(folder), options.setting), options.rounds)
                )
            else:
                new_rows, match = run_workload(Inputs(name, Path(folder), options.setting), options)
                rows += new_rows
                all_match &= match
    if rows:
        print(HEADER, *rows, "", sep="\n")
    print(*notes, sep="\n\n")
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
