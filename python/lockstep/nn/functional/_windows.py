"""Convolution, pooling, padding and resizing."""

import math
from collections.abc import Callable, Sequence

import lockstep
from lockstep import Tensor, _core

# One number for every dimension, or one for each.
type Size = int | Sequence[int]


def each(size: Size, dims: int) -> tuple[int, ...]:
    sizes = (size,) if isinstance(size, int) else tuple(size)
    if len(sizes) not in (1, dims):
        raise ValueError(f"expected one number or {dims}, not {size}")
    return sizes * (dims // len(sizes))


def _batched(input: Tensor, dims: int, op: Callable[[Tensor], Tensor]) -> Tensor:
    if input.ndim not in (dims + 1, dims + 2):
        sides = ", ".join(["length"] if dims == 1 else ["depth", "height", "width"][-dims:])
        raise lockstep.Error(f"expected [batch, channels, {sides}], not {list(input.shape)}")
    return op(input) if input.ndim == dims + 2 else op(input.unsqueeze(0)).squeeze(0)


def padding_of(
    padding: Size | str, kernel: Sequence[int], stride: Size, dilation: Size
) -> tuple[Sequence[int], Sequence[int]]:
    """What comes before, and after, in each dimension."""
    dims = len(kernel)
    if not isinstance(padding, str) or padding == "valid":
        both = each(0 if isinstance(padding, str) else padding, dims)
        return both, both
    if padding != "same" or set(each(stride, dims)) != {1}:
        raise ValueError(f"padding is numbers, 'valid', or at a stride of 1 'same': {padding!r}")
    totals = [gap * (size - 1) for size, gap in zip(kernel, each(dilation, dims), strict=True)]
    return [total // 2 for total in totals], [total - total // 2 for total in totals]


class Convolution:
    """conv1d, conv2d or conv3d."""

    def __init__(self, dims: int) -> None:
        self._dims = dims

    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
    ) -> Tensor:
        before, after = padding_of(padding, weight.shape[-self._dims :], stride, dilation)
        steps, gaps = each(stride, self._dims), each(dilation, self._dims)
        return _batched(
            input,
            self._dims,
            lambda x: _core.convolve(x, weight, bias, steps, before, after, gaps, groups),
        )


class TransposedConvolution:
    def __init__(self, dims: int) -> None:
        self._dims = dims

    def __call__(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        dilation: Size = 1,
    ) -> Tensor:
        steps, cut, extra, gaps = (
            each(size, self._dims) for size in (stride, padding, output_padding, dilation)
        )
        return _batched(
            input,
            self._dims,
            lambda x: _core.convolve_transposed(x, weight, bias, steps, cut, extra, gaps, groups),
        )


class MaxPooling:
    def __init__(self, dims: int) -> None:
        self._dims = dims

    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        size, steps, sides, gaps = (
            each(n, self._dims) for n in (kernel_size, stride or kernel_size, padding, dilation)
        )
        return _batched(
            input, self._dims, lambda x: _core.max_pool(x, size, steps, sides, gaps, ceil_mode)
        )


class AveragePooling:
    def __init__(self, dims: int) -> None:
        self._dims = dims

    def __call__(
        self,
        input: Tensor,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Tensor:
        size, steps, sides = (
            each(n, self._dims) for n in (kernel_size, stride or kernel_size, padding)
        )
        return _batched(
            input,
            self._dims,
            lambda x: _core.avg_pool(x, size, steps, sides, ceil_mode, count_include_pad),
        )


class AdaptivePooling:
    def __init__(self, dims: int, takes_max: bool) -> None:
        self._dims, self._takes_max = dims, takes_max

    def __call__(self, input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        return _batched(input, self._dims, lambda x: self._pool(x, output_size))

    def _pool(self, x: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        sides = x.shape[2:]
        wanted = [output_size] * self._dims if isinstance(output_size, int) else output_size
        sizes = [side if size is None else size for side, size in zip(sides, wanted, strict=True)]
        if min(sizes) < 1:
            raise ValueError(f"cannot pool to a size of {output_size}")
        if set(sizes) == {1} and not self._takes_max:
            return x.mean(tuple(range(2, x.ndim)), keepdim=True)
        pool = (MaxPooling if self._takes_max else AveragePooling)(self._dims)
        if all(side % size == 0 for side, size in zip(sides, sizes, strict=True)):
            return pool(x, [side // size for side, size in zip(sides, sizes, strict=True)])
        for dim, (side, size) in enumerate(zip(sides, sizes, strict=True), 2):
            spans = [(i * side // size, -(-(i + 1) * side // size)) for i in range(size)]
            parts = [x.narrow(dim, begin, end - begin) for begin, end in spans]
            x = lockstep.stack(
                [p.amax(dim) if self._takes_max else p.mean(dim) for p in parts], dim
            )
        return x


def pad(
    input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """`pad` has what goes before and after the last dimension, then the one before, and so on."""
    if mode not in ("constant", "reflect", "replicate", "circular"):
        raise ValueError(f"{mode!r} is not constant, reflect, replicate or circular")
    if len(pad) % 2 or len(pad) > 2 * input.ndim:
        raise ValueError(f"{list(pad)} is not a pair for some of {input.ndim} dimensions")
    for place, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True), 1):
        if before or after:
            input = _core.pad(input, -place, before, after, mode, value or 0)
    return input


def _resize(x: Tensor, dim: int, size: int, step: float, mode: str, corners: bool) -> Tensor:
    def taken(places: list[float]) -> Tensor:
        indices = [min(int(place), x.shape[dim] - 1) for place in places]
        return x.index_select(dim, lockstep.tensor(indices, device=x.device))

    if mode == "nearest":
        # The nudge keeps a product that should be whole from falling just below.
        return taken([i * step + 1e-9 for i in range(size)])
    if corners:
        places = [i * (x.shape[dim] - 1) / max(size - 1, 1) for i in range(size)]
    else:
        places = [max((i + 0.5) * step - 0.5, 0) for i in range(size)]
    shares = lockstep.tensor([place % 1 for place in places], dtype=x.dtype, device=x.device)
    low, high = taken(places), taken([place + 1 for place in places])
    return low + (high - low) * shares.reshape(size, *[1] * (x.ndim - dim - 1))


def interpolate(
    input: Tensor,
    size: Size | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    sides = input.shape[2:]
    linear = {1: "linear", 2: "bilinear", 3: "trilinear"}.get(len(sides))
    if linear is None or mode not in ("nearest", linear):
        raise ValueError(f"cannot resize {list(input.shape)} in the mode {mode!r}")
    if size is not None and scale_factor is None:
        sizes = each(size, len(sides))
        factors = [new / old for new, old in zip(sizes, sides, strict=True)]
    elif size is None and scale_factor is not None:
        factors = (
            [*scale_factor] if isinstance(scale_factor, Sequence) else [scale_factor] * len(sides)
        )
        sizes = tuple(math.floor(old * by) for old, by in zip(sides, factors, strict=True))
    else:
        raise ValueError("give either size or scale_factor")
    for dim, (new, factor) in enumerate(zip(sizes, factors, strict=True), 2):
        input = _resize(input, dim, new, 1 / factor, mode, bool(align_corners))
    return input
