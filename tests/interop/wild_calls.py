"""Calls all of the tensors' API with arguments of every kind. Only a crash is a failure.

Usage: wild_calls.py SEED CALLS_FOR_EACH_FUNCTION
"""

import contextlib
import inspect
import random
import resource
import sys
import warnings

import numpy as np

import lockstep
from lockstep import _core

# They change the process or the disk, which is no fault.
LEFT_OUT = {
    "set_num_threads",
    "reset_after_fork",
    "set_plugin_folder",
    "launch",
    "from_torch",
    "__new__",
}
NUMBERS = [0, 0, 1, 1, -1, -1, 2, 3, -2, 33, 2**62, 2**63 - 1, -(2**63), 2**70, 0.5, np.nan, np.inf]
OTHERS = [
    None,
    True,
    False,
    "cpu",
    "",
    "ij,jk",
    "reflect",
    ...,
    slice(1, None),
    slice(None, None, -(2**62)),
]


def draw_tensor(rng):
    if rng.random() < 0.02:
        return lockstep.Tensor.__new__(lockstep.Tensor)
    rank = rng.choice([0, 1, 1, 2, 2, 2, 3, 4, 4, 32])
    shape = [rng.choice([0, 1, 2, 2, 2, 2, 3]) if axis < 4 else 1 for axis in range(rank)]
    dtype = rng.choice([*lockstep.dtype, lockstep.float32, lockstep.float32, lockstep.int64])
    x = lockstep.full(shape, rng.choice([0, 1, 1, -1, 2**40, np.nan]), dtype=dtype)
    x.requires_grad = dtype.is_floating_point and rng.random() < 0.5
    return rng.choice([x, x.T, x.clone(), x.detach().flatten()[:1].sum().expand(shape)])


def draw(rng, hint, depth=0):
    """Mostly of the kind that the hint suggests, so that calls get past the first checks."""
    if rng.random() < 0.15 or not hint:
        hint = rng.choice(
            ["Tensor", "Tensor", "int", "other", "Sequence[int]", "Sequence[]", "dtype"]
        )
    if "Sequence[" in hint and depth < 2:
        inner = hint.partition("Sequence[")[2].partition("]")[0]
        return rng.choice([list, tuple])(
            draw(rng, inner, depth + 1) for _ in range(rng.choice([0, 1, 2, 2, 2, 3]))
        )
    if "Tensor" in hint:
        return draw_tensor(rng)
    if "bool" in hint:
        return rng.random() < 0.5
    if "int" in hint or "float" in hint:
        return rng.choice(NUMBERS + [1, 2] * 5)
    return rng.choice(list(lockstep.dtype) if "dtype" in hint else OTHERS)


def hints_of(function):
    if signatures := getattr(function, "__nb_signature__", None):
        listed = signatures[0][0].partition("(")[2].rpartition(") ->")[0].split(", ")
        return [
            "Tensor" if part == "self" else part.replace("object", "").partition(": ")[2]
            for part in listed
            if part not in ("/", "")
        ]
    parameters = inspect.signature(function).parameters.values()
    return [str(p.annotation) for p in parameters if p.kind < p.KEYWORD_ONLY]


def functions():
    owners = [vars(lockstep.Tensor), vars(lockstep), vars(_core)]
    found = {id(f): (name, f) for owner in owners for name, f in owner.items()}
    for name, function in found.values():
        is_ours = inspect.isfunction(function) or hasattr(function, "__nb_signature__")
        takes_paths = name.startswith(("save_", "load_"))
        if is_ours and name not in LEFT_OUT and not takes_paths:
            yield name, function


def main(seed, calls):
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    warnings.simplefilter("ignore")
    succeeded = 0
    for name, function in functions():
        print(name, flush=True)
        rng, hints = random.Random(f"{seed} {name}"), hints_of(function)
        for _ in range(calls):
            _core.set_grad_enabled(True)
            count = len(hints) if rng.random() < 0.7 else rng.randint(0, len(hints))
            arguments = [draw(rng, hint) for hint in hints[:count]]
            with contextlib.suppress(Exception):
                result = function(*arguments)
                succeeded += 1
                if isinstance(result, lockstep.Tensor) and result.numel() < 10_000:
                    repr(result)
                    result.sum().backward(create_graph=rng.random() < 0.3)
    print(succeeded)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
