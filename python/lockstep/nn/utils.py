"""Helpers for eager training loops."""

import math
from collections.abc import Iterable

import lockstep
from lockstep import Tensor

__all__ = ["clip_grad_norm_"]


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Tensor:
    """Scales the gradients down to a joint norm of `max_norm`. Returns the norm that they had."""
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    gradients = [p.grad for p in listed if p.grad is not None and p.numel()]
    if not gradients:
        return lockstep.tensor(0.0)
    with lockstep.no_grad():
        norms = [g.norm(float(norm_type)) for g in gradients]
        total = lockstep.stack(norms).norm(float(norm_type))
        if error_if_nonfinite and not math.isfinite(total.item()):
            raise RuntimeError(f"the gradients' norm is {total.item()}")
        scale = (max_norm / (total + 1e-6)).clamp(max=1.0)
        for gradient in gradients:
            gradient.mul_(scale)
    return total
