"""Brings a PyTorch module over. Nothing else in the package imports torch."""

from lockstep._torch import layer_ops, math_ops, shape_ops
from lockstep._torch.imported import Imported

__all__ = ["Imported", "layer_ops", "math_ops", "shape_ops"]
