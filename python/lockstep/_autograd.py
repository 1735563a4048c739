"""Gradients, and what stays off the tape."""

import functools
import inspect
from collections.abc import Callable, Generator, Sequence
from typing import Any, Literal, Self, cast, overload

from . import _core
from ._core import Tensor
from ._creation import as_tensor
from ._types import method

type _Tensors = Tensor | Sequence[Tensor]
type _Seeds = Tensor | Sequence[Tensor | None] | None


class _GradMode:
    _enabled: bool
    _before: list[bool]

    @overload
    def __new__(cls, /) -> Self: ...
    @overload
    def __new__[Function: Callable[..., Any]](cls, function: Function, /) -> Function: ...  # type: ignore[misc]
    def __new__(cls, function: Callable[..., Any] | None = None, /) -> Any:
        mode = super().__new__(cls)
        mode._before = []
        return mode if function is None else mode(function)

    def __enter__(self) -> None:
        self._before.append(_core.is_grad_enabled())
        _core.set_grad_enabled(self._enabled)

    def __exit__(self, *exception: object) -> None:
        _core.set_grad_enabled(self._before.pop())

    def __call__[Function: Callable[..., Any]](self, function: Function) -> Function:
        mode = type(self)

        def call(*args: Any, **kwargs: Any) -> Any:
            with mode():
                return function(*args, **kwargs)

        # The mode must not leak to the caller while the generator is suspended.
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, given = generator.send, None
            while True:
                try:
                    with mode():
                        value = resume(given)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, given = generator.send, (yield value)
                except BaseException as error:
                    resume, given = generator.throw, error

        wrapper = generate if inspect.isgeneratorfunction(function) else call
        return cast(Function, functools.wraps(function)(wrapper))


class no_grad(_GradMode):  # noqa: N801
    """Keeps this thread's ops off the tape, as `with no_grad():` or `@no_grad()`."""

    _enabled = False


class enable_grad(_GradMode):  # noqa: N801
    """Undoes no_grad, within it."""

    _enabled = True


def _listed(tensors: _Tensors) -> list[Tensor]:
    return [tensors] if isinstance(tensors, Tensor) else list(tensors)


def _seeds(outputs: list[Tensor], given: _Seeds) -> list[Tensor]:
    if isinstance(given, Tensor):
        given = [given]
    if given is not None and len(given) != len(outputs):
        raise _core.Error(f"{len(outputs)} outputs need as many gradients, not {len(given)}")
    seeds = []
    for output, seed in zip(outputs, given or [None] * len(outputs), strict=True):
        if not output.requires_grad:
            raise _core.Error(
                "this tensor has no gradient to pass on: it was made under no_grad, "
                "or from no tensor with requires_grad=True"
            )
        if seed is None and output.numel() != 1:
            raise _core.Error(
                f"a gradient is taken of a single value, not of the shape {output.shape}. "
                "Sum it, or give the gradient to start from"
            )
        if seed is None:
            seeds.append(_core.full(output.shape, 1.0, output.dtype, output.device))
        else:
            seeds.append(as_tensor(seed, output.dtype, output.device))
    return seeds


@method
def backward(
    x: Tensor,
    gradient: Tensor | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Adds the gradient of x to the grad of each leaf that it depends on.

    It frees the tape's operands unless retain_graph is set. With create_graph, which implies
    that, the gradients are on the tape themselves.
    """
    retain = create_graph if retain_graph is None else retain_graph
    _core.backward([x], _seeds([x], [gradient]), retain, create_graph)


@overload
def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: Literal[False] = False,
) -> tuple[Tensor, ...]: ...
@overload
def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool,
) -> tuple[Tensor | None, ...]: ...
def grad(
    outputs: _Tensors,
    inputs: _Tensors,
    grad_outputs: _Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Tensor | None, ...]:
    """As Tensor.backward, but it returns a gradient for each input and changes no grad."""
    outputs, inputs = _listed(outputs), _listed(inputs)
    for number, x in enumerate(inputs):
        if not x.requires_grad:
            raise _core.Error(
                f"input {number} requires no gradient. Set requires_grad before using it"
            )
    retain = create_graph if retain_graph is None else retain_graph
    found = _core.grad(outputs, _seeds(outputs, grad_outputs), inputs, retain, create_graph)
    for number, gradient in enumerate(found):
        if gradient is None and not allow_unused:
            raise _core.Error(
                f"no output depends on input {number}. Pass allow_unused=True to get None"
            )
    return tuple(found)


@method
def requires_grad_(x: Tensor, requires_grad: bool = True) -> Tensor:
    x.requires_grad = requires_grad
    return x
