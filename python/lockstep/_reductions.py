"""Reductions and orderings. PyTorch's dim and keepdim may also be NumPy's axis and keepdims."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypedDict, Unpack, overload

import numpy as np

from . import _core
from ._core import Tensor
from ._creation import as_tensor
from ._types import DTypeLike, Sizes, axis_among, method

type Dims = Sizes | None


class NumpyNames(TypedDict, total=False):
    axis: Dims
    keepdims: bool
    dtype: DTypeLike | None
    out: None  # NumPy's functions pass it when they call a method.


class Chosen(NamedTuple):
    values: Tensor
    indices: Tensor


def _named(x: Tensor, dim: Dims, keepdim: bool, names: NumpyNames) -> tuple[Tensor, Dims, bool]:
    if unknown := names.keys() - NumpyNames.__optional_keys__:
        raise TypeError(f"unexpected keyword argument {unknown.pop()!r}")
    if names.get("out") is not None:
        raise TypeError("a reduction returns its result, and takes no out")
    return x.to(dtype=names.get("dtype")), names.get("axis", dim), names.get("keepdims", keepdim)


@method
def sum(x: Tensor, dim: Dims = None, keepdim: bool = False, **names: Unpack[NumpyNames]) -> Tensor:
    if names:
        x, dim, keepdim = _named(x, dim, keepdim, names)
    return _core.sum(x, dim, keepdim)


@method
def mean(x: Tensor, dim: Dims = None, keepdim: bool = False, **names: Unpack[NumpyNames]) -> Tensor:
    if names:
        x, dim, keepdim = _named(x, dim, keepdim, names)
    return _core.mean(x, dim, keepdim)


@method
def prod(x: Tensor, dim: Dims = None, keepdim: bool = False, **names: Unpack[NumpyNames]) -> Tensor:
    if names:
        x, dim, keepdim = _named(x, dim, keepdim, names)
    return _core.prod(x, dim, keepdim)


@method
def amax(x: Tensor, dim: Dims = None, keepdim: bool = False, **names: Unpack[NumpyNames]) -> Tensor:
    """Equal maxima share the gradient."""
    if names:
        x, dim, keepdim = _named(x, dim, keepdim, names)
    return _core.amax(x, dim, keepdim)


@method
def amin(x: Tensor, dim: Dims = None, keepdim: bool = False, **names: Unpack[NumpyNames]) -> Tensor:
    if names:
        x, dim, keepdim = _named(x, dim, keepdim, names)
    return _core.amin(x, dim, keepdim)


@method
def logsumexp(
    x: Tensor, dim: Dims = None, keepdim: bool = False, **names: Unpack[NumpyNames]
) -> Tensor:
    if names:
        x, dim, keepdim = _named(x, dim, keepdim, names)
    return _core.logsumexp(x, dim, keepdim)


@method
def any(x: Tensor, dim: Dims = None, keepdim: bool = False, **names: Unpack[NumpyNames]) -> Tensor:
    x, dim, keepdim = _named(x, dim, keepdim, names)
    return _core.sum(x != 0, dim, keepdim) > 0


@method
def all(x: Tensor, dim: Dims = None, keepdim: bool = False, **names: Unpack[NumpyNames]) -> Tensor:
    x, dim, keepdim = _named(x, dim, keepdim, names)
    return _core.sum(x == 0, dim, keepdim) == 0


@method
def var(
    x: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    ddof: float | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """Divides by the count less 1, as PyTorch does, or less `correction`: NumPy's ddof."""
    if names:
        x, dim, keepdim = _named(x, dim, keepdim, names)
    unbiased, dim = (dim, None) if isinstance(dim, bool) else (unbiased, dim)
    if correction is None:
        correction = unbiased if ddof is None else ddof
    return _core.var(x, dim, keepdim, float(correction))


@method
def std(
    x: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    ddof: float | None = None,
    **names: Unpack[NumpyNames],
) -> Tensor:
    return _root(var(x, dim, unbiased, keepdim, correction=correction, ddof=ddof, **names), 2)


def _root(x: Tensor, degree: float) -> Tensor:
    """With a gradient of 0 at 0, where it would be infinite."""
    is_zero = x == 0
    safe = _core.where(is_zero, 1, x)
    return _core.where(is_zero, 0, safe.sqrt() if degree == 2 else safe ** (1 / degree))


@method
def norm(
    x: Tensor,
    p: float | Literal["fro"] = 2,
    dim: Dims = None,
    keepdim: bool = False,
    **names: Unpack[NumpyNames],
) -> Tensor:
    """The p-norm of the elements, as one vector."""
    x, dim, keepdim = _named(x, dim, keepdim, names)
    if p == "fro":
        p = 2
    if math.isinf(p):
        return (_core.amax if p > 0 else _core.amin)(x.abs(), dim, keepdim)
    if p in (0, 1):
        return _core.sum(x.abs() if p else (x != 0).to(x.dtype), dim, keepdim)
    return _root(_core.sum(x.square() if p == 2 else x.abs() ** p, dim, keepdim), p)


