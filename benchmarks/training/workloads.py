"""The benchmark's workloads. docs/benchmarks.md describes them."""

from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from lean_gpt2 import LeanGpt2, swap_layout
from peer.data import Dataset, images, tokens
from peer.runs import Config
from peer.training import RELU_SETTING, RESNET_SETTING, make_vision_model, save_weights

ADAMW: Config = {"type": "adamw", "lr": 1e-3}


@dataclass(frozen=True)
class Workload:
    model: Config
    sample: tuple[int, ...]  # The shape of one input.
    batch: int
    steps: int  # Of one round, the first `warmup` of which are not timed.
    warmup: int
    # The optimizer and steps for comparing losses, where rounding would drive AdamW's apart.
    check: tuple[Config, int] | None = None

    def make_data(self) -> Dataset:
        count = self.batch * min(self.steps, 50)
        if self.model["type"] == "gpt2":
            return tokens(count, self.sample[0], self.model["vocab"])
        return images(count, self.sample)

    def make_model(self) -> nn.Module:
        """The same weights at every call."""
        torch.manual_seed(0)
        if self.model["type"] == "gpt2":
            return LeanGpt2(self.model)
        return make_vision_model(self.model, torch.zeros(1, *self.sample))


def save_start(model: nn.Module, file: Path) -> None:
    save_weights(swap_layout(model.state_dict()), file)


def load_start(model: nn.Module, file: Path) -> None:
    # The file lacks GPT-2's tied head.
    model.load_state_dict(swap_layout(load_file(file)), strict=False)


def sequential(*layers: str | Config) -> Config:
    return {"type": "sequential", "layers": layers}


def linear(features: int) -> Config:
    return {"linear": {"features": features}}


def conv_stage(channels: int) -> list[str | Config]:
    conv = {"conv2d": {"channels": channels, "kernel": 3, "padding": 1}}
    return [conv, "relu", {"max_pool": {"kernel": 2}}]


WORKLOADS = {
    "mlp": Workload(
        sequential("flatten", linear(512), "relu", linear(256), "relu", linear(10)),
        sample=(1, 28, 28),
        batch=128,
        steps=500,
        warmup=50,
        check=RELU_SETTING,
    ),
    "cnn": Workload(
        sequential(*conv_stage(32), *conv_stage(64), "flatten", linear(128), "relu", linear(10)),
        sample=(1, 28, 28),
        batch=128,
        steps=80,
        warmup=10,
        check=RELU_SETTING,
    ),
    "resnet18": Workload(
        {"type": "resnet", "depth": 18, "classes": 10, "stem": "small"},
        sample=(3, 32, 32),
        batch=64,
        steps=6,
        warmup=1,
        check=RESNET_SETTING,
    ),
    "gpt-small": Workload(
        {"type": "gpt2", "vocab": 256, "context": 128, "layers": 4, "heads": 4, "width": 256},
        sample=(128,),
        batch=16,
        steps=20,
        warmup=3,
    ),
    "gpt2": Workload(
        {"type": "gpt2", "vocab": 50257, "context": 1024, "layers": 12, "heads": 12, "width": 768},
        sample=(256,),
        batch=4,
        steps=4,
        warmup=1,
    ),
}
