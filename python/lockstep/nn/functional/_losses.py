"""Losses. `reduction` is "mean", "sum" or "none"."""

import lockstep
from lockstep import Tensor, _core
from lockstep.nn.functional._activations import logsigmoid
from lockstep.nn.functional._linear import check_indices


def _reduce(losses: Tensor, reduction: str, count: Tensor | None = None) -> Tensor:
    if reduction == "mean":
        return losses.mean() if count is None else losses.sum() / count
    if reduction not in ("sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return losses.sum() if reduction == "sum" else losses


def _check_pair(input: Tensor, target: Tensor) -> None:
    # Broadcasting [N,1] against [N] is nearly always a mistake.
    if input.shape != target.shape:
        raise ValueError(
            f"the loss needs a target for each output, but the outputs are {list(input.shape)}"
            f" and the targets {list(target.shape)}"
        )


def _classes_last(input: Tensor) -> Tensor:
    return input.permute(0, *range(2, input.ndim), 1) if input.ndim > 2 else input


def _classes(
    scores: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """The targets, with 0 for those that are ignored, and the weight of each."""
    if not scores.ndim or scores.shape[:-1] != target.shape:
        raise ValueError(
            f"with classes in dimension 1, these outputs need targets of {list(scores.shape[:-1])},"
            f" not {list(target.shape)}"
        )
    counts = target != ignore_index
    classes = lockstep.where(counts, target, 0)
    check_indices("targets", classes, scores.shape[-1])
    weights = counts.to(scores.dtype)
    return classes, weights if weight is None else weights * weight[classes]


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """For logits of [batch, classes, ...], and targets that are classes or probabilities."""
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    logits = _classes_last(input)

    def surprises() -> Tensor:
        return -logits.log_softmax(-1) * (1 if weight is None else weight)

    if target.dtype.is_floating_point:
        _check_pair(input, target)
        shares = _classes_last(target) * (1 - label_smoothing) + label_smoothing / logits.shape[-1]
        return _reduce((surprises() * shares).sum(-1), reduction)
    classes, weights = _classes(logits, target, weight, ignore_index)
    losses = _core.cross_entropy(logits, classes) * weights
    if label_smoothing:
        losses = (1 - label_smoothing) * losses + label_smoothing * surprises().mean(-1)
    return _reduce(lockstep.where(target != ignore_index, losses, 0), reduction, weights.sum())


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    scores = _classes_last(input)
    classes, weights = _classes(scores, target, weight, ignore_index)
    losses = -scores.gather(-1, classes.unsqueeze(-1)).squeeze(-1) * weights
    return _reduce(lockstep.where(target != ignore_index, losses, 0), reduction, weights.sum())


def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    _check_pair(input, target)
    error = input - target
    return _reduce(error * error, reduction)


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    _check_pair(input, target)
    return _reduce((input - target).abs(), reduction)


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    error = l1_loss(input, target, reduction="none")
    losses = lockstep.where(error < delta, 0.5 * error * error, delta * (error - 0.5 * delta))
    return _reduce(losses, reduction)


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(input, target, reduction, beta) / beta


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    _check_pair(input, target)
    positive = target if pos_weight is None else target * pos_weight
    losses = -positive * logsigmoid(input) - (1 - target) * logsigmoid(-input)
    return _reduce(losses if weight is None else losses * weight, reduction)


def _log_or(x: Tensor, at_zero: float) -> Tensor:
    return lockstep.where(x == 0, at_zero, lockstep.where(x == 0, 1, x).log())


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    _check_pair(input, target)
    losses = -target * _log_or(input, -100) - (1 - target) * _log_or(1 - input, -100)
    return _reduce(losses if weight is None else losses * weight, reduction)


def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """`input` holds log-probabilities. The reduction "batchmean" divides by the samples."""
    _check_pair(input, target)
    shares, logs = (target.exp(), target) if log_target else (target, _log_or(target, 0))
    losses = shares * (logs - input)
    return losses.sum() / input.shape[0] if reduction == "batchmean" else _reduce(losses, reduction)
