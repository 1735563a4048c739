"""Sizes, views, and joining tensors."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import overload

from . import _core
from ._core import Tensor
from ._types import Sizes, axis_among, method


def _listed(sizes: Sequence[Sizes]) -> list[int]:
    """The numbers, which were given one by one or as a sequence."""
    return [n for size in sizes for n in (size if isinstance(size, Sequence) else [size])]


@overload
def size(x: Tensor, dim: None = None) -> tuple[int, ...]: ...
@overload
def size(x: Tensor, dim: int) -> int: ...
@method
def size(x: Tensor, dim: int | None = None) -> tuple[int, ...] | int:
    return x.shape if dim is None else x.shape[axis_among(dim, x.ndim)]


@method
def dim(x: Tensor) -> int:
    return x.ndim


@method
def stride(x: Tensor) -> tuple[int, ...]:
    """The distance in memory between neighbours on each axis, in elements."""
    return _core.strides(x)


@method
def is_contiguous(x: Tensor) -> bool:
    shape = x.shape
    steps = enumerate(_core.strides(x))
    return 0 in shape or all(
        shape[i] == 1 or step == math.prod(shape[i + 1 :]) for i, step in steps
    )


@method
def contiguous(x: Tensor) -> Tensor:
    return x if is_contiguous(x) else x.clone()


@method
def __len__(x: Tensor) -> int:
    if x.ndim == 0:
        raise TypeError("a scalar tensor has no length")
    return x.shape[0]


@method
def __iter__(x: Tensor) -> Iterator[Tensor]:
    return (x[i] for i in range(len(x)))


@method
def reshape(x: Tensor, *shape: Sizes) -> Tensor:
    """A view, or a copy if the strides allow none. One size may be -1."""
    return _core.reshape(x, shape, False)


@method
def view(x: Tensor, *shape: Sizes) -> Tensor:
    """As reshape, but it raises Error where that would copy."""
    return _core.reshape(x, shape, True)


@method
def view_as(x: Tensor, other: Tensor) -> Tensor:
    return view(x, other.shape)


@method
def reshape_as(x: Tensor, other: Tensor) -> Tensor:
    return reshape(x, other.shape)


@method
def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    shape = x.shape or (1,)
    start, end = axis_among(start_dim, len(shape)), axis_among(end_dim, len(shape)) + 1
    if start >= end:
        raise _core.Error(f"axis {start_dim} comes after axis {end_dim}")
    return reshape(x, *shape[:start], math.prod(shape[start:end]), *shape[end:])


@method
def unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    axis = axis_among(dim, x.ndim)
    return reshape(x, *x.shape[:axis], *sizes, *x.shape[axis + 1 :])


@method
def squeeze(x: Tensor, dim: Sizes | None = None, *, axis: Sizes | None = None) -> Tensor:
    """Drops the axes of size 1, or those among the given ones."""
    dim = axis if dim is None else dim
    axes = range(x.ndim) if dim is None else [axis_among(d, x.ndim or 1) for d in _listed([dim])]
    return reshape(x, [n for i, n in enumerate(x.shape) if n != 1 or i not in axes])


@method
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    return _core.unsqueeze(x, dim)


@method
def permute(x: Tensor, *dims: Sizes) -> Tensor:
    return _core.permute(x, dims)


@method
def transpose(x: Tensor, dim0: Sizes | None = None, dim1: int | None = None, *more: int) -> Tensor:
    """Swaps two axes, as in PyTorch. With any other arguments it is NumPy's, which orders all."""
    if dim0 is None:
        return x.T
    if dim1 is None:
        return _core.permute(x, dim0)
    if more or isinstance(dim0, tuple | list):
        return permute(x, dim0, dim1, *more)
    return _core.transpose(x, dim0, dim1)  # type: ignore[arg-type]


@method
def swapaxes(x: Tensor, axis0: int, axis1: int) -> Tensor:
    return _core.transpose(x, axis0, axis1)


@method
def t(x: Tensor) -> Tensor:
    if x.ndim > 2:
        raise _core.Error(f"t() takes at most 2 axes, not {x.ndim}. Use mT or permute")
    return x.T


@method
def movedim(x: Tensor, source: Sizes, destination: Sizes) -> Tensor:
    sources, places = (
        [axis_among(d, x.ndim) for d in _listed([given])] for given in (source, destination)
    )
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return permute(x, order)


@method
def expand(x: Tensor, *sizes: Sizes) -> Tensor:
    """A view that repeats axes of size 1. A size of -1 leaves an axis as it is."""
    return _core.expand(x, sizes)