def _place(find: Callable[[Tensor, int], Tensor], x: Tensor, dim: Any, keepdim: bool) -> Tensor:
    if dim is None or x.ndim == 0:
        found = find(x.reshape(-1), dim or 0)
        return found.reshape([1] * x.ndim) if keepdim else found
    return find(x, dim).unsqueeze(dim) if keepdim else find(x, dim)


@method
def argmax(
    x: Tensor, dim: int | None = None, keepdim: bool = False, **names: Unpack[NumpyNames]
) -> Tensor:
    """The first of equal maxima. With no axis, its place among all elements."""
    return _place(_core.argmax, *(_named(x, dim, keepdim, names) if names else (x, dim, keepdim)))


@method
def argmin(
    x: Tensor, dim: int | None = None, keepdim: bool = False, **names: Unpack[NumpyNames]
) -> Tensor:
    return _place(_core.argmin, *(_named(x, dim, keepdim, names) if names else (x, dim, keepdim)))


def _choose(find: Callable[[Tensor, int], Tensor], x: Tensor, dim: int, keepdim: bool) -> Chosen:
    indices = _place(find, x, dim, True)
    if x.ndim == 0:
        return Chosen(x.clone(), indices)
    if _core.is_tracing():
        # Unlike a gather, this can be split along any axis.
        places = _core.iota(x.shape[dim], indices.dtype, x.device)
        places = places.reshape(-1, *[1] * (x.ndim - 1 - axis_among(dim, x.ndim)))
        values = _core.sum(_core.where(places == indices, x, False), dim, True).to(x.dtype)
    else:
        values = x.gather(dim, indices)
    return Chosen(values, indices) if keepdim else Chosen(values.squeeze(dim), indices.squeeze(dim))


@overload
def max(x: Tensor, dim: int, keepdim: bool = False) -> Chosen: ...
@overload
def max(
    x: Tensor, dim: Tensor | None = None, keepdim: bool = False, **names: Unpack[NumpyNames]
) -> Tensor: ...
@method
def max(
    x: Tensor, dim: Tensor | int | None = None, keepdim: bool = False, **names: Unpack[NumpyNames]
) -> Tensor | Chosen:
    """With dim, the values and their indices, as in PyTorch. With axis, the values, as in NumPy."""
    if dim is None:
        return amax(x, None, keepdim, **names) if names else _core.amax(x, None, keepdim)
    if isinstance(dim, Tensor):
        return _core.maximum(x, dim)
    return _choose(_core.argmax, x, dim, _named(x, dim, keepdim, names)[2])


@overload
def min(x: Tensor, dim: int, keepdim: bool = False) -> Chosen: ...
@overload
def min(
    x: Tensor, dim: Tensor | None = None, keepdim: bool = False, **names: Unpack[NumpyNames]
) -> Tensor: ...
@method
def min(
    x: Tensor, dim: Tensor | int | None = None, keepdim: bool = False, **names: Unpack[NumpyNames]
) -> Tensor | Chosen:
    """As max."""
    if dim is None:
        return amin(x, None, keepdim, **names) if names else _core.amin(x, None, keepdim)
    if isinstance(dim, Tensor):
        return _core.minimum(x, dim)
    return _choose(_core.argmin, x, dim, _named(x, dim, keepdim, names)[2])


@method
def cumsum(x: Tensor, dim: int | None = None, **names: Unpack[NumpyNames]) -> Tensor:
    """With no axis, over all elements in a row."""
    axis: Dims = dim
    if names:
        x, axis, _ = _named(x, dim, False, names)
    if axis is None or x.ndim == 0:
        return _core.cumsum(x.reshape(-1), 0).reshape(-1 if axis is None else ())
    return _core.cumsum(x, axis)  # type: ignore[arg-type]


@method
def argsort(x: Tensor, dim: int = -1, descending: bool = False) -> Tensor:
    """Equal elements keep their order. It cannot be traced, nor can sort and topk."""
    axis = axis_among(dim, x.ndim)
    values = x.numpy(force=True)
    if descending:
        order = (
            x.shape[axis] - 1 - np.flip(np.argsort(np.flip(values, axis), axis, stable=True), axis)
        )
    else:
        order = np.argsort(values, axis, stable=True)
    return as_tensor(order, device=x.device)


@method
def sort(x: Tensor, dim: int = -1, descending: bool = False) -> Chosen:
    order = argsort(x, dim, descending)
    return Chosen(x.gather(dim, order), order)


@method
def topk(x: Tensor, k: int, dim: int = -1, largest: bool = True) -> Chosen:
    order = argsort(x, dim, largest).narrow(dim, 0, k)
    return Chosen(x.gather(dim, order), order)
