"""Layers and losses that only remember the arguments of their function."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from lockstep import Tensor
from lockstep.nn import functional
from lockstep.nn._module import Module
from lockstep.nn.functional._windows import AdaptivePooling, AveragePooling, MaxPooling


class _Stateless(Module):
    """Takes the arguments that follow its function's tensors, and keeps each as an attribute."""

    _function: Callable[..., Tensor]
    _tensors: int

    def __init_subclass__(cls, of: Callable[..., Tensor] | None = None, tensors: int = 1) -> None:
        if of is not None:
            cls._function, cls._tensors = staticmethod(of), tensors

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()
        options = list(inspect.signature(self._function).parameters.values())[self._tensors :]
        self._options = [option.name for option in options]
        own = inspect.Signature([option for option in options if option.name != "training"])
        try:
            given = own.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{type(self).__name__}: {error}") from None
        given.apply_defaults()
        for name, value in given.arguments.items():
            if isinstance(value, Tensor):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, *tensors: Tensor) -> Tensor:
        return self._function(*tensors, **{name: getattr(self, name) for name in self._options})


class Identity(Module):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        return input


def _flatten(input: Tensor, start_dim: int = 1, end_dim: int = -1) -> Tensor:
    return input.flatten(start_dim, end_dim)


def _unflatten(input: Tensor, dim: int, unflattened_size: Sequence[int]) -> Tensor:
    return input.unflatten(dim, unflattened_size)


class Flatten(_Stateless, of=_flatten): ...


class Unflatten(_Stateless, of=_unflatten): ...


class ReLU(_Stateless, of=functional.relu): ...


class ReLU6(_Stateless, of=functional.relu6): ...


class LeakyReLU(_Stateless, of=functional.leaky_relu): ...


class ELU(_Stateless, of=functional.elu): ...


class GELU(_Stateless, of=functional.gelu): ...


class SiLU(_Stateless, of=functional.silu): ...


class Mish(_Stateless, of=functional.mish): ...


class GLU(_Stateless, of=functional.glu): ...


class Tanh(_Stateless, of=functional.tanh): ...


class Sigmoid(_Stateless, of=functional.sigmoid): ...


class LogSigmoid(_Stateless, of=functional.logsigmoid): ...


class Hardtanh(_Stateless, of=functional.hardtanh): ...


class Hardsigmoid(_Stateless, of=functional.hardsigmoid): ...


class Hardswish(_Stateless, of=functional.hardswish): ...


class Softplus(_Stateless, of=functional.softplus): ...


class Softmax(_Stateless, of=functional.softmax): ...


class LogSoftmax(_Stateless, of=functional.log_softmax): ...


class Dropout(_Stateless, of=functional.dropout): ...


class Dropout2d(_Stateless, of=functional.dropout2d): ...


class Upsample(_Stateless, of=functional.interpolate): ...


class MaxPool1d(_Stateless, of=MaxPooling(1)): ...


class MaxPool2d(_Stateless, of=MaxPooling(2)): ...


class MaxPool3d(_Stateless, of=MaxPooling(3)): ...


class AvgPool1d(_Stateless, of=AveragePooling(1)): ...


class AvgPool2d(_Stateless, of=AveragePooling(2)): ...


class AvgPool3d(_Stateless, of=AveragePooling(3)): ...


class AdaptiveMaxPool1d(_Stateless, of=AdaptivePooling(1, takes_max=True)): ...


class AdaptiveMaxPool2d(_Stateless, of=AdaptivePooling(2, takes_max=True)): ...


class AdaptiveMaxPool3d(_Stateless, of=AdaptivePooling(3, takes_max=True)): ...


class AdaptiveAvgPool1d(_Stateless, of=AdaptivePooling(1, takes_max=False)): ...


class AdaptiveAvgPool2d(_Stateless, of=AdaptivePooling(2, takes_max=False)): ...


class AdaptiveAvgPool3d(_Stateless, of=AdaptivePooling(3, takes_max=False)): ...


class CrossEntropyLoss(_Stateless, of=functional.cross_entropy, tensors=2): ...


class NLLLoss(_Stateless, of=functional.nll_loss, tensors=2): ...


class MSELoss(_Stateless, of=functional.mse_loss, tensors=2): ...


class L1Loss(_Stateless, of=functional.l1_loss, tensors=2): ...


class HuberLoss(_Stateless, of=functional.huber_loss, tensors=2): ...


class SmoothL1Loss(_Stateless, of=functional.smooth_l1_loss, tensors=2): ...


class BCELoss(_Stateless, of=functional.binary_cross_entropy, tensors=2): ...


class BCEWithLogitsLoss(_Stateless, of=functional.binary_cross_entropy_with_logits, tensors=2): ...


class KLDivLoss(_Stateless, of=functional.kl_div, tensors=2): ...
