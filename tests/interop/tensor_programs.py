"""Random programs of views and writes, which run on Lockstep's tensors and on PyTorch's."""

import numpy as np

from tensor_checks import draw_broadcastable


def draw_slice(rng, size, steps=(1, 1, 2, 3)):
    start, stop = (
        None if rng.random() < 0.6 else int(rng.integers(-size - 1, size + 2)) for _ in "ab"
    )
    return slice(start, stop, int(rng.choice(steps)))


def draw_view(rng, x):
    kind = rng.integers(6) if x.ndim else 0
    axis = int(rng.integers(x.ndim or 1))
    if kind == 0:
        return x[None] if x.ndim < 4 else x[...]
    if kind == 1:
        return x.permute(rng.permutation(x.ndim).tolist())
    if kind == 2:
        return x.reshape(-1) if rng.random() < 0.5 else x.flatten(axis)
    if kind == 3 and x.shape[axis]:
        return x.select(axis, int(rng.integers(-x.shape[axis], x.shape[axis])))
    return x[tuple(draw_slice(rng, size) for size in x.shape[: axis + 1])]


def draw_write(rng, x, source):
    """Writes into x something made of the vector `source`."""
    shape = draw_broadcastable(rng, tuple(x.shape))
    value = source[rng.integers(len(source), size=int(np.prod(shape))).tolist()].reshape(shape)
    kind = rng.integers(8)
    if kind == 0:
        x += value
    elif kind == 1:
        x *= value
    elif kind == 2:
        x /= value * value + 1
    elif kind == 3:
        x[...] = value
    elif kind == 4:
        x.sub_(value, alpha=0.5).clamp_(-1, 1.5)
    elif kind == 5:
        x[x > 0.25] = 0.1
    elif kind == 6 and x.ndim:
        rows = rng.permutation(len(x))[:2].tolist()
        x[rows] = x[rows] * source[0]
    else:
        x.copy_(x.clone().tanh())


def run_program(seed, library, x, source):
    """All the tensors that the program made, in a row, as they are at its end."""
    rng = np.random.default_rng(seed)
    made = [x * 1, library.zeros_like(x)]
    reads = []
    for _ in range(14):
        chosen = made[rng.integers(len(made))]
        # Until it is asked, PyTorch takes an old view of a written tensor for a leaf.
        getattr(chosen, "grad_fn", None)
        kind = rng.random()
        if kind < 0.5:
            made.append(draw_view(rng, chosen))
        elif kind < 0.85:
            draw_write(rng, chosen, source)
        else:
            reads.append(chosen + 1)
    return library.cat([part.reshape(-1) for part in made + reads])
