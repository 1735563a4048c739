"""Indexing, views and writes in place, against NumPy and PyTorch."""

import functools

import numpy as np
import pytest
import torch

import lockstep
from tensor_checks import assert_derivatives_match, assert_same, draw_broadcastable, draw_shape
from tensor_programs import draw_slice, run_program


def draw_index(rng, shape, steps, mixed):
    """With `mixed`, integers and arrays occur together, where NumPy and PyTorch may differ."""
    with_arrays = rng.random() < 0.6
    count = rng.integers(1, 4)
    items = []
    for size in shape:
        kind = rng.random()
        if with_arrays and kind < 0.3:
            items.append(rng.integers(-size, size, draw_broadcastable(rng, (2, count)) or (count,)))
        elif with_arrays and kind < 0.4 and size >= count:
            items.append(rng.permutation(size) < count)
        elif kind > 0.75 and (mixed or not with_arrays):
            items.append(int(rng.integers(-size, size)))
        else:
            items.append(draw_slice(rng, size, steps))
    first = rng.integers(len(items) + 1)
    if first < len(items) and rng.random() < 0.5:
        items[first : rng.integers(first + 1, len(items) + 1)] = [...]
    if rng.random() < 0.3:
        items.insert(rng.integers(len(items) + 1), None)
    return tuple(items)


def test_an_index_reads_and_writes_what_numpys_does():
    for seed in range(600):
        rng = np.random.default_rng(seed)
        array = np.asarray(rng.normal(size=draw_shape(rng)) * 9, ("float32", "int64")[seed % 2])
        index = draw_index(rng, array.shape, (1, 2, -1, -2), mixed=False)
        x = lockstep.tensor(array)
        assert_same(x[index], array[index])
        value = rng.integers(99, size=draw_broadcastable(rng, array[index].shape))
        x[index] = array[index] = value
        assert_same(x, array)


def test_an_index_has_pytorchs_gradients():
    def read(index, _, x):
        return x[index]

    def write(index, _, x, value):
        y = x * 1
        y[index] = x[index] * value
        return y

    for seed in range(150):
        rng = np.random.default_rng(seed)
        array = np.asarray(rng.normal(size=draw_shape(rng)))
        index = draw_index(rng, array.shape, (1, 2), mixed=True)
        assert_derivatives_match(functools.partial(read, index), [array], seed)
        # PyTorch's gradient is wrong where two writes meet.
        if np.unique(array[index]).size == array[index].size:
            arrays = [array, np.asarray(rng.normal())]
            assert_derivatives_match(functools.partial(write, index), arrays, seed)


@pytest.mark.parametrize("shape", [(4,), (4, 3), (4, 2, 2), (4, 100)])
def test_a_number_fills_the_rows_that_a_tensor_names(shape):
    for rows in ([0, -1, 0], [[1], [2]], 2, []):
        expected, x = np.zeros((5, *shape), np.float32), lockstep.zeros(5, *shape)
        expected[1][np.array(rows, np.int64)] = 2.5
        x[1][lockstep.tensor(np.array(rows, np.int64))] = 2.5
        assert_same(x, expected)
    x = lockstep.zeros(*shape)
    with pytest.raises(IndexError):
        x[lockstep.tensor([0, 4])] = 1
    assert not x.any()
    product = (lockstep.ones(*shape, requires_grad=True) * x).sum()
    x[lockstep.tensor([0])] = 1
    with pytest.raises(lockstep.Error, match=r"in.place"):
        product.backward()


def test_a_mask_chooses_elements_or_rows():
    array = np.arange(12.0).reshape(3, 4)
    x = lockstep.tensor(array)
    assert_same(x[x % 5 == 0], array[array % 5 == 0])
    for single in (True, False):
        assert_same(x[:, single], array[:, single])
    x[x[:, 0] > 0], array[array[:, 0] > 0] = -1, -1
    x[x > 1] += lockstep.tensor([10, 20])
    array[array > 1] += [10, 20]
    assert_same(x, array)


def test_programs_of_views_and_writes_match_pytorchs():
    for seed in range(250):
        rng = np.random.default_rng(seed)
        arrays = [rng.normal(size=draw_shape(rng, 1, 3, least_size=2)), rng.normal(size=5)]
        program = functools.partial(run_program, seed)
        assert_derivatives_match(program, arrays, seed)
        ours, theirs = (program(lib, *map(lib.from_numpy, arrays)) for lib in (lockstep, torch))
        assert_same(ours, theirs, 1e-12)


@pytest.mark.parametrize("size", [6, 60_000])
def test_an_overlapping_source_is_read_before_it_is_written(size):
    array = np.arange(size, dtype="float32")
    x = lockstep.tensor(array)
    x[1:] += lockstep.from_numpy(x.numpy())[:-1]
    array[1:] += array[:-1]
    x[2:], array[2:] = x[:-2], array[:-2]
    assert_same(x, array)


def test_the_parts_of_a_split_can_be_written():
    x = lockstep.tensor([1.0, 2, 3], requires_grad=True)
    y = x * 1
    first, rest = y.split([1, 2])
    rest *= x[0]
    (y.sum() + first.sum()).backward()
    assert (y.tolist(), x.grad.tolist()) == ([1, 2, 3], [7, 1, 1])


@pytest.mark.parametrize(
    "index",
    [
        3,
        -4,
        (0, 0, 0),
        [0, 3],
        (0, [-3]),
        (..., ...),
        [True],
        0.5,
        "a",
        [0.5],
        ([0, 1], [0, 1, 0]),
        2**70,
    ],
)
def test_a_bad_index_is_an_index_error(index):
    x = lockstep.zeros(3, 2)
    with pytest.raises(IndexError):
        x[index]
    with pytest.raises(IndexError):
        x[index] = 1


def test_writes_that_cannot_be_right_are_refused():
    leaf = lockstep.ones(2, 2, requires_grad=True)
    for write, message in [
        (lambda: leaf.add_(1), "no_grad"),
        (leaf[0].zero_, "no_grad"),
        (lambda: lockstep.ones(2).expand(3, 2).mul_(2), "share memory"),
        (lambda: lockstep.ones(2).add_(leaf), "cannot write"),
        (lambda: lockstep.arange(2).mul_(0.5), "does not fit"),
        (lambda: lockstep.ones(2, 3).T.view(6), "Use reshape"),
    ]:
        with pytest.raises(lockstep.Error, match=message):
            write()
