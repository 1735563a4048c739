"""Methods that write in place. Every view sees the write, and gradients flow through it."""

from collections.abc import Callable
from typing import Any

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


def _add_in_place(name: str, function: Callable[..., Tensor]) -> None:
    def write(x: Tensor, /, *args: Any, **kwargs: Any) -> Tensor:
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
    method(write)


_add_in_place("abs_", Tensor.abs)
_add_in_place("addcdiv_", _math.addcdiv)
_add_in_place("addcmul_", _math.addcmul)
_add_in_place("clamp_", _math.clamp)
_add_in_place("div_", _math.div)
_add_in_place("exp_", Tensor.exp)
_add_in_place("index_add_", _indexing.index_add)
_add_in_place("lerp_", _math.lerp)
_add_in_place("log_", Tensor.log)
_add_in_place("masked_fill_", _math.masked_fill)
_add_in_place("neg_", _math.neg)
_add_in_place("relu_", Tensor.relu)
_add_in_place("scatter_", _indexing.scatter)
_add_in_place("scatter_add_", _indexing.scatter_add)
_add_in_place("sigmoid_", Tensor.sigmoid)
_add_in_place("sqrt_", Tensor.sqrt)
_add_in_place("tanh_", Tensor.tanh)
_add_in_place("tril_", _shapes.tril)
_add_in_place("triu_", _shapes.triu)
_add_in_place("__iand__", _logic.__and__)
_add_in_place("__ior__", _logic.__or__)
_add_in_place("__ixor__", _logic.__xor__)
