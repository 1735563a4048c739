"""Lists a workload's linear layers and convolutions for floor.cc, which times them."""

import subprocess
from collections import Counter
from pathlib import Path

import torch
from torch import nn

from models import make_data, make_model
from workloads import Workload


def layer_lines(workload: Workload) -> list[str]:
    layers: Counter[tuple[str, tuple[object, ...]]] = Counter()

    def record(module: nn.Module, arguments: tuple[torch.Tensor, ...]) -> None:
        x = arguments[0]
        wants_gradient = int(x.requires_grad)
        if isinstance(module, nn.Linear):
            rows = x.numel() // module.in_features
            layers["linear", (wants_gradient, rows, module.in_features, module.out_features)] += 1
        elif isinstance(module, nn.Conv2d):
            window = (module.kernel_size[0], module.stride[0], module.padding[0])
            layers["conv", (wants_gradient, *x.shape, module.out_channels, *window)] += 1

    inputs = make_data(workload).batch(0, workload.batch)[0].to("meta")
    with torch.device("meta"):
        model = make_model(workload)
    for module in model.modules():
        module.register_forward_pre_hook(record)
    model(inputs)
    return [" ".join(map(str, (kind, count, *sizes))) for (kind, sizes), count in layers.items()]


def measure_floor(workload: Workload, program: Path) -> float:
    """In seconds, on all cores."""
    lines = "\n".join(layer_lines(workload))
    return float(subprocess.check_output([program], input=lines, text=True))
