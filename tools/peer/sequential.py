"""The nn.Sequential that a job's `layers` describe."""

import torch
from torch import nn

from peer.runs import Config

PLAIN_LAYERS: dict[str, type[nn.Module]] = {
    "flatten": nn.Flatten,
    "gelu": nn.GELU,
    "relu": nn.ReLU,
    "sigmoid": nn.Sigmoid,
    "silu": nn.SiLU,
    "tanh": nn.Tanh,
}


def make_layer(kind: str, options: Config, shape: torch.Size) -> nn.Module:
    """Other than sizes, options have PyTorch's names and defaults."""
    rest = {k: v for k, v in options.items() if k not in ("features", "channels", "kernel")}
    match kind:
        case "linear":
            return nn.Linear(shape[-1], options["features"], **rest)
        case "conv2d":
            return nn.Conv2d(shape[1], options["channels"], options["kernel"], **rest)
        case "max_pool":
            return nn.MaxPool2d(options["kernel"], **rest)
        case "avg_pool":
            return nn.AvgPool2d(options["kernel"], **rest)
        case "batch_norm":
            return nn.BatchNorm2d(shape[1]) if len(shape) == 4 else nn.BatchNorm1d(shape[1])
        case "layer_norm":
            return nn.LayerNorm(shape[-1])
        case "dropout":
            return nn.Dropout(**rest)
    return PLAIN_LAYERS[kind]()


def sequential(layers: list[str | Config], inputs: torch.Tensor) -> nn.Sequential:
    """Infers each layer's input size from a sample batch."""
    model = nn.Sequential()
    for layer in layers:
        kind, options = (layer, {}) if isinstance(layer, str) else next(iter(layer.items()))
        model.append(make_layer(kind, options, inputs.shape).eval())
        inputs = model[-1](inputs)
    return model.train()
