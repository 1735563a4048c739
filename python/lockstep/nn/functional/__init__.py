"""The layers and losses as functions, with PyTorch's names and arguments."""

from lockstep.nn.functional import _windows
from lockstep.nn.functional._activations import (
    dropout,
    dropout2d,
    elu,
    gelu,
    glu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    relu,
    relu6,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from lockstep.nn.functional._linear import embedding, linear, one_hot, scaled_dot_product_attention
from lockstep.nn.functional._losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from lockstep.nn.functional._norms import (
    batch_norm,
    cosine_similarity,
    group_norm,
    layer_norm,
    normalize,
    rms_norm,
)
from lockstep.nn.functional._windows import interpolate, pad

conv1d = _windows.Convolution(1)
conv2d = _windows.Convolution(2)
conv3d = _windows.Convolution(3)
conv_transpose1d = _windows.TransposedConvolution(1)
conv_transpose2d = _windows.TransposedConvolution(2)
conv_transpose3d = _windows.TransposedConvolution(3)
max_pool1d = _windows.MaxPooling(1)
max_pool2d = _windows.MaxPooling(2)
max_pool3d = _windows.MaxPooling(3)
avg_pool1d = _windows.AveragePooling(1)
avg_pool2d = _windows.AveragePooling(2)
avg_pool3d = _windows.AveragePooling(3)
adaptive_max_pool1d = _windows.AdaptivePooling(1, takes_max=True)
adaptive_max_pool2d = _windows.AdaptivePooling(2, takes_max=True)
adaptive_max_pool3d = _windows.AdaptivePooling(3, takes_max=True)
adaptive_avg_pool1d = _windows.AdaptivePooling(1, takes_max=False)
adaptive_avg_pool2d = _windows.AdaptivePooling(2, takes_max=False)
adaptive_avg_pool3d = _windows.AdaptivePooling(3, takes_max=False)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "glu",
    "group_norm",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "huber_loss",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "mish",
    "mse_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "relu",
    "relu6",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
]
