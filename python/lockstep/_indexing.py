"""Indexing with arrays and negative steps, which copies. Any other index makes a view."""

import operator
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._core import Tensor, dtype
from ._creation import as_tensor
from ._types import NUMBERS, Index, Number, Operand, axis_among, method

_ALL = slice(None)


class _Selection(NamedTuple):
    view: Tensor  # After the integers and slices, with the arrays' axes first.
    reversed_axes: list[int]  # Of the view.
    arrays: list[Tensor]
    place: int  # Where the arrays' axes go in the result.


def _subscript(item: Any, device: str) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, Tensor | np.ndarray | list | tuple | range | bool | np.bool):
        array = as_tensor(item, device=device)
        if not isinstance(item, Tensor | np.ndarray) and array.numel() == 0:
            return array.to(dtype.int64)
        return array.to(dtype.int64) if array.dtype is dtype.uint8 else array
    if hasattr(item, "__index__"):
        return operator.index(item)
    raise IndexError(
        "an index is made of integers, slices, None, ..., and arrays of integers or bools, "
        f"not {type(item).__name__}"
    )


def _axes_used(item: Any) -> int:
    if isinstance(item, Tensor) and item.dtype is dtype.bool:
        return item.ndim
    return 0 if item is None or item is ... else 1


def _subscripts(x: Tensor, index: Index) -> list[Any]:
    """With the ellipsis written out."""
    items = [
        _subscript(item, x.device) for item in (index if isinstance(index, tuple) else [index])
    ]
    left = x.ndim - sum(map(_axes_used, items))
    if left < 0:
        raise IndexError(f"too many indices for a tensor of shape {x.shape}")
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can have only one ellipsis")
    return [part for item in items for part in ([_ALL] * left if item is ... else [item])]


def _select(x: Tensor, items: list[Any]) -> _Selection:
    plain: list[Any] = []
    arrays: dict[int, Tensor] = {}  # By their axes in the view.
    backwards = []
    source = axis = 0
    for item in items:
        used = _axes_used(item)
        if isinstance(item, Tensor) and used == 0:
            # A single bool adds an axis, and chooses its one element or none.
            arrays[axis] = _core.full(int(item), 0, dtype.int64, x.device)
            plain.append(None)
        elif isinstance(item, Tensor):
            if item.dtype is dtype.bool and item.shape != x.shape[source : source + used]:
                raise IndexError(
                    f"a mask of shape {item.shape} does not fit {x.shape} at axis {source}"
                )
            arrays.update(
                enumerate(nonzero(item).unbind(1) if item.dtype is dtype.bool else [item], axis)
            )
            plain += [_ALL] * used
        elif isinstance(item, slice) and (taken := range(x.shape[source])[item]).step < 0:
            backwards.append(axis)
            plain.append(slice(taken[-1], taken[0] + 1, -taken.step) if taken else slice(0))
        else:
            plain.append(item)
        source += used
        axis += 0 if isinstance(item, int) else max(used, 1)
    try:
        np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays.values())
        raise IndexError(f"indices of the shapes {shapes} do not broadcast") from None
    view = x[tuple(plain)]
    order = [*arrays, *(axis for axis in range(view.ndim) if axis not in arrays)]
    together = bool(arrays) and max(arrays) - min(arrays) == len(arrays) - 1
    return _Selection(
        view.permute(order),
        [order.index(axis) for axis in backwards],
        list(arrays.values()),
        min(arrays) if together else 0,
    )


def _flipped(x: Tensor, axes: list[int]) -> Tensor:
    return x.flip(axes) if axes else x


def get_with_arrays(x: Tensor, index: Index) -> Tensor:
    view, reversed_axes, arrays, place = _select(x, _subscripts(x, index))
    view = _flipped(view, reversed_axes)
    if not arrays:
        return view
    found = _core.index(view, arrays)
    rank = max(array.ndim for array in arrays)
    return found.movedim(range(rank), range(place, place + rank)).clone() if place else found


def _trimmed(value: Tensor, rank: int) -> Tensor:
    """Without the leading axes of size 1 that an assignment ignores."""
    while value.ndim > rank and value.shape[0] == 1:
        value = value[0]
    return value


