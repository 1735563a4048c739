"""A DDP worker as torchrun's users write one: after a restart it goes on from a checkpoint."""

import itertools
import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed

from models import make_data, make_model
from peer.data import batch_bounds
from peer.training import make_optimizer
from torch_worker import WithLoss, data_parallel
from workloads import ADAMW, WORKLOADS

SAVE_EVERY = 10


def main() -> None:
    workload, folder = WORKLOADS[sys.argv[1]], Path(sys.argv[2])
    rank, workers = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    # torchrun's own store still has the addresses of the workers before a restart.
    meeting = folder / f"meeting-{os.environ['TORCHELASTIC_RESTART_COUNT']}"
    distributed.init_process_group("gloo", f"file://{meeting}", world_size=workers, rank=rank)
    model, data = make_model(workload), make_data(workload)
    optimizer = make_optimizer(model, ADAMW, fused=True)
    checkpoint, done = folder / "checkpoint.pt", 0
    if checkpoint.exists():
        weights, moments, done = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    loss = data_parallel(WithLoss(model, bf16=False))
    begin, end = (workload.batch * (rank + side) // workers for side in (0, 1))
    for step in itertools.count(done + 1):
        first = batch_bounds(len(data), workload.batch, step - 1)[0]
        loss(*data.batch(first + begin, first + end)).backward()
        optimizer.step()
        optimizer.zero_grad()
        if rank == 0 and step % SAVE_EVERY == 0:
            torch.save((model.state_dict(), optimizer.state_dict(), step), folder / "partial")
            (folder / "partial").replace(checkpoint)
        if rank == 1:
            with (folder / "steps.jsonl").open("a") as log:
                print(json.dumps({"step": step, "pid": os.getpid()}), file=log)


if __name__ == "__main__":
    main()
