"""Functions of each element. Operands broadcast, and their types meet as in PyTorch."""

import math
from typing import Literal, overload

from . import _core
from ._core import Tensor, dtype
from ._creation import as_tensor
from ._types import NUMBERS, Operand, method

abs = Tensor.abs
ceil = Tensor.ceil
cos = Tensor.cos
erf = Tensor.erf
exp = Tensor.exp
expm1 = Tensor.expm1
floor = Tensor.floor
isfinite = Tensor.isfinite
log = Tensor.log
log1p = Tensor.log1p
relu = Tensor.relu
round = Tensor.round
sigmoid = Tensor.sigmoid
sign = Tensor.sign
sin = Tensor.sin
sqrt = Tensor.sqrt
tanh = Tensor.tanh
trunc = Tensor.trunc


def scaled(x: Tensor, other: Operand, alpha: float) -> Operand:
    return (other if isinstance(other, int | float) else as_tensor(other, device=x.device)) * alpha


@method
def add(x: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return x + (other if alpha == 1 else scaled(x, other, alpha))


@method
def sub(x: Tensor, other: Operand, *, alpha: float = 1) -> Tensor:
    return x - (other if alpha == 1 else scaled(x, other, alpha))


@method
def mul(x: Tensor, other: Operand) -> Tensor:
    return x * other


@method
def div(
    x: Tensor, other: Operand, *, rounding_mode: Literal["floor", "trunc"] | None = None
) -> Tensor:
    if rounding_mode is None:
        return x / other
    if rounding_mode not in ("floor", "trunc"):
        raise _core.Error(f'the rounding mode is "floor" or "trunc", not {rounding_mode!r}')
    return x // other if rounding_mode == "floor" else _core.trunc_divide(x, other)


@method
def remainder(x: Tensor, other: Operand) -> Tensor:
    """With the sign of `other`, as % has."""
    return x % other


@method
def fmod(x: Tensor, other: Operand) -> Tensor:
    """With the sign of x."""
    return _core.fmod(x, other)


@method
def pow(x: Tensor, exponent: Operand) -> Tensor:
    return x**exponent


@method
def neg(x: Tensor) -> Tensor:
    return -x


@method
def square(x: Tensor) -> Tensor:
    return x * x


@method
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@method
def rsqrt(x: Tensor) -> Tensor:
    return 1 / x.sqrt()


@method
def log2(x: Tensor) -> Tensor:
    return x.log() / math.log(2)


@method
def log10(x: Tensor) -> Tensor:
    return x.log() / math.log(10)


@method
def tan(x: Tensor) -> Tensor:
    return x.sin() / x.cos()


@method
def atan(x: Tensor) -> Tensor:
    is_steep = x.abs() > 1
    slope = _core.where(is_steep, 1 / _core.where(is_steep, x, 1), x)
    # After the angle is halved twice, twelve terms of the series are exact in float64.
    for _ in range(2):
        slope = slope / (1 + (1 + slope * slope).sqrt())
    series, square = slope * 0, slope * slope
    for n in reversed(range(12 if x.dtype is dtype.float64 else 6)):
        series = 1 / (2 * n + 1) - series * square
    angle = 4 * slope * series
    return _core.where(is_steep, x.sign().to(angle.dtype) * (math.pi / 2) - angle, angle)


@method
def atan2(y: Tensor, x: Tensor) -> Tensor:
    """The angle of the point (x, y). The sign of a zero is ignored."""
    is_steep = y.abs() > x.abs()
    larger = _core.where(is_steep, y, x)
    angle = atan(_core.where(is_steep, -x, y) / _core.where(larger == 0, 1, larger))
    quarters = _core.where(is_steep, 1, _core.where(x < 0, 2, 0)) * _core.where(y < 0, -1, 1)
    return angle + quarters.to(angle.dtype) * (math.pi / 2)


@method
def asin(x: Tensor) -> Tensor:
    return atan2(x, ((1 - x) * (1 + x)).sqrt())


@method
def acos(x: Tensor) -> Tensor:
    return atan2(((1 - x) * (1 + x)).sqrt(), x)


@method
def sinh(x: Tensor) -> Tensor:
    return (x.expm1() - (-x).expm1()) / 2


@method
def cosh(x: Tensor) -> Tensor:
    return (x.exp() + (-x).exp()) / 2


@method
def maximum(x: Tensor, other: Operand) -> Tensor:
    return _core.maximum(x, other)


@method
def minimum(x: Tensor, other: Operand) -> Tensor:
    return _core.minimum(x, other)


@method
def clamp(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """An element that equals a bound keeps its whole gradient."""
    if min is None and max is None:
        raise _core.Error("clamp needs a min or a max")
    low, high = -math.inf if min is None else min, math.inf if max is None else max
    are_numbers = isinstance(low, NUMBERS) and isinstance(high, NUMBERS)
    if are_numbers and (clamped := _core.clamp(x, low, high)) is not None:  # type: ignore[arg-type]
        return clamped
    if min is not None:
        x = _core.where(x < min, min, x)
    return x if max is None else _core.where(x > max, max, x)


@method
def clip(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    return clamp(x, min, max)


@method
def lerp(x: Tensor, end: Tensor, weight: Operand) -> Tensor:
    return x + (end - x) * weight


@method
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Tensor:
    return x + a * b * value


@method
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Tensor:
    return x + a / b * value


@overload
def where(condition: Operand) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Operand, x: Operand, other: Operand) -> Tensor: ...
def where(
    condition: Operand, x: Operand | None = None, other: Operand | None = None
) -> Tensor | tuple[Tensor, ...]:
    """x where the condition holds, and `other` elsewhere. With neither, where it holds."""
    if not isinstance(condition, Tensor):
        condition = as_tensor(condition)
    if x is None or other is None:
        if x is not other:
            raise TypeError("where takes both choices, or neither")
        return condition.nonzero().unbind(1)
    return _core.where(condition, x, other)


@method
def masked_fill(x: Tensor, mask: Tensor, value: Operand) -> Tensor:
    return _core.where(mask, value, x).to(x.dtype)


@method
def nan_to_num(
    x: Tensor, nan: float = 0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """An infinity becomes the largest finite number of its sign, unless another is given."""
    digits, exponent = {dtype.bfloat16: (8, 127), dtype.float64: (53, 1023)}.get(x.dtype, (24, 127))
    largest = (2 - 2.0 ** (1 - digits)) * 2.0**exponent
    x = masked_fill(x, x == math.inf, largest if posinf is None else posinf)
    x = masked_fill(x, x == -math.inf, -largest if neginf is None else neginf)
    return masked_fill(x, x != x, nan)


@method
def softmax(x: Tensor, dim: int = -1, *, axis: int | None = None) -> Tensor:
    return _core.softmax(x, dim if axis is None else axis)


@method
def log_softmax(x: Tensor, dim: int = -1, *, axis: int | None = None) -> Tensor:
    return _core.log_softmax(x, dim if axis is None else axis)


@method
def __abs__(x: Tensor) -> Tensor:
    return x.abs()


@method
def __pos__(x: Tensor) -> Tensor:
    return x
