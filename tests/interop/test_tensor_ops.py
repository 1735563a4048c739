"""Seeded property tests: values against NumPy's, and gradients and types against PyTorch's."""

import itertools
import operator

import numpy as np
import pytest
import scipy.special
import scipy.stats
import torch
from torch.nn import functional

import lockstep
from lockstep import _core
from tensor_checks import (
    TOLERANCES,
    assert_derivatives_match,
    assert_same,
    draw_broadcastable,
    draw_shape,
    scattered,
)

SEEDS = range(12)
TYPES = ["bool", "uint8", "int32", "int64", "bfloat16", "float32", "float64"]


def draws():
    for seed in SEEDS:
        yield seed, np.random.default_rng(seed), ("float64", "float32")[seed % 2]


def values(rng, shape, dtype, positive=False):
    drawn = rng.uniform(0.3, 1.4, shape) * (1 if positive else rng.choice([-1, 1], shape))
    return scattered(rng, np.asarray(drawn, dtype))


def check(function, in_numpy, arrays, seed):
    dtype = arrays[0].dtype
    ours = function(lockstep, *map(lockstep.from_numpy, arrays))
    assert_same(ours, np.asarray(in_numpy(*arrays), dtype), TOLERANCES[dtype.name])
    assert_derivatives_match(function, arrays, seed)


UNARY = {
    **{name: getattr(np, name) for name in ["abs", "ceil", "floor", "round", "sign", "trunc"]},
    **{name: getattr(np, name) for name in ["atan", "cos", "cosh", "sin", "sinh", "tan", "tanh"]},
    **{name: getattr(np, name) for name in ["exp", "expm1", "reciprocal", "square"]},
    "erf": scipy.special.erf,
    "neg": np.negative,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": scipy.special.expit,
}
POSITIVE = {
    **{name: getattr(np, name) for name in ["log", "log10", "log1p", "log2", "sqrt"]},
    "rsqrt": lambda x: x**-0.5,
}


@pytest.mark.parametrize("name", [*UNARY, *POSITIVE])
def test_a_function_of_each_element(name):
    for seed, rng, dtype in draws():
        x = values(rng, draw_shape(rng, least_size=0), dtype, name in POSITIVE)
        check(lambda lib, x: getattr(lib, name)(x), (UNARY | POSITIVE)[name], [x], seed)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "pow", "mod", "maximum", "minimum", "atan2"]
)
def test_two_operands_broadcast(name):
    def function(library, a, b):
        return (getattr(operator, name, None) or getattr(library, name))(a, b)

    for seed, rng, dtype in draws():
        shape = draw_shape(rng, least_size=0)
        a, b = (values(rng, draw_broadcastable(rng, shape), dtype, name == "pow") for _ in "ab")
        check(function, lambda a, b: function(np, a, b), [a, b], seed)
        if hasattr(operator, name):
            check(lambda lib, a: function(lib, a, 1.5), lambda a: function(np, a, 1.5), [a], seed)
        if name in ("add", "sub", "mul", "truediv", "pow"):
            check(lambda lib, b: function(lib, 3, b), lambda b: function(np, 3, b), [b], seed)


@pytest.mark.parametrize(
    "name", ["eq", "ne", "lt", "le", "gt", "ge", "add", "mul", "floordiv", "mod"]
)
def test_integers_are_exact(name):
    for _, rng, _ in draws():
        shape = draw_shape(rng)
        a, b = (
            np.asarray(rng.choice([-7, -2, 1, 2, 3**16], draw_broadcastable(rng, shape)))
            for _ in "ab"
        )
        op = getattr(operator, name)
        assert_same(op(lockstep.tensor(a), lockstep.tensor(b)), op(a, b))
        assert_same(op(a, lockstep.tensor(b)), op(a, b))
        assert_same(op(lockstep.tensor(a), 2), op(a, 2))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_integers_use_all_their_bits_and_wrap(dtype):
    limits = np.iinfo(dtype)
    for _, rng, _ in draws():
        shape = (*draw_shape(rng, most_rank=2), 300)
        a, b = (
            scattered(rng, rng.integers(limits.min, limits.max, size, dtype))
            for size in (shape, draw_broadcastable(rng, shape))
        )
        x, y, number = lockstep.from_numpy(a), lockstep.from_numpy(b), limits.max - 1
        for op in (operator.add, operator.sub, operator.mul, operator.lt, operator.eq):
            np.testing.assert_array_equal(op(x, y), op(a, b), strict=True)
            np.testing.assert_array_equal(op(x, number), op(a, number), strict=True)
        np.testing.assert_array_equal(abs(-x).maximum(y).int(), np.maximum(abs(-a), b).astype("i4"))
        assert lockstep.full((), number, dtype=dtype).item() == number


