"""One PyTorch worker. For each request on stdin it trains from the start, and answers on stdout.

It outlives a round, so that importing, compiling and DDP's bucketing happen once.
"""

import argparse
import inspect
import itertools
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import distributed, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from lean_gpt2 import Block
from memory import resident_peak
from models import load_start, make_data, make_model
from peer.data import batch_bounds
from peer.runs import Config
from peer.training import make_optimizer
from workloads import WORKLOADS, Setting


class WithLoss(nn.Module):
    """Lets torch.compile fuse the loss with the model."""

    def __init__(self, model: nn.Module, bf16: bool) -> None:
        super().__init__()
        self.model, self.bf16 = model, bf16

    def forward(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.bf16):
            return functional.cross_entropy(self.model(inputs).flatten(0, -2), targets.flatten())


class Stopwatch:
    """The time between marks. On a GPU they are events, so that the host never waits."""

    def __init__(self, on_gpu: bool) -> None:
        self.on_gpu = on_gpu
        self.times: list[float] = []
        self.events: list[torch.cuda.Event] = []
        self.mark()

    def mark(self) -> None:
        self.times.append(time.perf_counter())
        if self.on_gpu:
            self.events.append(torch.cuda.Event(enable_timing=True))
            self.events[-1].record()

    def seconds(self) -> list[float]:
        if not self.on_gpu:
            return [end - start for start, end in itertools.pairwise(self.times)]
        torch.cuda.synchronize()
        return [start.elapsed_time(end) / 1000 for start, end in itertools.pairwise(self.events)]


def data_parallel(module: nn.Module) -> nn.Module:
    """Without the exchange of running statistics, whose switch was renamed."""
    known = inspect.signature(DistributedDataParallel).parameters
    switch = "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers"
    options: Config = {switch: False, "gradient_as_bucket_view": True}
    return DistributedDataParallel(module, **options)


def fully_sharded(module: nn.Module, options: argparse.Namespace) -> nn.Module:
    """FSDP2, with a group for each of a transformer's blocks and one for the rest."""
    mesh = init_device_mesh(options.device, (options.workers,))
    for block in module.modules():
        if isinstance(block, Block):
            fully_shard(block, mesh=mesh)
    fully_shard(module, mesh=mesh)
    return module


class Worker:
    def __init__(self, options: argparse.Namespace) -> None:
        workload = Setting(options.device, options.precision).workload(options.workload)
        self.batch = workload.batch
        self.share = workload.batch // options.workers
        self.offset = options.rank * self.share
        self.data = make_data(workload)
        self.on_gpu = options.device == "cuda"
        self.pinned: dict[int, list[torch.Tensor]] = {}
        if self.on_gpu:
            torch.cuda.set_device(options.rank)
            torch.backends.cudnn.allow_tf32 = False
            torch.backends.cudnn.benchmark = True
        self.model = make_model(workload).to(options.device)
        self.model.to(memory_format=torch.channels_last)
        self.weights = options.weights
        module: nn.Module = WithLoss(self.model, options.precision == "bf16")
        if options.workers > 1:
            distributed.init_process_group(
                "nccl" if self.on_gpu else "gloo",
                f"file://{options.rendezvous}",
                world_size=options.workers,
                rank=options.rank,
            )
            sharded = options.shard == "all"
            module = fully_sharded(module, options) if sharded else data_parallel(module)
        self.loss: Callable[..., torch.Tensor] = module
        if options.mode == "compile":
            mode = "reduce-overhead" if self.on_gpu else None  # That is, with CUDA graphs.
            self.loss = torch.compile(module, dynamic=False, mode=mode)

    def host_batch(self, first: int) -> list[torch.Tensor]:
        inputs, targets = self.data.batch(first, first + self.share)
        if inputs.ndim == 4:
            inputs = inputs.to(memory_format=torch.channels_last)
        return [inputs, targets]

    def load(self, step: int) -> list[torch.Tensor]:
        first = batch_bounds(len(self.data), self.batch, step)[0] + self.offset
        if not self.on_gpu:
            return self.host_batch(first)
        if first not in self.pinned:
            self.pinned[first] = [tensor.pin_memory() for tensor in self.host_batch(first)]
        return [tensor.cuda(non_blocking=True) for tensor in self.pinned[first]]

    def train(self, optimizer_config: Config, steps: int) -> Config:
        load_start(self.model, self.weights)
        optimizer = make_optimizer(self.model, optimizer_config, fused=True)
        for step in range(steps if self.on_gpu else 0):
            self.load(step)  # As a data loader would have, on other cores.
        losses, stopwatch = [], Stopwatch(self.on_gpu)
        for step in range(steps):
            loss = self.loss(*self.load(step))
            losses.append(loss.detach().clone())  # A CUDA graph overwrites its outputs.
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            stopwatch.mark()
        peak = torch.cuda.max_memory_reserved() if self.on_gpu else resident_peak(os.getpid())
        return {
            "seconds": stopwatch.seconds(),
            "losses": [loss.item() for loss in losses],
            "peak_bytes": peak,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("precision", choices=["f32", "bf16"])
    parser.add_argument("shard", choices=["auto", "all"])
    parser.add_argument("mode", choices=["eager", "compile"])
    parser.add_argument("weights", type=Path)
    parser.add_argument("rendezvous", help="a file that does not exist yet")
    parser.add_argument("workers", type=int)
    parser.add_argument("rank", type=int)
    # Libraries print to stdout, so they get stderr in its place.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker(parser.parse_args())
    for request in map(json.loads, sys.stdin):
        result = worker.train(request["optimizer"], request["steps"])
        print(json.dumps(result), file=answers, flush=True)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
