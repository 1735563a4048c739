"""Activations and dropout. `inplace` is accepted for PyTorch's sake, and changes nothing."""

import lockstep
from lockstep import Tensor, _core


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return input.relu()


def tanh(input: Tensor) -> Tensor:
    return input.tanh()


def sigmoid(input: Tensor) -> Tensor:
    return input.sigmoid()


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _core.silu(input)


def gelu(input: Tensor, approximate: str = "none") -> Tensor:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return _core.gelu_tanh(input) if approximate == "tanh" else _core.gelu(input)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return lockstep.where(input > 0, input, input * negative_slope)


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    # The branch that is not taken must stay finite, or its gradient would be NaN.
    positive = input > 0
    return lockstep.where(positive, input, alpha * lockstep.where(positive, 0, input).expm1())


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    above = lockstep.where(input <= min_val, min_val, input)
    return lockstep.where(input >= max_val, max_val, above)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    return hardtanh(input, 0.0, 6.0)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    return relu6(input + 3) / 6


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    return input * hardsigmoid(input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    scaled = input * beta
    linear = scaled > threshold
    return lockstep.where(linear, input, _core.softplus(scaled) / beta)


def logsigmoid(input: Tensor) -> Tensor:
    return -_core.softplus(-input)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    return input * softplus(input).tanh()


def glu(input: Tensor, dim: int = -1) -> Tensor:
    if input.shape[dim] % 2:
        raise ValueError(f"glu halves dimension {dim}, but its size is {input.shape[dim]}")
    value, gate = input.chunk(2, dim)
    return value * gate.sigmoid()


def softmax(input: Tensor, dim: int = -1, dtype: lockstep.dtype | None = None) -> Tensor:
    return (input if dtype is None else input.to(dtype)).softmax(dim)


def log_softmax(input: Tensor, dim: int = -1, dtype: lockstep.dtype | None = None) -> Tensor:
    return (input if dtype is None else input.to(dtype)).log_softmax(dim)


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"a dropout of {p} is not a probability")
    return _core.dropout(input, p) if training and p else input


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """Drops whole channels."""
    channels = input.new_ones((*input.shape[:2], *[1] * (input.ndim - 2)))
    return input * dropout(channels, p) if training else input
