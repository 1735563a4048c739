"""Comparisons, and operations on bools."""

import math

from . import _core
from ._core import Tensor, dtype
from ._creation import as_tensor
from ._types import Operand, method


@method
def eq(x: Tensor, other: Operand) -> Tensor:
    return x == other


@method
def ne(x: Tensor, other: Operand) -> Tensor:
    return x != other


@method
def lt(x: Tensor, other: Operand) -> Tensor:
    return x < other


@method
def le(x: Tensor, other: Operand) -> Tensor:
    return x <= other


@method
def gt(x: Tensor, other: Operand) -> Tensor:
    return x > other


@method
def ge(x: Tensor, other: Operand) -> Tensor:
    return x >= other


@method
def isnan(x: Tensor) -> Tensor:
    return x != x


@method
def isinf(x: Tensor) -> Tensor:
    return x.abs() == math.inf


@method
def isclose(
    x: Tensor, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    other = as_tensor(other, device=x.device)
    gap = (x.maximum(other) - x.minimum(other)).abs()
    close = (x == other) | (gap.isfinite() & (gap <= other.abs() * rtol + atol))
    return close | (isnan(x) & isnan(other)) if equal_nan else close


@method
def allclose(
    x: Tensor, other: Operand, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(isclose(x, other, rtol, atol, equal_nan).all())


@method
def equal(x: Tensor, other: Tensor) -> bool:
    """Whether both have one shape and the same elements."""
    return x.shape == other.shape and bool((x == other).all())


def _truth(x: Tensor, other: Operand) -> Tensor:
    return as_tensor(other, device=x.device).to(dtype.bool)


@method
def logical_not(x: Tensor) -> Tensor:
    return x.to(dtype.bool) == False  # noqa: E712


@method
def logical_and(x: Tensor, other: Operand) -> Tensor:
    return _core.minimum(x.to(dtype.bool), _truth(x, other))


@method
def logical_or(x: Tensor, other: Operand) -> Tensor:
    return _core.maximum(x.to(dtype.bool), _truth(x, other))


@method
def logical_xor(x: Tensor, other: Operand) -> Tensor:
    return x.to(dtype.bool) != _truth(x, other)


def _bools(x: Tensor, other: Operand) -> tuple[Tensor, Tensor]:
    other = as_tensor(other, device=x.device)
    if x.dtype is not dtype.bool or other.dtype is not dtype.bool:
        raise TypeError(f"&, | and ^ take bools, not {x.dtype} and {other.dtype}")
    return x, other


@method
def __invert__(x: Tensor) -> Tensor:
    if x.dtype.is_floating_point:
        raise TypeError(f"~ takes bools or integers, not {x.dtype}")
    return logical_not(x) if x.dtype is dtype.bool else (255 if x.dtype is dtype.uint8 else -1) - x


@method
def __and__(x: Tensor, other: Operand) -> Tensor:
    return _core.minimum(*_bools(x, other))


@method
def __or__(x: Tensor, other: Operand) -> Tensor:
    return _core.maximum(*_bools(x, other))


@method
def __xor__(x: Tensor, other: Operand) -> Tensor:
    return ne(*_bools(x, other))


@method
def __rand__(x: Tensor, other: Operand) -> Tensor:
    return x & other


@method
def __ror__(x: Tensor, other: Operand) -> Tensor:
    return x | other


@method
def __rxor__(x: Tensor, other: Operand) -> Tensor:
    return x ^ other


@method
def __contains__(x: Tensor, element: Operand) -> bool:
    return bool((x == element).any())
