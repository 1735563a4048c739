"""The ops that have fused kernels, which must not be decomposed."""

from collections.abc import Sequence
from typing import Any

from lockstep import Tensor, _core
from lockstep._torch.table import implements
from lockstep.nn import functional
from lockstep.nn.functional import _windows

_FUNCTIONS = (
    "gelu glu hardsigmoid hardswish hardtanh leaky_relu linear mish relu6 rms_norm"
    " scaled_dot_product_attention silu softplus one_hot"
)
for _name in _FUNCTIONS.split():
    implements(_name)(getattr(functional, _name))
implements("log_sigmoid")(functional.logsigmoid)
for _dims in (1, 2, 3):
    for _name in ("max_pool", "adaptive_avg_pool"):
        implements(f"{_name}{_dims}d")(getattr(functional, f"{_name}{_dims}d"))
    implements(f"conv{_dims}d", f"conv{_dims}d.padding")(_windows.Convolution(_dims))
    implements(f"conv_transpose{_dims}d{'.input' * (_dims > 1)}")(
        _windows.TransposedConvolution(_dims)
    )
    implements(f"upsample_nearest{_dims}d.vec")(functional.interpolate)
    implements(f"avg_pool{_dims}d")(_windows.AveragePooling(_dims))
for _name, _mode in (("linear1d", "linear"), ("bilinear2d", "bilinear")):
    implements(f"upsample_{_name}.vec")(
        lambda x, size, corners, by, mode=_mode: functional.interpolate(x, size, by, mode, corners)
    )


@implements("adaptive_max_pool1d", "adaptive_max_pool2d", "adaptive_max_pool3d")
def _adaptive_max_pool(x: Tensor, size: Sequence[int]) -> tuple[Tensor]:
    return (_windows.AdaptivePooling(len(size), takes_max=True)(x, size),)


@implements("elu")
def _elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if input_scale != 1:
        return scale * (x.relu() + functional.elu(-(-x).relu() * input_scale, alpha))
    return functional.elu(x, alpha) * scale


@implements("addmm")
def _add_product(bias: Tensor, x: Tensor, weight: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    if beta == alpha == 1 and bias.shape == weight.shape[1:]:
        return _core.affine(x, weight, bias)
    return alpha * (x @ weight) + (beta * bias if beta else 0)


@implements("embedding")
def _embedding(
    table: Tensor, indices: Tensor, padding: int = -1, by_frequency: bool = False, _: bool = False
) -> Tensor:
    if by_frequency:
        raise NotImplementedError("an embedding cannot scale_grad_by_freq")
    return functional.embedding(indices, table, padding if padding >= 0 else None)


@implements("native_dropout")
def _dropout(x: Tensor, p: float, training: bool | None) -> tuple[Tensor]:
    return (functional.dropout(x, p, training is not False),)


# Whether to use cuDNN comes last.
implements("layer_norm")(lambda *args: functional.layer_norm(*args[:5]))
implements("group_norm")(lambda *args: functional.group_norm(*args[:5]))


@implements("_native_batch_norm_legit_functional")
def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, *options: Any
) -> tuple[Any, ...]:
    """It writes the running statistics itself, and gives them as their own new values."""
    y = functional.batch_norm(x, mean, variance, weight, bias, *options)
    return y, None, None, mean, variance


@implements("_native_batch_norm_legit_no_training")
def _batch_norm_with(
    x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, momentum: float, eps: float
) -> tuple[Any, ...]:
    return _batch_norm(x, weight, bias, mean, variance, False, momentum, eps)


@implements("_native_batch_norm_legit.no_stats")
def _batch_norm_without(x: Tensor, weight: Any, bias: Any, *options: Any) -> tuple[Any, ...]:
    return _batch_norm(x, weight, bias, None, None, *options)


@implements("cross_entropy_loss")
def _cross_entropy(
    logits: Tensor,
    targets: Tensor,
    weight: Tensor | None = None,
    reduction: int = 1,
    ignore_index: int = -100,
    label_smoothing: float = 0,
) -> Tensor:
    return functional.cross_entropy(
        logits,
        targets,
        weight,
        ignore_index=ignore_index,
        reduction=("none", "mean", "sum")[reduction],
        label_smoothing=label_smoothing,
    )
