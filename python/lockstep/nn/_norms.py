"""Normalization layers."""

from collections.abc import Sequence
from typing import ClassVar

import lockstep
from lockstep import Tensor, _core
from lockstep.nn import functional
from lockstep.nn._module import Module, Parameter


class _Norm(Module):
    def __init__(self, shape: Sequence[int], weight: bool, bias: bool) -> None:
        super().__init__()
        self.weight = Parameter(lockstep.ones(tuple(shape))) if weight else None
        self.bias = Parameter(lockstep.zeros(tuple(shape))) if weight and bias else None


def _shape(size: int | Sequence[int]) -> tuple[int, ...]:
    return (size,) if isinstance(size, int) else tuple(size)


class LayerNorm(_Norm):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__(_shape(normalized_shape), elementwise_affine, bias)
        self.normalized_shape, self.eps = _shape(normalized_shape), eps

    def forward(self, input: Tensor) -> Tensor:
        return functional.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
    ) -> None:
        super().__init__(_shape(normalized_shape), elementwise_affine, bias=False)
        self.normalized_shape, self.eps = _shape(normalized_shape), eps

    def forward(self, input: Tensor) -> Tensor:
        return functional.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels do not divide into {num_groups} groups")
        super().__init__([num_channels], affine, bias=True)
        self.num_groups, self.num_channels, self.eps = num_groups, num_channels, eps

    def forward(self, input: Tensor) -> Tensor:
        return functional.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Norm):
    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__([num_features], affine, bias=True)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.track_running_stats = track_running_stats
        for name, first in {
            "running_mean": lockstep.zeros(num_features),
            "running_var": lockstep.ones(num_features),
            "num_batches_tracked": lockstep.tensor(0),
        }.items():
            self.register_buffer(name, first if track_running_stats else None)

    def forward(self, input: Tensor) -> Tensor:
        if input.ndim not in self._ranks or input.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__} takes {' or '.join(map(str, self._ranks))} dimensions, with"
                f" {self.num_features} channels in the second, not {list(input.shape)}"
            )
        tracks = self.training and self.track_running_stats
        momentum = self.momentum or 0.0
        if tracks and self.momentum is None:
            momentum = 1 / (self.num_batches_tracked.item() + 1)
        mean, variance = (self.running_mean, self.running_var)
        if self.training and not tracks:
            mean = variance = None
        from_batch = self.training or mean is None
        result = functional.batch_norm(
            input, mean, variance, self.weight, self.bias, from_batch, momentum, self.eps
        )
        if tracks:
            _core.fold_(self.num_batches_tracked, 1, lockstep.ones((), device=input.device))
        return result


class BatchNorm1d(_BatchNorm):
    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    _ranks = (4,)


class BatchNorm3d(_BatchNorm):
    _ranks = (5,)
