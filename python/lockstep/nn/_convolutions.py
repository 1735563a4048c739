"""Convolution layers."""

import math
from typing import ClassVar

from lockstep import Tensor
from lockstep.nn import functional
from lockstep.nn._linear import fan_in_uniform
from lockstep.nn._module import Module
from lockstep.nn.functional._windows import (
    Convolution,
    Size,
    TransposedConvolution,
    each,
    padding_of,
)


class _Filters(Module):
    _dims: ClassVar[int]

    def __init__(self, rows: int, columns: int, kernel_size: Size, groups: int, bias: int) -> None:
        """`bias` is how many biases there are."""
        super().__init__()
        if groups < 1 or rows % groups or columns % groups:
            raise ValueError(f"{columns} and {rows} channels do not divide into {groups} groups")
        self.kernel_size, self.groups = each(kernel_size, self._dims), groups
        shape = (columns // groups, *self.kernel_size)
        self.weight = fan_in_uniform(math.prod(shape), rows, *shape)
        self.bias = fan_in_uniform(math.prod(shape), bias) if bias else None


class _Conv(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        super().__init__(
            out_channels, in_channels, kernel_size, groups, out_channels if bias else 0
        )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.stride, self.dilation = each(stride, self._dims), each(dilation, self._dims)
        self.padding = padding if isinstance(padding, str) else each(padding, self._dims)
        self.padding_mode = padding_mode

    def forward(self, input: Tensor) -> Tensor:
        padding: Size | str = self.padding
        if self.padding_mode != "zeros":
            before, after = padding_of(padding, self.kernel_size, self.stride, self.dilation)
            sides = [side for pair in zip(after, before, strict=True) for side in pair]
            input, padding = functional.pad(input, sides[::-1], self.padding_mode), 0
        return Convolution(self._dims)(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )


class _ConvTranspose(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, groups, out_channels if bias else 0
        )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.stride, self.padding, self.output_padding, self.dilation = (
            each(size, self._dims) for size in (stride, padding, output_padding, dilation)
        )

    def forward(self, input: Tensor) -> Tensor:
        window = (self.stride, self.padding, self.output_padding, self.groups, self.dilation)
        return TransposedConvolution(self._dims)(input, self.weight, self.bias, *window)


class Conv1d(_Conv):
    _dims = 1


class Conv2d(_Conv):
    _dims = 2


class Conv3d(_Conv):
    _dims = 3


class ConvTranspose1d(_ConvTranspose):
    _dims = 1


class ConvTranspose2d(_ConvTranspose):
    _dims = 2


class ConvTranspose3d(_ConvTranspose):
    _dims = 3
