"""Views, joins and indexing. The graph is functional, so a view may stand for a copy."""

from collections.abc import Sequence
from typing import Any

import lockstep
from lockstep import Tensor
from lockstep._torch.table import implements
from lockstep.nn import functional

implements("alias", "clone", "lift_fresh_copy")(lambda x: x)
implements("detach")(Tensor.detach)
implements("view", "_unsafe_view")(lambda x, shape: x.reshape(tuple(shape)))
implements("expand")(lambda x, shape, implicit=False: x.expand(tuple(shape)))
implements("permute")(lambda x, dims: x.permute(tuple(dims)))
implements("transpose.int")(Tensor.transpose)
implements("unsqueeze")(Tensor.unsqueeze)
implements("squeeze", "squeeze.dim", "squeeze.dims")(Tensor.squeeze)
implements("select.int")(Tensor.select)
implements("split.Tensor", "split_with_sizes")(Tensor.split)
implements("unbind.int")(Tensor.unbind)
implements("stack")(lockstep.stack)
implements("repeat")(lambda x, times: x.repeat(*times))
implements("flip")(Tensor.flip)
implements("tril")(Tensor.tril)
implements("triu")(Tensor.triu)
implements("index_select")(Tensor.index_select)
implements("gather")(lambda x, dim, index, sparse_grad=False: x.gather(dim, index))
implements("scatter.src", "scatter.value")(Tensor.scatter)
implements("scatter_add")(Tensor.scatter_add)
implements("diagonal")(Tensor.diagonal)
implements("roll")(lambda x, shifts, dims=(): x.roll(shifts, dims or None))
implements("pad")(functional.pad)
implements("constant_pad_nd")(lambda x, sides, value=0: functional.pad(x, sides, value=value))


def _along(x: Tensor, dim: int, index: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * (dim % x.ndim), index)


@implements("slice.Tensor")
def _slice(
    x: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    span = slice(start, end, step).indices(x.shape[dim])
    return x if span == (0, x.shape[dim], 1) else x[_along(x, dim, slice(*span))]


@implements("cat")
def _concatenate(parts: Sequence[Tensor], dim: int = 0) -> Tensor:
    # PyTorch lets an empty vector stand among tensors of any shape.
    return lockstep.cat([part for part in parts if part.shape != (0,)] or parts, dim)


@implements("copy", "fill.Tensor")
def _copy(x: Tensor, source: Tensor, _: bool = False) -> Tensor:
    return source.to(x.dtype).expand(x.shape)


@implements("slice_scatter")
def _replace_slice(
    x: Tensor,
    source: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> Tensor:
    begin, stop, _ = slice(start, end).indices(x.shape[dim])
    source = source.to(x.dtype)
    if step > 1:
        result = x.clone()
        result[_along(x, dim, slice(begin, stop, step))] = source
        return result
    before = [x.narrow(dim, 0, begin)] if begin else []
    rest = x.shape[dim] - begin - source.shape[dim]
    after = [x.narrow(dim, x.shape[dim] - rest, rest)] if rest else []
    return lockstep.cat([*before, source, *after], dim) if before or after else source


@implements("select_scatter")
def _replace_entry(x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    index %= x.shape[dim]
    return _replace_slice(x, source.unsqueeze(dim % x.ndim), dim, index, index + 1)


def _key(indices: Sequence[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if index is None else index for index in indices)


implements("index.Tensor", "_unsafe_index.Tensor")(lambda x, indices: x[_key(indices)])


@implements("index_put", "_unsafe_index_put")
def _put(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Tensor:
    if not accumulate:
        result = x.clone()
        result[_key(indices)] = values
        return result
    places = lockstep.arange(x.numel(), device=x.device).reshape(x.shape)[_key(indices)]
    added = values.expand(places.shape).flatten()
    return x.flatten().index_add(0, places.flatten(), added).reshape(x.shape)


@implements("unfold")
def _windows(x: Tensor, dim: int, size: int, step: int) -> Tensor:
    dim %= x.ndim
    span = (x.shape[dim] - size) // step * step + 1
    return lockstep.stack([_slice(x, dim, i, i + span, step) for i in range(size)], -1)