def test_bools_have_logical_operators():
    a, b = np.array([[True], [False]]), np.array([True, False])
    for op in (operator.and_, operator.or_, operator.xor):
        assert_same(op(lockstep.tensor(a), lockstep.tensor(b)), op(a, b))
        assert_same(op(True, lockstep.tensor(b)), op(True, b))
    assert_same(~lockstep.tensor(b), ~b)
    assert_same(~lockstep.tensor([0, -3]), np.array([-1, 2]))


@pytest.mark.parametrize("op", [operator.add, operator.mul, operator.truediv, operator.lt])
def test_types_meet_as_in_pytorch(op):
    def operands(library):
        tensors = [library.ones(s, dtype=getattr(library, t)) for t in TYPES for s in [(), (2,)]]
        return itertools.product(tensors, [*tensors, True, 2, 2.0])

    for ours, theirs in zip(operands(lockstep), operands(torch), strict=True):
        assert f"torch.{op(*ours).dtype.name}" == str(op(*theirs).dtype), ours


REDUCTIONS = {
    **{name: getattr(np, name) for name in ["sum", "mean", "amax", "amin"]},
    "logsumexp": scipy.special.logsumexp,
    "var": lambda x, **options: np.var(x, ddof=1, **options),
    "std": lambda x, **options: np.std(x, ddof=1, **options),
    "norm": np.linalg.vector_norm,
}


@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_over_any_axes(name):
    for seed, rng, dtype in draws():
        x = values(rng, draw_shape(rng, least_rank=1, least_size=2), dtype)
        chosen = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)] - x.ndim * rng.integers(2)
        axes, keep = tuple(chosen.tolist()), seed % 3 == 0
        check(
            lambda _, x: getattr(x, name)(*[2] * (name == "norm"), dim=axes, keepdim=keep),
            lambda x: REDUCTIONS[name](x, axis=axes, keepdims=keep),
            [x],
            seed,
        )


@pytest.mark.parametrize(
    "name",
    ["sum", "mean", "prod", "max", "min", "argmax", "argmin", "any", "all", "var", "std", "cumsum"],
)
def test_numpys_functions_call_the_methods(name):
    for _, rng, _ in draws():
        x = values(rng, draw_shape(rng, least_rank=1), "float64").round()
        for axis in (None, int(rng.integers(-x.ndim, x.ndim))):
            function = getattr(np, name)
            assert_same(function(lockstep.tensor(x), axis=axis), function(x, axis=axis), 1e-12)


MASK = np.arange(12).reshape(3, 4) % 3 == 0
PLACES = np.array([[[2, 0], [1, 3], [3, 0]], [[0, 1], [2, 1], [3, 2]]])
# Of one [2, 3, 4] tensor: the function, and NumPy's if that reads differently.
REARRANGEMENTS = {
    "prod": (lambda _, x: x.prod(1), None),
    "max": (lambda _, x: x.max(1).values, lambda x: x.max(1)),
    "min": (lambda _, x: x.min(-1, keepdim=True)[0], lambda x: x.min(-1, keepdims=True)),
    "extremes": (lambda lib, x: lib.stack([x, x]).flatten().max() * x.flatten().min(), None),
    "log_softmax_rows": (
        lambda _, x: x.contiguous().log_softmax(-1),
        lambda x: scipy.special.log_softmax(x, -1),
    ),
    "var_of_all": (lambda _, x: x.contiguous().var(), lambda x: x.var(ddof=1)),
    "cumsum": (lambda _, x: x.cumsum(1), None),
    "softmax": (lambda _, x: x.softmax(1), lambda x: scipy.special.softmax(x, 1)),
    "log_softmax": (lambda _, x: x.log_softmax(0), lambda x: scipy.special.log_softmax(x, 0)),
    "clip": (lambda _, x: x.clip(-0.5, 1), None),
    "where": (lambda lib, x: lib.where(x > 0, x[0], 2.0), None),
    "masked_fill": (
        lambda lib, x: x.masked_fill(lib.tensor(MASK), 2),
        lambda x: np.where(MASK, 2, x),
    ),
    "asin": (lambda lib, x: lib.asin(x / 1.5), None),
    "acos": (lambda lib, x: lib.acos(x / 1.5), None),
    "tril": (lambda lib, x: lib.tril(x, 1), None),
    "triu": (lambda lib, x: lib.triu(x, -1), None),
    "reshape": (lambda _, x: x.swapaxes(0, 2).reshape(6, -1).T, None),
    "permute": (lambda _, x: x.permute(2, 0, 1), lambda x: x.transpose(2, 0, 1)),
    "expand": (lambda lib, x: lib.broadcast_to(x[:, :1], (3, 2, 5, 4)), None),
    "flatten": (lambda _, x: x.flatten(1).unsqueeze(0).squeeze(), lambda x: x.reshape(2, 12)),
    "concatenate": (lambda lib, x: lib.concatenate([x, x[:, 1:] * 2], 1), None),
    "stack": (lambda lib, x: lib.stack([x, x * x], -2), None),
    "split": (lambda _, x: x.split([1, 3], 2)[1], lambda x: x[..., 1:]),
    "chunk": (lambda _, x: operator.mul(*x.chunk(2, -1)), lambda x: x[..., :2] * x[..., 2:]),
    "unbind": (lambda _, x: x.unbind(1)[2], lambda x: x[:, 2]),
    "flip": (lambda lib, x: lib.flip(x, (0, 2)), None),
    "roll": (lambda lib, x: lib.roll(x, (1, -5), (1, 2)), None),
    "tile": (lambda lib, x: lib.tile(x, (2, 1, 1, 3)), None),
    "repeat_interleave": (lambda _, x: x.repeat_interleave(2, 1), lambda x: x.repeat(2, 1)),
    "diagonal": (lambda _, x: x.diagonal(1, 1, 2), None),
    "gather": (
        lambda lib, x: x.gather(2, lib.tensor(PLACES)),
        lambda x: np.take_along_axis(x, PLACES, 2),
    ),
    "index_select": (
        lambda lib, x: x.index_select(1, lib.tensor([2, 2, 0])),
        lambda x: x[:, [2, 2, 0]],
    ),
    "sort": (lambda _, x: x.sort(1).values, lambda x: np.sort(x, 1)),
    "topk": (lambda _, x: x.topk(2).values, lambda x: -np.sort(-x)[..., :2]),
    "outer": (lambda lib, x: lib.outer(x[0, 0], x[1, :, 0]), None),
}


