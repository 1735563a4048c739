"""The ATen ops that an exported graph may use, each as a function with that op's arguments.

PyTorch decomposes any other op into these, where it can.
"""

from collections.abc import Callable
from typing import Any

OPS: dict[str, Callable[..., Any]] = {}


def name_of(target: Any) -> str:
    """As in "aten.add.Tensor", or for a function on sizes, "floordiv"."""
    return str(target if hasattr(target, "overloadpacket") else target.__name__)


def implements[F: Callable[..., Any]](*overloads: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        for overload in overloads:
            OPS[f"aten.{overload}" if "." in overload else f"aten.{overload}.default"] = function
        return function

    return register