@method
def __setitem__(x: Tensor, index: Index, value: Operand) -> None:
    if (
        type(index) is Tensor
        and isinstance(value, (int, float))
        and _core.fill_rows(x, index, value)
    ):
        return None
    view = _core.view_at(x, index)
    if isinstance(value, NUMBERS):
        if view is not None:
            return _core.copy_from(view, value)
        value = _core.full((), value, x.dtype, x.device)
    else:
        value = as_tensor(value, x.dtype, x.device)
    if view is not None:
        return _core.copy_from(view, _trimmed(value, view.ndim))
    if isinstance(index, Tensor) and index.dtype is dtype.int64 and _put(x, [index], value):
        return None
    items = _subscripts(x, index)
    if len(items) == 1 and value.numel() == 1 and _is_mask_of(items[0], x):
        # This needs no count of the chosen elements, so it can be traced.
        mask = items[0].reshape(*items[0].shape, *[1] * (x.ndim - items[0].ndim)).clone()
        return _core.copy_from(x, _core.where(mask, value.reshape(()), x))
    view, reversed_axes, arrays, place = _select(x, items)
    if not arrays:
        value = _trimmed(value, view.ndim).expand(view.shape)
        return _core.copy_from(view, _flipped(value, reversed_axes))
    chosen = np.broadcast_shapes(*(array.shape for array in arrays))
    others = view.shape[len(arrays) :]
    shape = (*others[:place], *chosen, *others[place:])
    value = _trimmed(value, len(shape)).expand(shape)
    value = value.movedim(range(place, place + len(chosen)), range(len(chosen)))
    if not reversed_axes and _put(view, arrays, value):
        return None
    written = _core.index_put(_flipped(view, reversed_axes), arrays, value, False)
    return _core.copy_from(view, _flipped(written, reversed_axes))


def _put(x: Tensor, arrays: list[Tensor], value: Tensor) -> bool:
    """Writes only the chosen elements, if nothing records the write. The op copies all of x."""
    is_plain = x.device == "cpu" and x.dtype is not dtype.bfloat16 and 0 not in _core.strides(x)
    on_tape = (x.requires_grad or value.requires_grad) and _core.is_grad_enabled()
    if not is_plain or on_tape or _core.is_tracing() or any(a.device != "cpu" for a in arrays):
        return False
    _core.lend_to_numpy(x)[tuple(map(_core.lend_to_numpy, arrays))] = _core.lend_to_numpy(value)
    _core.mark_written(x)
    return True


def _is_mask_of(item: Any, x: Tensor) -> bool:
    return (
        isinstance(item, Tensor) and item.dtype is dtype.bool and item.shape == x.shape[: item.ndim]
    )


@method
def nonzero(x: Tensor) -> Tensor:
    """A row of indices for each element that is not 0. It cannot be traced."""
    return as_tensor(np.argwhere(x.numpy(force=True)), device=x.device)


@method
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    return x[(*[_ALL] * axis_among(dim, x.ndim), index.reshape(-1))]


def _along(x: Tensor, dim: int, index: Tensor) -> list[Tensor]:
    """An index for each axis: the given one on `dim`, and on the others the element's own place."""
    dim = axis_among(dim, x.ndim)
    sizes = enumerate(zip(index.shape, x.shape, strict=False))
    if index.ndim != x.ndim or any(axis != dim and own > most for axis, (own, most) in sizes):
        raise _core.Error(f"indices of shape {index.shape} do not fit {x.shape}")
    return [
        index
        if axis == dim
        else _core.iota(size, dtype.int64, x.device).reshape(size, *[1] * (x.ndim - 1 - axis))
        for axis, size in enumerate(index.shape)
    ]


@method
def gather(x: Tensor, dim: int, index: Tensor) -> Tensor:
    """For dim=1, result[i, j] = x[i, index[i, j]]."""
    return _core.index(x, _along(x, dim, index))


def _scatter(x: Tensor, dim: int, index: Tensor, src: Tensor | Number, add: bool) -> Tensor:
    values = src[tuple(map(slice, index.shape))] if isinstance(src, Tensor) else x.new_full((), src)
    return _core.index_put(x, _along(x, dim, index), values, add)


@method
def scatter(x: Tensor, dim: int, index: Tensor, src: Tensor | Number) -> Tensor:
    """A copy of x in which, for dim=1, [i, index[i, j]] is src[i, j]. Of two, the last stays."""
    return _scatter(x, dim, index, src, add=False)


@method
def scatter_add(x: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    return _scatter(x, dim, index, src, add=True)


@method
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    added = _core.index_put(x.movedim(dim, 0), [index], source.movedim(dim, 0), True)
    return added.movedim(0, dim).clone()