@pytest.mark.parametrize("name", REARRANGEMENTS)
def test_a_function_of_a_whole_tensor(name):
    function, in_numpy = REARRANGEMENTS[name]
    for seed, rng, dtype in itertools.islice(draws(), 4):
        check(
            function, in_numpy or (lambda x: function(np, x)), [values(rng, (2, 3, 4), dtype)], seed
        )


@pytest.mark.parametrize("name", ["scatter", "scatter_add", "index_add"])
def test_scattering(name):
    for seed, rng, dtype in itertools.islice(draws(), 4):
        arrays = [values(rng, shape, dtype) for shape in [(2, 3, 4), (2, 3, 2)]]
        places = [3, 3] if name == "index_add" else PLACES
        assert_derivatives_match(
            lambda lib, x, y: getattr(x, name)(2, lib.tensor(places), y), arrays, seed
        )


def test_matmul_takes_vectors_and_broadcasts_stacks():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        m, k, n = rng.integers(0, (4, 24)[seed % 4 == 1], 3)
        stack = draw_shape(rng, most_rank=2)
        shapes = [
            (k,) if rng.random() < 0.2 else (*draw_broadcastable(rng, stack), *matrix)
            for matrix in [(m, k), (k, n)]
        ]
        arrays = [values(rng, shape, ("float64", "float32")[seed % 2]) for shape in shapes]
        check(lambda _, a, b: a @ b, np.matmul, arrays, seed)
        a, b = ((array * 10**6).astype(np.int64) for array in arrays)
        assert_same(lockstep.tensor(a) @ b, a @ b)


@pytest.mark.parametrize(
    "equation",
    [
        "ij,jk",
        "bij,bkj->bik",
        "ii",
        "iij->ji",
        "i,j,k->kij",
        "...ij,...j->...i",
        "ij,ij,kj->",
        "ji",
    ],
)
def test_einsum(equation):
    for seed, rng, dtype in itertools.islice(draws(), 4):
        sizes = dict(zip("bijk*", rng.integers(1, 4, 5), strict=True))
        terms = equation.replace("...", "*").partition("->")[0].split(",")
        arrays = [values(rng, [sizes[label] for label in term], dtype) for term in terms]
        check(
            lambda lib, *xs: lib.einsum(equation, *xs),
            lambda *xs: np.einsum(equation, *xs),
            arrays,
            seed,
        )


def attention(q, k, v):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


