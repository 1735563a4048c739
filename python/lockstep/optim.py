"""Optimizers for eager training loops, with PyTorch's formulas. A job names its own."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import lockstep
from lockstep import Tensor, _core
from lockstep.nn._module import clear_gradients

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]

_MOMENTS = ("exp_avg", "exp_avg_sq")

type _Group = dict[str, Any]
type _State = dict[str, Any]
type _Parameters = Iterable[Tensor] | Iterable[_Group]


class Optimizer:
    """Holds groups of parameters, each with its own settings, and a state for each parameter."""

    def __init__(self, params: _Parameters, defaults: Mapping[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("an optimizer takes a list of tensors or of groups, not one tensor")
        self.defaults = dict(defaults)
        self.param_groups: list[_Group] = []
        self.state: dict[Tensor, _State] = {}
        groups: list[Any] = list(params)
        if not groups:
            raise ValueError("the optimizer was given no parameters")
        for group in groups if isinstance(groups[0], dict) else [{"params": groups}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: _Group) -> None:
        given = param_group["params"]
        parameters = [given] if isinstance(given, Tensor) else list(given)
        for parameter in parameters:
            if not isinstance(parameter, Tensor):
                raise TypeError(f"an optimizer trains tensors, not {type(parameter).__name__}")
            if not parameter.is_leaf:
                raise ValueError("an optimizer cannot train the result of an op")
        everything = [*self._parameters(), *parameters]
        if len(set(map(id, everything))) < len(everything):
            raise ValueError("a parameter was given to the optimizer twice")
        group = {**self.defaults, **param_group, "params": parameters}
        for key in ("lr", "momentum", "weight_decay", "eps"):
            if not group.get(key, 0) >= 0:
                raise ValueError(f"{key} must be 0 or more, not {group[key]}")
        if not all(0 <= beta < 1 for beta in group.get("betas", ())):
            raise ValueError(f"betas must be from 0 to below 1, not {group['betas']}")
        self.param_groups.append(group)

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Tensor] | None = None) -> Tensor | None:
        """Updates each parameter that has a gradient. Returns what `closure` did."""
        loss = closure() if closure else None
        with lockstep.no_grad():
            for group in self.param_groups:
                for parameter in group["params"]:
                    if parameter.grad is not None:
                        state = self.state.setdefault(parameter, {})
                        self._update(parameter, parameter.grad, state, group)
        return loss

    def _update(self, parameter: Tensor, gradient: Tensor, state: _State, group: _Group) -> None:
        raise NotImplementedError(f"{type(self).__name__} defines no step method")

    def state_dict(self) -> dict[str, Any]:
        """In PyTorch's layout: parameters are numbered in the order of the groups."""
        numbers = {id(parameter): i for i, parameter in enumerate(self._parameters())}
        return {
            "state": {numbers[id(p)]: dict(state) for p, state in self.state.items()},
            "param_groups": [
                {**group, "params": [numbers[id(p)] for p in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Copies in what `state_dict` gave, here or in PyTorch."""
        saved = state_dict["param_groups"]
        ours, theirs = ([len(g["params"]) for g in groups] for groups in (self.param_groups, saved))
        if ours != theirs:
            raise ValueError(f"the state has groups of {theirs} parameters, not of {ours}")
        numbers = (number for group in saved for number in group["params"])
        parameters = dict(zip(numbers, self._parameters(), strict=True))
        self.state = {
            parameters[number]: {
                key: _restored(key, value, parameters[number]) for key, value in state.items()
            }
            for number, state in state_dict["state"].items()
        }
        for group, settings in zip(self.param_groups, saved, strict=True):
            group.update(settings, params=group["params"])


def _restored(key: str, value: Any, parameter: Tensor) -> Any:
    if key == "step":
        return int(value)
    if not hasattr(value, "__dlpack__"):
        return value
    tensor = lockstep.as_tensor(value)
    if tensor.shape != parameter.shape:
        raise ValueError(
            f"{key} is {list(tensor.shape)}, but its parameter is {list(parameter.shape)}"
        )
    return tensor.to(parameter.device).to(parameter.dtype).clone()


class SGD(Optimizer):
    def __init__(
        self,
        params: _Parameters,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError("nesterov needs a momentum, and no dampening")
        settings = {"momentum": momentum, "dampening": dampening, "nesterov": nesterov}
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, **settings})

    def _update(self, parameter: Tensor, gradient: Tensor, state: _State, group: _Group) -> None:
        if group["weight_decay"]:
            gradient = gradient + group["weight_decay"] * parameter
        if momentum := group["momentum"]:
            if (velocity := state.get("momentum_buffer")) is None:
                velocity = gradient.clone()
            else:
                velocity = momentum * velocity + (1 - group["dampening"]) * gradient
            state["momentum_buffer"] = velocity
            gradient = gradient + momentum * velocity if group["nesterov"] else velocity
        parameter -= group["lr"] * gradient


class Adam(Optimizer):
    """Weight decay is added to the gradient."""

    _decoupled = False

    def __init__(
        self,
        params: _Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        )

    def _update(self, parameter: Tensor, gradient: Tensor, state: _State, group: _Group) -> None:
        decay, (beta1, beta2) = group["weight_decay"], group["betas"]
        if decay and not self._decoupled:
            gradient, decay = gradient + decay * parameter, 0
        if not state:
            state.update({name: lockstep.zeros_like(parameter) for name in _MOMENTS}, step=0)
        state["step"] += 1
        tensors = [parameter, *(state[name] for name in _MOMENTS)]
        _core.adamw_step(
            tensors, gradient, state["step"], group["lr"], beta1, beta2, group["eps"], decay
        )


class AdamW(Adam):
    """Weight decay shrinks the weights themselves."""

    _decoupled = True

    def __init__(
        self,
        params: _Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)
