"""The way in for PyTorch modules, apart from their code so that torch is imported only on use."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

    from lockstep._torch import Imported


def from_torch(module: "torch.nn.Module", example_inputs: Any) -> "Imported":
    """A lockstep.nn.Module that computes what `module` does, with a copy of its state.

    `example_inputs` is a tensor, a tuple of arguments or a dict of keyword arguments. Names, ties
    and requires_grad are kept. The result's `to_torch` puts trained weights back into `module`.
    Raises NotImplementedError, listing them, if it uses ops that Lockstep lacks.
    """
    if "torch" not in sys.modules or not isinstance(module, sys.modules["torch"].nn.Module):
        raise TypeError(f"from_torch takes a torch.nn.Module, not {type(module).__name__}")
    from lockstep._torch import Imported

    return Imported(module, example_inputs)
