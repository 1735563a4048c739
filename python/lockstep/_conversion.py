"""A tensor as an array, a number, text or a pickle, and under another type."""

import builtins
import copy as copying
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import Tensor, dtype
from ._creation import tensor
from ._types import DTypeLike, method

# NumPy's operators then leave `array + tensor` to the tensor.
Tensor.__array_priority__ = 1000

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "mps": 8}


@method
def numpy(x: Tensor, *, force: builtins.bool = False) -> NDArray[Any]:
    """An array that shares x's memory. It is read-only if x requires a gradient.

    With force, a tensor that cannot be shared is copied: from a GPU, or from bfloat16 to float32.
    """
    if force and not _core.is_traced(x) and (x.dtype is dtype.bfloat16 or x.device != "cpu"):
        x = x.detach().to("cpu", dtype.float32 if x.dtype is dtype.bfloat16 else x.dtype)
    if x.dtype is dtype.bfloat16 and not _core.is_traced(x):
        raise TypeError("NumPy has no bfloat16. Call float() first")
    array = _core.lend_to_numpy(x)
    if x.requires_grad:
        array.flags.writeable = False
    return array


@method
def __array__(x: Tensor, dtype: Any = None, copy: builtins.bool | None = None) -> NDArray[Any]:
    return np.array(numpy(x, force=copy is not False), dtype, copy=copy)


@method
def __dlpack__(x: Tensor, /, *, copy: builtins.bool | None = None, **request: Any) -> Any:
    return _core.lend(x.detach().clone() if copy else x).__dlpack__(**request)


@method
def __dlpack_device__(x: Tensor) -> tuple[builtins.int, builtins.int]:
    kind, _, index = x.device.partition(":")
    return _DLPACK_DEVICES[kind], builtins.int(index or 0)


@method
def tolist(x: Tensor) -> Any:
    return numpy(x, force=True).tolist()


@method
def __float__(x: Tensor) -> builtins.float:
    return builtins.float(x.item())


@method
def __int__(x: Tensor) -> builtins.int:
    return builtins.int(x.item())


@method
def __index__(x: Tensor) -> builtins.int:
    if x.dtype.is_floating_point or x.numel() != 1:
        raise TypeError("only a tensor of one integer can stand for an index")
    return builtins.int(x.item())


@method
def __repr__(x: Tensor) -> str:
    details = []
    if _core.is_traced(x):
        return f"tensor(<traced>, shape={x.shape}, dtype={x.dtype})"
    if x.numel() == 0 and x.ndim > 1:
        details.append(f"shape={x.shape}")
    if x.dtype not in (dtype.bool, dtype.int64, dtype.float32):
        details.append(f"dtype={x.dtype}")
    if x.device != "cpu":
        details.append(f"device={x.device!r}")
    if x.requires_grad:
        details.append("requires_grad=True")
    values = np.array2string(numpy(x, force=True), precision=4, separator=", ", prefix="tensor(")
    return f"tensor({', '.join([values, *details])})"


@method
def __format__(x: Tensor, spec: str) -> str:
    is_number = x.ndim == 0 and (spec or not _core.is_traced(x))
    return format(x.item() if is_number else repr(x), spec)


def _as_instance(kind: type[Tensor], data: Tensor, requires_grad: builtins.bool) -> Tensor:
    """Skips a subclass's own __init__, as pickle does."""
    instance = Tensor.__new__(kind)
    Tensor.__init__(instance, data, requires_grad)
    return instance


# Pickles name this function, so it must keep its place and its arguments.
def unpickle(
    kind: type[Tensor], values: NDArray[Any], name: str, device: str, requires_grad: builtins.bool
) -> Tensor:
    return _as_instance(kind, tensor(values, name, device), requires_grad)


@method
def __reduce__(x: Tensor) -> tuple[Any, ...]:
    values = np.array(numpy(x, force=True))
    state = getattr(x, "__dict__", None)
    return unpickle, (x.__class__, values, x.dtype.name, x.device, x.requires_grad), state


@method
def __deepcopy__(x: Tensor, memo: dict[builtins.int, Any]) -> Tensor:
    if not x.is_leaf:
        raise _core.Error("only a leaf of the tape can be deep-copied. Use clone() or detach()")
    twin = memo[id(x)] = _as_instance(x.__class__, x.detach().clone(), x.requires_grad)
    if (gradient := x.grad) is not None:
        twin.grad = gradient.detach().clone()
    if hasattr(x, "__dict__"):
        vars(twin).update(copying.deepcopy(vars(x), memo))
    return twin


@method
def cpu(x: Tensor) -> Tensor:
    return x.to("cpu")


@method
def cuda(x: Tensor, index: builtins.int = 0) -> Tensor:
    return x.to(f"cuda:{index}")


@method
def is_floating_point(x: Tensor) -> builtins.bool:
    return x.dtype.is_floating_point


@method
def astype(x: Tensor, dtype: DTypeLike) -> Tensor:
    """Always a copy, as in NumPy."""
    return x.to(dtype=dtype, copy=True)


@method
def type_as(x: Tensor, other: Tensor) -> Tensor:
    return x.to(other)


def _as(x: Tensor, wanted: dtype) -> Tensor:
    return x if x.dtype is wanted else _core.cast(x, wanted)


@method
def bool(x: Tensor) -> Tensor:
    return _as(x, dtype.bool)


@method
def int(x: Tensor) -> Tensor:
    return _as(x, dtype.int32)


@method
def long(x: Tensor) -> Tensor:
    return _as(x, dtype.int64)


@method
def bfloat16(x: Tensor) -> Tensor:
    return _as(x, dtype.bfloat16)


@method
def float(x: Tensor) -> Tensor:
    return _as(x, dtype.float32)


@method
def double(x: Tensor) -> Tensor:
    return _as(x, dtype.float64)
