"""A workload's data, and its model in PyTorch."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.distributed.tensor import DTensor, distribute_tensor

from lean_gpt2 import LeanGpt2, swap_layout
from peer.data import Dataset, images, tokens
from peer.training import make_vision_model, save_weights
from workloads import Workload


def make_data(workload: Workload) -> Dataset:
    count = workload.batch * min(workload.steps, 50)
    if workload.model["type"] == "gpt2":
        return tokens(count, workload.sample[0], workload.model["vocab"])
    return images(count, workload.sample)


def make_model(workload: Workload) -> nn.Module:
    """The same weights at every call."""
    torch.manual_seed(0)
    if workload.model["type"] == "gpt2":
        return LeanGpt2(workload.model)
    return make_vision_model(workload.model, torch.zeros(1, *workload.sample))


def save_start(model: nn.Module, file: Path) -> None:
    save_weights(swap_layout(model.state_dict()), file)


def load_start(model: nn.Module, file: Path) -> None:
    weights = swap_layout(load_file(file))
    for name, own in model.state_dict().items():
        if isinstance(own, DTensor) and name in weights:
            weights[name] = distribute_tensor(
                weights[name], own.device_mesh, own.placements, src_data_rank=None
            )
    # The file lacks GPT-2's tied head.
    model.load_state_dict(weights, strict=False)
