"""Random tensors. The seed is 0 until it is set, so a script draws the same each time it runs."""

import operator
from typing import Unpack

from . import _core
from ._core import Tensor, dtype
from ._creation import Options, finish, like, settle
from ._types import Sizes, method


def manual_seed(seed: int) -> None:
    """Starts the process's sequence of draws anew. A job draws from its own seed."""
    _core.seed((operator.index(seed) + 2**63) % 2**64 - 2**63)


def _floats(options: Options) -> tuple[dtype, str]:
    chosen, device = settle(**options)
    if not chosen.is_floating_point:
        raise _core.Error(f"these draws are floats, not {chosen}. Use randint")
    return chosen, device


def rand(*size: Sizes, **options: Unpack[Options]) -> Tensor:
    """Uniform in [0, 1), in steps of 2 ** -24."""
    if not options:
        return _core.uniform(size, "cpu")
    chosen, device = _floats(options)
    values = _core.uniform(size, device)
    if chosen is dtype.bfloat16:
        values = (values * 256).floor() / 256  # Rounding could reach 1.
    return finish(values.to(chosen), options)


def randn(*size: Sizes, **options: Unpack[Options]) -> Tensor:
    """Normal, with mean 0 and variance 1."""
    if not options:
        return _core.normal(size, "cpu")
    chosen, device = _floats(options)
    return finish(_core.normal(size, device).to(chosen), options)


def _bits(size: Sizes, device: str) -> Tensor:
    """Uniform integers of 48 bits."""
    high, low = ((_core.uniform(size, device) * 2**24).to(dtype.int64) for _ in range(2))
    return high * 2**24 + low


def _fine(size: Sizes) -> Tensor:
    """Uniform in [0, 1), in the CPU's float64."""
    return _bits(size, "cpu").to(dtype.float64) * 2.0**-48


def randint(
    low: int, high: Sizes | None = None, size: Sizes | None = None, **options: Unpack[Options]
) -> Tensor:
    """randint(high, size) or randint(low, high, size): from low up to, but without, high."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if size is None or not hasattr(high, "__index__"):
        raise TypeError("randint takes (high, size) or (low, high, size)")
    count = operator.index(high) - low  # type: ignore[arg-type]
    if not 0 < count <= 2**48:
        raise _core.Error(f"randint needs from 1 to 2 ** 48 values to choose from, not {count}")
    chosen, device = settle(dtype.int64, **options)
    return finish((_bits(size, device).fmod(count) + low).to(chosen), options)


def randperm(n: int, **options: Unpack[Options]) -> Tensor:
    chosen, device = settle(dtype.int64, **options)
    return finish(_bits(n, device).argsort().to(chosen), options)


def rand_like(x: Tensor, **options: Unpack[Options]) -> Tensor:
    return rand(x.shape, **like(x, options))


def randn_like(x: Tensor, **options: Unpack[Options]) -> Tensor:
    return randn(x.shape, **like(x, options))


@method
def bernoulli(probabilities: Tensor) -> Tensor:
    draws = _core.uniform(probabilities.shape, probabilities.device)
    return (draws < probabilities).to(probabilities.dtype)


@method
def multinomial(weights: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    """Indices along the last axis, each as likely as its weight is large."""
    device, weights = weights.device, weights.detach().to("cpu", dtype.float64)
    if not (weights.isfinite() & (weights >= 0)).all():
        raise _core.Error("weights must be finite, and not negative")
    if ((weights > 0).sum(-1) < (1 if replacement else num_samples)).any():
        raise _core.Error(f"too few weights are above 0 to draw {num_samples}")
    if replacement:
        ends = weights.cumsum(-1).unsqueeze(-2)
        draws = _fine((*weights.shape[:-1], num_samples, 1)) * ends[..., -1:]
        return (ends <= draws).sum(-1).to(device)
    # Each index waits an exponential time at the rate of its weight. The first to arrive win.
    waits = -(-_fine(weights.shape)).log1p() / weights
    return waits.argsort()[..., :num_samples].to(device)


@method
def uniform_(x: Tensor, a: float = 0, b: float = 1) -> Tensor:
    return x.copy_(rand_like(x) * (b - a) + a)


@method
def normal_(x: Tensor, mean: float = 0, std: float = 1) -> Tensor:
    return x.copy_(randn_like(x) * std + mean)
