"""The tape as its users see it: grad, no_grad, stale operands, and their own Functions."""

import weakref

import numpy as np
import pytest
import scipy.special

import lockstep


def leaf(*values):
    return lockstep.tensor(values, dtype=lockstep.float64, requires_grad=True)


def test_gradients_add_up_in_memory_of_their_own():
    a, b = leaf(1, 2), leaf(3, 4)
    (a + b).sum().backward()
    kept = a.grad
    (a * a).sum().backward()
    assert (kept.tolist(), b.grad.tolist()) == ([3, 5], [1, 1])
    a.grad.zero_()
    b.grad = None
    (a * b).backward(lockstep.tensor([1, 10]))
    assert (a.grad.tolist(), b.grad.tolist()) == ([3, 40], [1, 20])


def test_the_tape_follows_if_and_while():
    x = leaf(3)
    y = x
    while y < 50:
        y = y * x if y > 0 else -y
    y.backward()
    assert x.grad.item() == 4 * 27


def test_only_leaves_and_those_that_ask_keep_a_gradient():
    x = leaf(2)
    first, second = x * 3, x.view(1)
    second.retain_grad()
    (first * second).backward()
    assert (first.grad, second.grad.item(), x.grad.item()) == (None, 6, 12)
    assert (x.is_leaf, second.is_leaf) == (True, False)


def test_no_grad_is_a_context_and_a_decorator():
    x = leaf(1)

    @lockstep.no_grad()
    def generate():
        yield x * 2
        with lockstep.enable_grad():
            recorded = x * 2
        yield recorded

    assert [(y.requires_grad, lockstep.is_grad_enabled()) for y in generate()] == [
        (False, True),
        (True, True),
    ]
    assert not lockstep.no_grad(lambda: x[0])().requires_grad
    with lockstep.no_grad():
        x -= 0.5
    with pytest.raises(ZeroDivisionError), lockstep.no_grad():
        lockstep.arange(2) // 0
    assert (x.item(), x.is_leaf, (x * 2).requires_grad) == (0.5, True, True)


def test_a_write_is_an_error_only_if_a_gradient_needs_what_it_replaced():
    x = leaf(1, 2)
    for harmless in (x * 2, x + x, x / x.flip(0), x[None] @ x[:, None], x.sin()):
        harmless.add_(1).sum().backward()
    needed = x.exp()
    needed[0] = 0
    with pytest.raises(lockstep.Error, match="exp was written in place"):
        needed.sum().backward()
    for index in (slice(1, None), [0], lockstep.tensor([1]), x > 0):
        y = (x * x).sum()
        x.detach()[index] = 3
        with pytest.raises(lockstep.Error, match="mul was written in place"):
            y.backward()


def test_backward_frees_the_operands_unless_it_retains_them():
    x, array = leaf(1, 2), np.ones(2)
    alive = weakref.ref(array)
    y = (x * lockstep.from_numpy(array)).sum()
    del array
    y.backward(retain_graph=True)
    assert alive() is not None
    y.backward()
    assert alive() is None
    with pytest.raises(lockstep.Error, match="freed by an earlier backward"):
        y.backward()


def test_grad_walks_only_what_its_inputs_need():
    x, other = leaf(2), leaf(5)
    middle = x.exp()
    middle.backward()
    side = other * other
    assert lockstep.grad(middle * 3 + side, middle)[0].item() == 3
    side.backward()
    assert other.grad.item() == 10
    with pytest.raises(lockstep.Error, match="allow_unused"):
        lockstep.grad(x * 2, other)


def test_a_derivative_of_any_order():
    x = leaf(2)
    y = x**5
    for _ in range(3):
        (y,) = lockstep.grad(y, x, create_graph=True)
    assert y.item() == 60 * 4


class LogGamma(lockstep.Function):
    @staticmethod
    def forward(ctx, x, scale):
        ctx.save_for_backward(x)
        ctx.scale = scale
        return scale * scipy.special.gammaln(x), x.argmax()

    @staticmethod
    def backward(ctx, gradient, _):
        return gradient * ctx.scale * scipy.special.digamma(*ctx.saved_tensors), None


def test_a_function_in_scipy_joins_the_tape():
    x = lockstep.tensor([1.5, 4], requires_grad=True)
    y, largest = LogGamma.apply(x * 2, 3)
    y.sum().backward()
    assert (y.dtype, largest.item(), largest.requires_grad) == (lockstep.float32, 1, False)
    np.testing.assert_allclose(x.grad, 6 * scipy.special.digamma([3, 8]), rtol=1e-6)


def test_a_functions_faults_are_named():
    x = leaf(1, 2)
    with pytest.raises(lockstep.Error, match="create_graph"):
        lockstep.grad(LogGamma.apply(x, 1)[0].sum(), x, create_graph=True)
    y = x * 1
    z = LogGamma.apply(y, 1)[0].sum()
    y += 1
    with pytest.raises(lockstep.Error, match="LogGamma was written in place"):
        z.backward()
    for backward, error, message in [
        (lambda *_: (np.ones(3), None), lockstep.Error, r"shape \(3,\) for argument 0"),
        (lambda *_: np.ones(2), lockstep.Error, "1 gradients for 2 arguments"),
        (lambda *_: {}["own"], KeyError, "own"),
    ]:
        faulty = type("Faulty", (LogGamma,), {"backward": staticmethod(backward)})
        with pytest.raises(error, match=message):
            faulty.apply(x, 1)[0].sum().backward()
        assert lockstep.is_grad_enabled()
