"""PyTorch's reading of a job's `model` and `optimizer`."""

from fnmatch import fnmatchcase
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import nn

from peer.resnet import resnet
from peer.runs import Config
from peer.sequential import sequential


def make_vision_model(model: Config, inputs: torch.Tensor) -> nn.Module:
    """A `sequential` or a `resnet` for batches like `inputs`."""
    if model["type"] == "resnet":
        return resnet(model["depth"], model["classes"], model["stem"], channels=inputs.shape[1])
    return sequential(model["layers"], inputs)


def matches(name: str, globs: list[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def make_optimizer(model: nn.Module, config: Config, fused: bool = False) -> torch.optim.Optimizer:
    """Keys other than `type` and `no_decay` have PyTorch's names and defaults."""
    options = dict(config)
    kind = {"adamw": torch.optim.AdamW, "sgd": torch.optim.SGD}[options.pop("type")]
    no_decay = options.pop("no_decay", [])
    trained = {name: p for name, p in model.named_parameters() if p.requires_grad}
    groups: list[Config] = [{"params": [p for n, p in trained.items() if not matches(n, no_decay)]}]
    if no_decay:
        exempt = [p for name, p in trained.items() if matches(name, no_decay)]
        groups.append({"params": exempt, "weight_decay": 0})
    optimizer: torch.optim.Optimizer = kind(groups, fused=fused, **options)
    return optimizer


def save_weights(state: dict[str, torch.Tensor], file: Path) -> None:
    """Leaves out a tied head, as transformers does."""
    first_names = {tensor.data_ptr(): name for name, tensor in reversed(state.items())}
    save_file({name: state[name].contiguous() for name in first_names.values()}, file)