IMAGES = (2, 4, 6, 5)
# The operands' shapes, our function, and PyTorch's.
FUSED = {
    "gelu": ([(9,)], _core.gelu, functional.gelu),
    "gelu_tanh": ([(9,)], _core.gelu_tanh, lambda x: functional.gelu(x, approximate="tanh")),
    "silu": ([(9,)], _core.silu, functional.silu),
    "layer_norm": (
        [(2, 3, 5), (5,), (5,)],
        lambda *xs: _core.layer_norm(*xs, 1e-5),
        lambda x, w, b: functional.layer_norm(x, (5,), w, b),
    ),
    "rms_norm": (
        [(3, 5), (5,)],
        lambda *xs: _core.rms_norm(*xs, 1e-5),
        lambda x, w: functional.rms_norm(x, (5,), w, 1e-5),
    ),
    "batch_norm": (
        [IMAGES, (4,), (4,)],
        lambda *xs: _core.batch_norm(*xs, 1e-5)[0],
        lambda x, w, b: functional.batch_norm(x, None, None, w, b, training=True),
    ),
    "attention": ([(2, 2, 5, 3)] * 3, lambda *xs: _core.attention(*xs, True, 0), attention),
    "cross_entropy": (
        [(3, 5)],
        lambda x: _core.cross_entropy(x, lockstep.tensor([4, -100, 0])),
        lambda x: functional.cross_entropy(x, torch.tensor([4, -100, 0]), reduction="none"),
    ),
    "embedding": (
        [(5, 3)],
        lambda x: _core.embedding(x, lockstep.tensor([[4, 1, 4]])),
        lambda x: functional.embedding(torch.tensor([[4, 1, 4]]), x),
    ),
    "convolution": (
        [IMAGES, (6, 2, 3, 2), (6,)],
        lambda *xs: _core.convolve(*xs, [2, 1], [1, 0], [1, 0], [1, 1], 2),
        lambda *xs: functional.conv2d(*xs, (2, 1), (1, 0), 1, 2),
    ),
    "max_pool": (
        [IMAGES],
        lambda x: _core.max_pool(x, [3, 2], [2, 1], [1, 1], [1, 1], False),
        lambda x: functional.max_pool2d(x, (3, 2), (2, 1), 1),
    ),
    "avg_pool": (
        [IMAGES],
        lambda x: _core.avg_pool(x, [3, 2], [2, 1], [1, 1], False, True),
        lambda x: functional.avg_pool2d(x, (3, 2), (2, 1), 1),
    ),
}


@pytest.mark.parametrize("name", FUSED)
def test_a_fused_op_has_a_second_derivative(name):
    shapes, ours, theirs = FUSED[name]
    for seed, rng, dtype in itertools.islice(draws(), 2):
        arrays = [values(rng, shape, dtype) for shape in shapes]
        assert_derivatives_match(
            lambda lib, *xs: (ours if lib is lockstep else theirs)(*xs), arrays, seed
        )


def test_constants_are_numpys():
    assert_same(lockstep.arange(9, -4, -3), np.arange(9, -4, -3))
    assert_same(lockstep.arange(0, 1, 0.1), np.arange(0, 1, 0.1).astype("float32"))
    assert_same(lockstep.linspace(-1, 2, 7, dtype=np.float64), np.linspace(-1, 2, 7), 1e-15)
    assert_same(lockstep.eye(2, 3), np.eye(2, 3, dtype="float32"))
    assert_same(lockstep.full((2, 0), True), np.full((2, 0), True))
    assert_same(lockstep.ones_like(lockstep.tensor([[4, 5]])), np.ones((1, 2), "int64"))
    assert lockstep.tensor(2**62 + 1).clone().item() == 2**62 + 1


def test_draws_have_their_distributions_and_follow_the_seed():
    lockstep.manual_seed(1)
    count = 20_000
    assert scipy.stats.kstest(lockstep.rand(count).numpy(), "uniform").pvalue > 0.001
    assert scipy.stats.kstest(lockstep.randn(count).numpy(), "norm").pvalue > 0.001
    assert (
        scipy.stats.chisquare(np.bincount(lockstep.randint(3, 8, (count,)).numpy())[3:]).pvalue
        > 0.001
    )
    weights = lockstep.tensor([1.0, 0, 3])
    for drawn in (weights.multinomial(count, True), weights.expand(count, 3).multinomial(1)):
        np.testing.assert_allclose(
            np.bincount(drawn.flatten().numpy()) / count, weights / 4, atol=0.02
        )
    assert sorted(lockstep.randperm(9).tolist()) == list(range(9))
    sequences = []
    for seed in (5, 5, 6):
        lockstep.manual_seed(seed)
        sequences.append([lockstep.randn(3).tolist() for _ in range(2)])
    assert sequences[0] == sequences[1] != sequences[2]
    assert sequences[0][0] != sequences[0][1]
