"""Seeded data that a model can learn from, but never perfectly, so that losses move."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray

from peer.runs import Config


@dataclass(frozen=True)
class Arrays:
    """Samples in .npy files. With `image`, the inputs are bytes that scale to 0–1."""

    inputs: NDArray[Any]
    targets: NDArray[Any]
    image: bool = False

    def __len__(self) -> int:
        return len(self.inputs)

    def batch(self, start: int, stop: int) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = torch.tensor(self.inputs[start:stop], dtype=torch.float32)
        return inputs.div_(255) if self.image else inputs, torch.tensor(self.targets[start:stop])

    def split(self, count: int) -> tuple[Self, Self]:
        first = type(self)(self.inputs[:count], self.targets[:count], self.image)
        return first, type(self)(self.inputs[count:], self.targets[count:], self.image)

    def options(self) -> Config:
        return {"format": "npy", "image": self.image}

    def save(self, stem: Path) -> Config:
        """Returns the value of `data.train` or `data.eval`."""
        files = {name: f"{stem}-{name}.npy" for name in ("inputs", "targets")}
        np.save(files["inputs"], self.inputs)
        np.save(files["targets"], self.targets)
        return files


@dataclass(frozen=True)
class Tokens:
    """A stream of uint16 tokens, cut into samples of `length`."""

    tokens: NDArray[np.uint16]
    length: int

    def __len__(self) -> int:
        return (len(self.tokens) - 1) // self.length

    def batch(self, start: int, stop: int) -> tuple[torch.Tensor, torch.Tensor]:
        span = self.tokens[start * self.length : stop * self.length + 1]
        tokens = torch.tensor(span, dtype=torch.int64)
        return tokens[:-1].view(-1, self.length), tokens[1:].view(-1, self.length)

    def split(self, count: int) -> tuple[Self, Self]:
        cut = count * self.length
        first = type(self)(self.tokens[: cut + 1], self.length)
        return first, type(self)(self.tokens[cut:], self.length)

    def options(self) -> Config:
        return {"format": "tokens", "length": self.length}

    def save(self, stem: Path) -> str:
        """Returns the value of `data.train` or `data.eval`."""
        self.tokens.tofile(f"{stem}.bin")
        return f"{stem}.bin"


type Dataset = Arrays | Tokens


def images(count: int, shape: tuple[int, ...], classes: int = 10) -> Arrays:
    """Each class's pattern under noise. One label in five is drawn at random."""
    random = np.random.default_rng(0)
    patterns = random.integers(0, 128, (classes, *shape), dtype=np.uint8)
    labels = random.integers(0, classes, count)
    pixels = patterns[labels] + random.integers(0, 128, (count, *shape), dtype=np.uint8)
    noisy = np.where(random.random(count) < 0.2, random.integers(0, classes, count), labels)
    return Arrays(pixels, noisy, image=True)


def tokens(count: int, length: int, vocab: int) -> Tokens:
    """Tokens with Zipf's frequencies, as words have."""
    ranks = np.random.default_rng(0).zipf(1.3, count * length + 1)
    return Tokens((ranks % vocab).astype(np.uint16), length)


def batch_bounds(samples: int, batch: int, step: int) -> tuple[int, int]:
    """The samples of a step, counted from 0, in file order. An epoch's last batch may be short."""
    start = step % -(-samples // batch) * batch
    return start, min(start + batch, samples)
