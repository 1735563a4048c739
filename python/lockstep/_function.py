"""Ops whose forward and backward are the user's, in NumPy."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._core import Tensor
from ._creation import tensor


class Context:
    """Carries what forward keeps for backward, as saved arrays or as any attribute."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self.saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *arrays: Any) -> None:
        self.saved_tensors = arrays


def _read_only(x: Tensor) -> NDArray[Any]:
    array = x.numpy(force=True)
    array.flags.writeable = False
    return array


class Function:
    """Subclass it with two static methods, and call `apply`. A job cannot run one.

    forward(ctx, *arguments) gets each tensor as a read-only array, and returns an array or a tuple
    of them. backward(ctx, *gradients) gets an array for each of those, and returns an array or
    None for each argument.
    """

    @staticmethod
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def backward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("a Function must define backward to be differentiated")

    @classmethod
    def apply(cls, *arguments: Any, **keywords: Any) -> Any:
        if _core.is_tracing():
            _core.refuse_trace(
                f"{cls.__name__} runs in Python, which workers do not have. "
                "Write it with tensor ops to launch the model"
            )
        if any(isinstance(value, Tensor) for value in keywords.values()):
            raise TypeError(f"{cls.__name__}.apply takes its tensors by position")
        inputs = {i: x for i, x in enumerate(arguments) if isinstance(x, Tensor)}
        ctx = Context(tuple(i in inputs and x.requires_grad for i, x in enumerate(arguments)))
        returned = cls.forward(
            ctx, *(_read_only(x) if i in inputs else x for i, x in enumerate(arguments)), **keywords
        )
        device = next((x.device for x in inputs.values()), None)
        # SciPy returns float64 for most inputs.
        floats = [x.dtype for x in inputs.values() if x.dtype.is_floating_point]
        widest = max(floats, key=lambda dtype: dtype.itemsize, default=None)
        arrays = map(np.asarray, returned if isinstance(returned, tuple) else [returned])
        results = [tensor(a, widest if a.dtype.kind == "f" else None, device) for a in arrays]
        step = _Step(cls, ctx, inputs)
        results = _core.record_step(list(inputs.values()), results, step.backward)
        return tuple(results) if isinstance(returned, tuple) else results[0]


class _Step:
    """One call of a Function, on the tape. It refers to nothing that is on the tape itself."""

    def __init__(self, function: type[Function], ctx: Context, inputs: dict[int, Tensor]) -> None:
        self.function = function
        self.ctx = ctx
        self.inputs = {i: x.detach() for i, x in inputs.items()}
        self.versions = self.current_versions()

    def current_versions(self) -> list[int]:
        return [_core.version(x) for x in self.inputs.values()]

    def backward(self, gradients: list[Tensor]) -> list[Tensor | None]:
        name = self.function.__name__
        if _core.is_grad_enabled():
            raise _core.Error(f"{name}.backward is in NumPy, so create_graph cannot record it")
        if self.current_versions() != self.versions:
            raise _core.Error(
                f"an operand of {name} was written in place before its gradient was taken"
            )
        returned = self.function.backward(
            self.ctx, *(g.clone().numpy(force=True) for g in gradients)
        )
        if not isinstance(returned, tuple):
            returned = (returned,)
        needed = self.ctx.needs_input_grad
        if len(returned) != len(needed):
            raise _core.Error(
                f"{name}.backward returned {len(returned)} gradients for {len(needed)} arguments"
            )
        results: list[Tensor | None] = []
        for i, x in self.inputs.items():
            wanted = needed[i] and returned[i] is not None
            if wanted and np.shape(returned[i]) != x.shape:
                raise _core.Error(
                    f"{name}.backward returned the shape {np.shape(returned[i])} "
                    f"for argument {i}, which has {x.shape}"
                )
            results.append(tensor(returned[i], x.dtype, x.device) if wanted else None)
        return results
