"""Trains a small residual network on two workers. Kill either, and the job goes on."""

from typing import Any

import numpy as np

import lockstep
from lockstep import nn


class Net(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.stem, self.head = nn.Linear(2, width), nn.Linear(width, 3)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU()) for _ in range(4)
        )

    def forward(self, points: lockstep.Tensor) -> Any:
        x = self.stem(points)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


points = np.random.default_rng(0).normal(size=(8192, 2)).astype(np.float32)
turn = np.arctan2(*points.T) / (2 * np.pi) + np.hypot(*points.T) / 2
np.save("points.npy", points)
np.save("arms.npy", (turn % 1 * 3).astype(np.int64))  # The arm of a spiral that each lies on.

lockstep.manual_seed(0)
job = {
    "data": {"format": "npy", "train": {"inputs": "points.npy", "targets": "arms.npy"}},
    "train": {"batch": 256, "steps": 1000},
    "cluster": {"workers": 2},
    "output": "runs/spiral",
}
run = lockstep.launch(Net(), job)
print(f"The loss fell from {run.losses[0]:.2f} to {run.losses[-1]:.2f}")
