"""What the package's functions accept, and how they become methods of Tensor."""

from collections.abc import Callable, Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from ._core import Tensor, dtype

type Number = bool | int | float
type Operand = Tensor | Number | NDArray[Any] | np.generic | Sequence[Any]
type Sizes = int | Sequence[int]
type Subscript = SupportsIndex | slice | EllipsisType | Tensor | NDArray[Any] | Sequence[Any] | None
type Index = Subscript | tuple[Subscript, ...]
type DTypeLike = dtype | type | str | np.dtype[Any]

NUMBERS = (int, float)
_PYTHON_TYPES = {bool: dtype.bool, int: dtype.int64, float: dtype.float32}


def as_dtype(given: DTypeLike) -> dtype:
    """Also takes Python's types, NumPy's, and names."""
    if isinstance(given, dtype):
        return given
    if isinstance(given, type) and given in _PYTHON_TYPES:
        return _PYTHON_TYPES[given]
    name = given if isinstance(given, str) else np.dtype(given).name
    if name not in dtype.__members__:
        raise TypeError(f"tensors have no type {name!r}, only {', '.join(dtype.__members__)}")
    return dtype[name]


def method[Function: Callable[..., Any]](function: Function) -> Function:
    """Makes the function a method of Tensor too. _core.pyi must list it."""
    setattr(Tensor, function.__name__, function)
    return function


def axis_among(axis: int, rank: int) -> int:
    """Counted from the front."""
    if not -rank <= axis < rank:
        raise IndexError(f"there is no axis {axis} among {rank}")
    return axis % rank


def _dtype_name(self: dtype) -> str:
    return f"lockstep.{self.name}"


for _name in ("__repr__", "__str__"):
    setattr(dtype, _name, _dtype_name)