@method
def expand_as(x: Tensor, other: Tensor) -> Tensor:
    return _core.expand(x, other.shape)


@method
def broadcast_to(x: Tensor, shape: Sizes) -> Tensor:
    return _core.expand(x, shape)


def _along(x: Tensor, dim: int, subscript: slice | int) -> Tensor:
    return x[(*[slice(None)] * axis_among(dim, x.ndim), subscript)]


@method
def select(x: Tensor, dim: int, index: int) -> Tensor:
    return _along(x, dim, index)


@method
def narrow(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    whole = size(x, dim)
    first = start + whole if start < 0 else start
    if not 0 <= first <= first + length <= whole:
        raise IndexError(f"{length} elements from {start} on do not lie in an axis of size {whole}")
    return _along(x, dim, slice(first, first + length))


@method
def split(x: Tensor, split_size: Sizes, dim: int = 0) -> tuple[Tensor, ...]:
    """Views of the given sizes, or all of one size but perhaps the last."""
    whole = size(x, dim)
    if isinstance(split_size, Sequence):
        sizes = list(split_size)
    elif split_size > 0:
        sizes = [min(split_size, whole - start) for start in range(0, whole or 1, split_size)]
    else:
        sizes = [split_size]
    return tuple(_core.split(x, dim, sizes))


@method
def chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    if chunks < 1:
        raise _core.Error(f"there must be at least 1 chunk, not {chunks}")
    return split(x, -(-size(x, dim) // chunks) or [0] * chunks, dim)


@method
def unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    return tuple(part.squeeze(dim) for part in split(x, 1, dim)) if size(x, dim) else ()


def cat(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    return _core.concat(list(tensors), dim if axis is None else axis)


def concatenate(tensors: Sequence[Tensor], axis: int = 0, *, dim: int | None = None) -> Tensor:
    return cat(tensors, axis, axis=dim)


def stack(tensors: Sequence[Tensor], dim: int = 0, *, axis: int | None = None) -> Tensor:
    dim = dim if axis is None else axis
    return cat([_core.unsqueeze(part, dim) for part in tensors], dim)


@method
def repeat(x: Tensor, *repeats: Sizes) -> Tensor:
    """Copies of the whole tensor along each axis, as NumPy's tile makes."""
    counts = _listed(repeats)
    if len(counts) < x.ndim or min(counts, default=0) < 0:
        raise _core.Error(f"{counts} is not a count for each of at least {x.ndim} axes")
    pairs = list(zip(counts, [1] * (len(counts) - x.ndim) + list(x.shape), strict=True))
    spaced = reshape(x, [n for _, size in pairs for n in (1, size)])
    copies = expand(spaced, list(itertools.chain(*pairs))).clone()
    return reshape(copies, [count * size for count, size in pairs])


@method
def tile(x: Tensor, *repeats: Sizes) -> Tensor:
    counts = _listed(repeats)
    return repeat(x, [1] * (x.ndim - len(counts)) + counts)


@method
def repeat_interleave(x: Tensor, repeats: int, dim: int | None = None) -> Tensor:
    """Copies of each element beside it, as NumPy's repeat makes."""
    if repeats < 0:
        raise _core.Error(f"an element cannot be repeated {repeats} times")
    if dim is None:
        x, dim = flatten(x), 0
    axis = axis_among(dim, x.ndim) + 1
    copies = expand(unsqueeze(x, axis), *x.shape[:axis], repeats, *x.shape[axis:]).clone()
    return flatten(copies, axis - 1, axis)


@method
def flip(x: Tensor, *dims: Sizes) -> Tensor:
    """A copy, reversed along those axes, or along all."""
    axes = _listed(dims) if dims else range(x.ndim)
    for axis in axes:
        x = _core.flip(x, axis)
    return x if axes else x.clone()


@method
def roll(x: Tensor, shifts: Sizes, dims: Sizes | None = None) -> Tensor:
    if dims is None:
        return reshape(roll(flatten(x), shifts, 0), x.shape)
    for shift, axis in zip(_listed([shifts]), _listed([dims]), strict=True):
        moved = shift % (size(x, axis) or 1)
        x = cat(split(x, [size(x, axis) - moved, moved], axis)[::-1], axis)
    return x


@method
def tril(x: Tensor, diagonal: int = 0) -> Tensor:
    return _core.triangle(x, False, diagonal)


@method
def triu(x: Tensor, diagonal: int = 0) -> Tensor:
    return _core.triangle(x, True, diagonal)
