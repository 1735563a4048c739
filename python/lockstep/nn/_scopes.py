"""Tells a trace which module each op belongs to. A job's blocks and random streams follow that."""

import contextlib
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from lockstep import _core

_paths: ContextVar[Mapping[int, str] | None] = ContextVar("paths", default=None)
_NO_SCOPE = contextlib.nullcontext()


@contextlib.contextmanager
def naming(paths: Mapping[int, str]) -> Iterator[None]:
    """`paths` has the dotted path of each module, by its id."""
    before = _paths.set(paths)
    try:
        yield
    finally:
        _paths.reset(before)


@contextlib.contextmanager
def _scope(path: str) -> Iterator[None]:
    before = _core.set_name_scope(path)
    try:
        yield
    finally:
        _core.set_name_scope(before)


def of_module(module: object) -> contextlib.AbstractContextManager[None]:
    """A module that is no part of the model stays in its caller's scope."""
    paths = _paths.get()
    return _scope(paths[id(module)]) if paths and id(module) in paths else _NO_SCOPE
