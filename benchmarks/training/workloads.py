"""The benchmark's workloads. docs/benchmarks.md describes them."""

from dataclasses import dataclass, replace

from peer.runs import Config
from peer.settings import RELU_SETTING, RESNET_SETTING, TRANSFORMER_SETTING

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


def for_gpu(name: str) -> Workload:
    """Steps are short there, and the first few compile and capture."""
    workload = WORKLOADS[name]
    steps = {"mlp": 500, "cnn": 300, "gpt2": 25}.get(name, 100)
    check = workload.check or TRANSFORMER_SETTING
    workload = replace(workload, steps=steps, warmup=steps // 5, check=check)
    return replace(workload, sample=(1024,), batch=16) if name == "gpt2" else workload


@dataclass(frozen=True)
class Setting:
    """What both sides compute on, and in."""

    device: str = "cpu"
    precision: str = "f32"
    shard: str = "auto"  # With "all", PyTorch runs FSDP2 in place of DDP.

    def workload(self, name: str) -> Workload:
        return WORKLOADS[name] if self.device == "cpu" else for_gpu(name)
