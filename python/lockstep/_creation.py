"""Tensors from data, and tensors of constants."""

import math
from typing import Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import Tensor
from ._types import DTypeLike, Number, Sizes, as_dtype, method

_FLOAT = _core.dtype.float32
# NumPy's types that tensors lack, and the ones that hold their values.
_WIDER = {
    "int8": "int32",
    "int16": "int32",
    "uint16": "int32",
    "uint32": "int64",
    "uint64": "int64",
    "float16": "float32",
}


class Options(TypedDict, total=False):
    dtype: DTypeLike | None
    device: str | None
    requires_grad: bool


def settle(
    default_dtype: _core.dtype = _FLOAT,
    default_device: str = "cpu",
    /,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> tuple[_core.dtype, str]:
    """The type and device that the options choose."""
    return default_dtype if dtype is None else as_dtype(dtype), str(device or default_device)


def finish(made: Tensor, options: Options) -> Tensor:
    if options.get("requires_grad"):
        made.requires_grad = True
    return made


def like(x: Tensor, options: Options) -> Options:
    """The options, with x's type and device as their defaults."""
    dtype, device = settle(x.dtype, x.device, **options)
    return {**options, "dtype": dtype, "device": device}


def _copy_of(array: NDArray[Any], dtype: _core.dtype | None) -> Tensor:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"a tensor holds bools, integers or floats, not {array.dtype}")
    if dtype is None:
        dtype = as_dtype(_WIDER.get(array.dtype.name, array.dtype.name))
    if dtype is _core.dtype.int64 and array.dtype == np.uint64 and (array >> 63).any():
        raise OverflowError("an integer is too large for int64")
    stored = _FLOAT if dtype is _core.dtype.bfloat16 else dtype
    copy = _core.borrow(np.array(array, stored.name, order="C"))
    assert copy is not None
    return copy if stored is dtype else _core.cast(copy, dtype)


def _is_foreign(data: object) -> bool:
    return hasattr(data, "__dlpack__") and not isinstance(data, np.ndarray | Tensor)


