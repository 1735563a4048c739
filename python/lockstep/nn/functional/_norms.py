"""Normalization."""

import math
from collections.abc import Sequence

import lockstep
from lockstep import Tensor, _core


def _rows(input: Tensor, shape: Sequence[int]) -> Tensor:
    """With the normalized dimensions as one."""
    if not shape or input.shape[-len(shape) :] != tuple(shape):
        raise lockstep.Error(f"a norm over {list(shape)} cannot take {list(input.shape)}")
    return input.flatten(-len(shape)) if len(shape) > 1 else input


def _vector(given: Tensor | None, default: float, like: Tensor, dim: int) -> Tensor:
    if given is None:
        return like.new_full((like.shape[dim],), default)
    return given if given.ndim == 1 else given.flatten()


def _shaped_as(result: Tensor, input: Tensor) -> Tensor:
    return result if result.ndim == input.ndim else result.reshape(input.shape)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    x = _rows(input, normalized_shape)
    weight, bias = _vector(weight, 1, x, -1), _vector(bias, 0, x, -1)
    return _shaped_as(_core.layer_norm(x, weight, bias, eps), input)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    if eps is None:
        eps = 2.0**-52 if input.dtype == lockstep.float64 else 2.0**-23
    x = _rows(input, normalized_shape)
    return _shaped_as(_core.rms_norm(x, _vector(weight, 1, x, -1), eps), input)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    if input.ndim < 2 or num_groups < 1 or input.shape[1] % num_groups:
        raise lockstep.Error(f"the channels of {list(input.shape)} do not make {num_groups} groups")
    size = math.prod(input.shape[1:]) // num_groups
    groups = input.reshape(input.shape[0], num_groups, size)
    result = layer_norm(groups, [size], eps=eps).reshape(input.shape)
    by_channel = (input.shape[1], *[1] * (input.ndim - 2))
    if weight is not None:
        result = result * weight.reshape(by_channel)
    return result if bias is None else result + bias.reshape(by_channel)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """In training it uses the batch's statistics, and moves the running ones towards them."""
    if input.ndim < 2:
        raise lockstep.Error(f"batch norm takes [batch, channels, ...], not {list(input.shape)}")
    pixels = math.prod(input.shape[2:])
    x = input if input.ndim in (2, 4) else input.reshape(*input.shape[:2], pixels, 1)
    weight, bias = _vector(weight, 1, x, 1), _vector(bias, 0, x, 1)
    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("outside training, batch norm needs its running statistics")
        y = _core.batch_norm_with(x, running_mean, running_var, weight, bias, eps)
        return _shaped_as(y, input)
    if (count := input.shape[0] * pixels) < 2:
        raise ValueError(
            f"to train, batch norm needs more than one value per channel, not {list(input.shape)}"
        )
    y, mean, variance = _core.batch_norm(x, weight, bias, eps)
    if running_mean is not None:
        _core.fold_(running_mean, 1 - momentum, momentum * mean)
    if running_var is not None:
        # A trace serves every size of batch only if each number in it is linear in that size.
        _core.fold_(running_var, 1 - momentum, momentum * variance * count / (count - 1))
    return _shaped_as(y, input)


def normalize(input: Tensor, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    return (normalize(x1, 2, dim, eps) * normalize(x2, 2, dim, eps)).sum(dim)
