"""One PyTorch worker. For each request on stdin it trains from the start, and answers on stdout.

It outlives a round, so that importing, compiling and DDP's bucketing happen once.
"""

import argparse
import itertools
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from peer.data import batch_bounds
from peer.runs import Config
from peer.training import make_optimizer
from workloads import WORKLOADS, load_start


class WithLoss(nn.Module):
    """Lets torch.compile fuse the loss with the model."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(self.model(inputs).flatten(0, -2), targets.flatten())


def peak_bytes() -> int:
    """getrusage would also count the process that started this one."""
    kibibytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes[0])


class Worker:
    def __init__(self, options: argparse.Namespace) -> None:
        workload = WORKLOADS[options.workload]
        self.batch = workload.batch
        self.share = workload.batch // options.workers
        self.offset = options.rank * self.share
        self.data = workload.make_data()
        self.model = workload.make_model()
        self.model.to(memory_format=torch.channels_last)
        self.weights = options.weights
        self.loss: Callable[..., torch.Tensor] = WithLoss(self.model)
        if options.workers > 1:
            distributed.init_process_group(
                "gloo",
                f"file://{options.rendezvous}",
                world_size=options.workers,
                rank=options.rank,
            )
            self.loss = DistributedDataParallel(
                self.loss, forward_sync_buffers=False, gradient_as_bucket_view=True
            )
        if options.mode == "compile":
            self.loss = torch.compile(self.loss, dynamic=False)

    def train(self, optimizer_config: Config, steps: int) -> Config:
        load_start(self.model, self.weights)
        optimizer = make_optimizer(self.model, optimizer_config, fused=True)
        losses, ends = [], [time.perf_counter()]
        for step in range(steps):
            first = batch_bounds(len(self.data), self.batch, step)[0] + self.offset
            inputs, targets = self.data.batch(first, first + self.share)
            if inputs.ndim == 4:
                inputs = inputs.to(memory_format=torch.channels_last)
            loss = self.loss(inputs, targets)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            losses.append(loss.item())
            ends.append(time.perf_counter())
        seconds = [end - start for start, end in itertools.pairwise(ends)]
        return {"losses": losses, "seconds": seconds, "peak_bytes": peak_bytes()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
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