def tensor(
    data: Any,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A copy of the data. Python's floats become float32, and an array keeps its type."""
    wanted = None if dtype is None else as_dtype(dtype)
    if _is_foreign(data):
        data = from_dlpack(data)
    if isinstance(data, Tensor):
        made = to(data.detach(), dtype=wanted, device=device, copy=True)
    else:
        array = np.asarray(data)
        if wanted is None and array.dtype == np.float64 and not hasattr(data, "__array__"):
            wanted = _FLOAT
        made = _copy_of(array, wanted)
    return finish(to(made, device=device), {"requires_grad": requires_grad})


def as_tensor(data: Any, dtype: DTypeLike | None = None, device: str | None = None) -> Tensor:
    """As tensor(), but it shares the memory of a tensor or an array where it can."""
    if isinstance(data, np.ndarray) or _is_foreign(data):
        data = from_dlpack(data)
    if isinstance(data, Tensor):
        return to(data, dtype=dtype, device=device)
    return tensor(data, dtype, device)


def from_dlpack(source: Any, *, copy: bool | None = None) -> Tensor:
    """Shares the memory of a NumPy array, a PyTorch tensor, or whatever else has __dlpack__.

    Memory that is read-only, misaligned, reversed, or of a type that tensors lack is copied.
    With copy=False that raises BufferError instead.
    """
    if not hasattr(source, "__dlpack__"):
        raise TypeError(f"{type(source).__name__} has no __dlpack__")
    if isinstance(source, Tensor):
        return tensor(source) if copy else source.detach()
    if source.__dlpack_device__()[0] != 1:
        raise BufferError("only the CPU's memory can be shared. Move the data there first")
    if (shared := _core.borrow(source)) is not None:
        return shared.clone() if copy else shared
    if copy is False:
        raise BufferError(
            "this memory cannot be shared: it is read-only, misaligned, reversed, "
            "or of a type that tensors lack"
        )
    return _copy_of(source if isinstance(source, np.ndarray) else np.from_dlpack(source), None)


def from_numpy(array: NDArray[Any]) -> Tensor:
    """Shares the array's memory, as from_dlpack does."""
    return from_dlpack(array)


def as_operand(value: object, device: str) -> object:
    """For the operators: a tensor or a Python number, or None for what is neither."""
    if isinstance(value, np.generic) and value.dtype.kind in "biuf":
        return value.item()
    if isinstance(value, np.ndarray | list | tuple | range):
        return tensor(value, device=device)
    return None


@method
def to(
    x: Tensor,
    *targets: Tensor | DTypeLike,
    dtype: DTypeLike | None = None,
    device: str | None = None,
    non_blocking: bool = False,
    copy: bool = False,
) -> Tensor:
    """The tensor on a device, with a type, or like another. It is x itself if x is so already."""
    for target in targets:
        if isinstance(target, Tensor):
            dtype, device = target.dtype, target.device
        elif isinstance(target, str) and target not in _core.dtype.__members__:
            device = target
        else:
            dtype = target
    wanted = x.dtype if dtype is None else as_dtype(dtype)
    if wanted is _core.dtype.float64 and device is not None and str(device).startswith("mps"):
        raise _core.Error("mps has no float64, since Metal lacks it. Convert to float32 first")
    # The device that it leaves may have no float64.
    result = _moved(x, device) if wanted is _core.dtype.float64 else x
    if wanted is not x.dtype:
        result = _core.cast(result, wanted)
    result = _moved(result, device)
    return x.clone() if copy and result is x else result


def _moved(x: Tensor, device: str | None) -> Tensor:
    moved = None if device is None else _core.move(x, str(device))
    return x if moved is None else moved


def _type_of(*numbers: Number) -> _core.dtype:
    kinds = {np.asarray(number).dtype.kind for number in numbers}
    return as_dtype(bool if kinds == {"b"} else float if "f" in kinds else int)


def full(size: Sizes, fill_value: Number, **options: Unpack[Options]) -> Tensor:
    if isinstance(fill_value, Tensor):
        fill_value = fill_value.item()
    dtype, device = settle(_type_of(fill_value), **options)
    made = _core.full(size, float(fill_value), dtype, device)
    is_rounded = isinstance(fill_value, int) and float(fill_value) != fill_value
    return finish(made.fill_(fill_value) if is_rounded else made, options)


def zeros(*size: Sizes, **options: Unpack[Options]) -> Tensor:
    if not options:
        return _core.full(size, 0.0, _FLOAT, "cpu")
    return finish(_core.full(size, 0.0, *settle(**options)), options)


def ones(*size: Sizes, **options: Unpack[Options]) -> Tensor:
    if not options:
        return _core.full(size, 1.0, _FLOAT, "cpu")
    return finish(_core.full(size, 1.0, *settle(**options)), options)


def empty(*size: Sizes, **options: Unpack[Options]) -> Tensor:
    """Zeros, so that no result depends on what memory held before."""
    return zeros(*size, **options)


def full_like(x: Tensor, fill_value: Number, **options: Unpack[Options]) -> Tensor:
    return full(x.shape, fill_value, **like(x, options))


def zeros_like(x: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(x, 0, **options)


def ones_like(x: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(x, 1, **options)


def empty_like(x: Tensor, **options: Unpack[Options]) -> Tensor:
    return full_like(x, 0, **options)


@method
def new_full(x: Tensor, size: Sizes, fill_value: Number, **options: Unpack[Options]) -> Tensor:
    return full(size, fill_value, **like(x, options))


@method
def new_zeros(x: Tensor, *size: Sizes, **options: Unpack[Options]) -> Tensor:
    return zeros(*size, **like(x, options))


@method
def new_ones(x: Tensor, *size: Sizes, **options: Unpack[Options]) -> Tensor:
    return ones(*size, **like(x, options))


@method
def new_tensor(x: Tensor, data: Any, **options: Unpack[Options]) -> Tensor:
    return tensor(data, **like(x, options))


def _places(count: int, wanted: _core.dtype) -> Tensor:
    """0, 1, 2 and on, in the CPU's float64. A job gets float32, since its device may lack that."""
    is_narrow = _core.is_tracing() and wanted is not _core.dtype.float64
    return _core.iota(count, _FLOAT if is_narrow else _core.dtype.float64, "cpu")


def arange(
    start: Number, end: Number | None = None, step: Number = 1, **options: Unpack[Options]
) -> Tensor:
    """From start up to, but without, end. With one number, from 0 up to it."""
    if end is None:
        start, end = 0, start
    if step == 0:
        raise _core.Error("the step of a range cannot be 0")
    natural = _type_of(start, end, step)
    dtype, device = settle(natural, **options)
    count = max(math.ceil((end - start) / step), 0)
    if natural.is_floating_point:
        values = _places(count, dtype)
    else:
        values = _core.iota(count, _core.dtype.int64, device)
    if step != 1:
        values = values * step
    return finish(to(values + start if start != 0 else values, dtype, device), options)


def linspace(start: Number, end: Number, steps: int, **options: Unpack[Options]) -> Tensor:
    """That many evenly spaced values, with both ends."""
    dtype, device = settle(**options)
    places, last = _places(steps, dtype), max(steps - 1, 1)
    # Each half counts from its own end, which is then exact.
    rising = start + places * (end - start) / last
    falling = end - (last - places) * (end - start) / last
    return finish(to(_core.where(2 * places < last, rising, falling), dtype, device), options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    dtype, device = settle(**options)
    sizes = (n, n if m is None else m)
    rows, columns = (_core.iota(size, _core.dtype.int64, device) for size in sizes)
    return finish(to(rows[:, None] == columns, dtype), options)
