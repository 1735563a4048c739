"""Methods that write in place. Every view sees the write, and gradients flow through it."""

from collections.abc import Callable
from typing import Concatenate

from . import _core, _indexing, _logic, _math, _shapes
from ._core import Tensor
from ._types import Operand, method


@method
def copy_(x: Tensor, source: Operand) -> Tensor:
    """Broadcasts the source, and converts it to x's type and device."""
    _core.copy_from(x, source)
    return x


@method
def fill_(x: Tensor, value: Operand) -> Tensor:
    return copy_(x, value)


@method
def zero_(x: Tensor) -> Tensor:
    return copy_(x, 0)


@method
def add_(x: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    x += other if alpha == 1 else _math.scaled(x, other, alpha)
    return x


@method
def sub_(x: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    x -= other if alpha == 1 else _math.scaled(x, other, alpha)
    return x


@method
def mul_(x: Tensor, other: Operand) -> Tensor:
    x *= other
    return x


@method
def pow_(x: Tensor, exponent: Operand) -> Tensor:
    x **= exponent
    return x


def _in_place[**P](
    name: str, function: Callable[Concatenate[Tensor, P], Tensor]
) -> Callable[Concatenate[Tensor, P], Tensor]:
    def write(x: Tensor, /, *args: P.args, **kwargs: P.kwargs) -> Tensor:
        # The gradient may need the elements that are about to be overwritten.
        before = x.clone() if _core.is_grad_enabled() else x
        result = function(before, *args, **kwargs)
        if result.shape != x.shape or result.dtype.is_floating_point > x.dtype.is_floating_point:
            raise _core.Error(
                f"the result, {result.dtype.name} of shape {result.shape}, "
                f"does not fit into {x.dtype.name} of shape {x.shape}"
            )
        return copy_(x, result)

    write.__name__ = write.__qualname__ = name
    return method(write)


abs_ = _in_place("abs_", Tensor.abs)
addcdiv_ = _in_place("addcdiv_", _math.addcdiv)
addcmul_ = _in_place("addcmul_", _math.addcmul)
clamp_ = _in_place("clamp_", _math.clamp)
div_ = _in_place("div_", _math.div)
exp_ = _in_place("exp_", Tensor.exp)
index_add_ = _in_place("index_add_", _indexing.index_add)
lerp_ = _in_place("lerp_", _math.lerp)
log_ = _in_place("log_", Tensor.log)
masked_fill_ = _in_place("masked_fill_", _math.masked_fill)
neg_ = _in_place("neg_", _math.neg)
relu_ = _in_place("relu_", Tensor.relu)
scatter_ = _in_place("scatter_", _indexing.scatter)
scatter_add_ = _in_place("scatter_add_", _indexing.scatter_add)
sigmoid_ = _in_place("sigmoid_", Tensor.sigmoid)
sqrt_ = _in_place("sqrt_", Tensor.sqrt)
tanh_ = _in_place("tanh_", Tensor.tanh)
tril_ = _in_place("tril_", _shapes.tril)
triu_ = _in_place("triu_", _shapes.triu)
__iand__ = _in_place("__iand__", _logic.__and__)
__ior__ = _in_place("__ior__", _logic.__or__)
__ixor__ = _in_place("__ixor__", _logic.__xor__)
