"""Runs a function on Lockstep's tensors and on PyTorch's, and compares two orders of gradients."""

import numpy as np
import torch

import lockstep

TOLERANCES = {"float64": 1e-9, "float32": 2e-4}


def draw_shape(rng, least_rank=0, most_rank=4, least_size=1):
    rank = rng.integers(least_rank, most_rank + 1)
    return tuple(rng.integers(least_size, 5, rank).tolist())


def draw_broadcastable(rng, shape):
    """A shape that broadcasts to the given one."""
    return tuple(1 if rng.random() < 0.3 else n for n in shape[rng.integers(len(shape) + 1) :])


def scattered(rng, array):
    """The same values, with their axes in any order in memory, and perhaps with gaps."""
    order = rng.permutation(array.ndim)
    steps = rng.integers(1, 3, array.ndim)
    room = np.zeros([array.shape[axis] * steps[axis] for axis in order], array.dtype)
    view = room.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]
    view[...] = array
    return view


def assert_same(ours, expected, tolerance=0.0):
    expected = expected.detach().numpy() if torch.is_tensor(expected) else np.asarray(expected)
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
    np.testing.assert_allclose(
        ours.numpy(), expected, rtol=tolerance, atol=tolerance * scale, strict=True
    )


def derivatives(library, function, arrays, seed):
    """The result, the gradients of a function of it, and those of a function of these."""
    rng = np.random.default_rng(seed)
    grad = lockstep.grad if library is lockstep else torch.autograd.grad

    def curved(x):
        weights = library.tensor(np.asarray(rng.normal(size=tuple(x.shape))), dtype=x.dtype)
        return (x * (x + 1) * weights).sum()

    def gradients(value, create_graph):
        if not value.requires_grad:
            return [library.zeros_like(leaf) for leaf in leaves]
        found = grad(value, leaves, retain_graph=True, create_graph=create_graph, allow_unused=True)
        pairs = zip(found, leaves, strict=True)
        return [library.zeros_like(leaf) if g is None else g for g, leaf in pairs]

    leaves = [library.from_numpy(array).requires_grad_() for array in arrays]
    result = function(library, *leaves)
    loss = curved(result)
    plain, recorded = gradients(loss, False), gradients(loss, True)
    return [result, *plain, *recorded, *gradients(sum(map(curved, recorded)), False)]


def assert_derivatives_match(function, arrays, seed):
    """`function` takes the library, and a tensor for each array."""
    ours, theirs = (derivatives(library, function, arrays, seed) for library in (lockstep, torch))
    for own, expected in zip(ours, theirs, strict=True):
        assert_same(own, expected, TOLERANCES[arrays[0].dtype.name])
