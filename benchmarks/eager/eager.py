"""Times eager ops on small tensors beside PyTorch's. Run it as `./dev bench eager`.

Each figure is the median, over many rounds, of Lockstep's time over PyTorch's. A round times one
straight after the other, so that both meet the same machine.
"""

import argparse
import statistics
import timeit
from typing import Any

import torch

import lockstep

# `a` is on the tape, or not. `c` never is.
STATEMENTS = [
    "a + b",
    "a + row",
    "a * 2",
    "a / b",
    "a > b",
    "c += b",
    "a @ b",
    "a.exp()",
    "a.sin()",
    "a.relu()",
    "a.clamp(0, 1)",
    "a.softmax(-1)",
    "a.sum()",
    "a.mean(0)",
    "a.argmax(1)",
    "a.T",
    "a.reshape(-1)",
    "a[1]",
    "a[1:, :2]",
    "c[0] = 1",
    "library.cat([a, b])",
    "library.where(mask, a, b)",
    "library.zeros(4, 4)",
    "a[rows]",
    "a.max()",
    "a.log_softmax(-1)",
    "a.var()",
    "a.cumsum(1)",
    "c[rows] = 1",
]
ROUND_TRIP = "(a * b).sum().backward()"
CALLS = 200


def timer(library: Any, statement: str, size: int, on_tape: bool) -> timeit.Timer:
    operands = {
        "library": library,
        "a": library.randn(size, size, requires_grad=on_tape),
        "b": library.randn(size, size),
        "row": library.randn(size),
        "rows": library.tensor([0, size - 1]),
        "mask": library.randn(size, size) > 0,
    }
    return timeit.Timer(statement, "c = b.clone()", globals=operands)


def measure(statement: str, size: int, on_tape: bool, rounds: int) -> str:
    timers = [timer(library, statement, size, on_tape) for library in (lockstep, torch)]
    times = [[each.timeit(CALLS) for each in timers] for _ in range(rounds)]
    ratio = statistics.median(ours / theirs for ours, theirs in times)
    microseconds = statistics.median(ours for ours, _ in times) / CALLS * 1e6
    return f"{ratio:.2f} ({microseconds:.1f} µs)"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench eager", description=__doc__)
    parser.add_argument("--size", type=int, default=4, help="the side of the float32 matrices")
    parser.add_argument("--rounds", type=int, default=101)
    options = parser.parse_args()
    if options.size < 2 or options.rounds < 1:
        parser.error("the size starts at 2, and the rounds at 1")
    # PyTorch would start a team even for a small softmax, and wait for it on a busy machine.
    torch.set_num_threads(1)
    lockstep.set_num_threads(1)
    print(f"Lockstep's time over PyTorch {torch.__version__}'s, and Lockstep's own\n")
    print("| Op | Off the tape | On the tape |\n| --- | --- | --- |")
    for statement in STATEMENTS:
        cells = [measure(statement, options.size, tape, options.rounds) for tape in (False, True)]
        print(f"| `{statement}` | {' | '.join(cells)} |", flush=True)
    print(f"| `{ROUND_TRIP}` | | {measure(ROUND_TRIP, options.size, True, options.rounds)} |")


if __name__ == "__main__":
    main()
