"""Separates tensors from the tuples and dicts that hold them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Slot:
    """Where a tensor was."""

    index: int


class Outputs(dict[str, Any]):
    """A module's named results. Like transformers', they are also attributes, and numbered."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"the outputs have no {name!r}, only {', '.join(self)}")
        return self[name]

    def __getitem__(self, key: Any) -> Any:
        if key not in self and isinstance(key, int):
            return list(self.values())[key]
        return super().__getitem__(key)


def hollow(value: Any, tensors: list[Any], kind: type) -> Any:
    """The outline of a value: each tensor moves to `tensors`, and leaves a Slot."""
    if isinstance(value, kind):
        tensors.append(value)
        return Slot(len(tensors) - 1)
    if isinstance(value, Mapping):
        return {key: hollow(item, tensors, kind) for key, item in value.items()}
    if isinstance(value, tuple | list):
        items = [hollow(item, tensors, kind) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def fill(outline: Any, tensors: Sequence[Any], mapping: type[dict[str, Any]] = dict) -> Any:
    if isinstance(outline, Slot):
        return tensors[outline.index]
    if isinstance(outline, dict):
        return mapping({key: fill(item, tensors, mapping) for key, item in outline.items()})
    if isinstance(outline, tuple | list):
        items = [fill(item, tensors, mapping) for item in outline]
        return items if isinstance(outline, list) else tuple(items)
    return outline
