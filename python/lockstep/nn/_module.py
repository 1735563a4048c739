"""The tree of modules, parameters and buffers that a model is."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import lockstep
from lockstep import Tensor
from lockstep.nn import _scopes


class Parameter(Tensor):
    """A tensor that its module trains. It shares the memory of `data`."""

    def __init__(self, data: Tensor, requires_grad: bool = True) -> None:
        if not isinstance(data, Tensor):
            raise TypeError(f"a Parameter is made from a Tensor, not from {type(data).__name__}")
        super().__init__(data, requires_grad)


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _first_of_each[T](named: Iterator[tuple[str, T]]) -> Iterator[tuple[str, T]]:
    seen: set[int] = set()
    for name, value in named:
        if id(value) not in seen:
            seen.add(id(value))
            yield name, value


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    for parameter in parameters:
        if parameter.grad is not None:
            parameter.grad = None if set_to_none else lockstep.zeros_like(parameter.grad)


class Module:
    """A part of a model. Subclasses set their layers as attributes, and define `forward`."""

    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, "Module | None"]
    _transient: set[str]  # Buffers that are no part of the state.

    def __init__(self) -> None:
        vars(self).update(training=True, _parameters={}, _buffers={}, _modules={}, _transient=set())

    def _undefined_forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} defines no forward method")

    # As an attribute, so that subclasses may give it any signature.
    forward: Callable[..., Any] = _undefined_forward

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with _scopes.of_module(self):
            return self.forward(*args, **kwargs)

    # Members are also ordinary attributes, so that reading one costs no call.
    def _register(self, table: str, name: str, value: object) -> None:
        if "_modules" not in vars(self):
            raise AttributeError(
                f"call super().__init__() in {type(self).__name__} before setting {name!r}"
            )
        if not isinstance(name, str) or not name or "." in name:
            raise KeyError(f"{name!r} cannot name a member of a module: give a name without dots")
        if hasattr(type(self), name) and name not in vars(self):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}")
        for other in {"_parameters", "_buffers", "_modules"} - {table}:
            vars(self)[other].pop(name, None)
        vars(self)[table][name] = vars(self)[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        if not isinstance(param, Parameter | None):
            raise TypeError(f"{name!r} must be a Parameter or None, not {type(param).__name__}")
        self._register("_parameters", name, param)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that is not trained. One that is not persistent is a constant in a job."""
        if not isinstance(tensor, Tensor | None):
            raise TypeError(f"{name!r} must be a Tensor or None, not {type(tensor).__name__}")
        self._register("_buffers", name, tensor)
        (self._transient.discard if persistent else self._transient.add)(name)

    def add_module(self, name: str, module: "Module | None") -> None:
        if not isinstance(module, Module | None):
            raise TypeError(f"{name!r} must be a lockstep.nn.Module, not {type(module).__name__}")
        self._register("_modules", name, module)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self.register_parameter(name, value)
        elif isinstance(value, Module):
            self.add_module(name, value)
        elif name in vars(self).get("_parameters", ()):
            self.register_parameter(name, value)
        elif name in vars(self).get("_modules", ()):
            self.add_module(name, value)
        elif name in vars(self).get("_buffers", ()):
            self.register_buffer(name, value, name not in self._transient)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        for table in (self._parameters, self._buffers, self._modules):
            table.pop(name, None)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        return _first_of_each((n, m) for n, m in self._modules.items() if m is not None)

    def children(self) -> Iterator["Module"]:
        return (child for _, child in self.named_children())

    def _walk(self, path: str, above: tuple[int, ...] = ()) -> Iterator[tuple[str, "Module"]]:
        if id(self) not in above:
            yield path, self
            for name, child in self._modules.items():
                if child is not None:
                    yield from child._walk(_join(path, name), (*above, id(self)))

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, "Module"]]:
        return _first_of_each(self._walk(prefix)) if remove_duplicate else self._walk(prefix)

    def modules(self) -> Iterator["Module"]:
        return (module for _, module in self.named_modules())

    def get_submodule(self, target: str) -> "Module":
        module = self
        for name in target.split(".") if target else ():
            if (child := module._modules.get(name)) is None:
                raise AttributeError(f"{type(self).__name__} has no module {target!r}")
            module = child
        return module

    def _members(
        self, table: str, prefix: str, recurse: bool, unique: bool
    ) -> Iterator[tuple[str, Any]]:
        members = (
            (_join(path, name), member)
            for path, module in (self._walk(prefix) if recurse else [(prefix, self)])
            for name, member in vars(module)[table].items()
            if member is not None
        )
        return _first_of_each(members) if unique else members

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        return self._members("_parameters", prefix, recurse, remove_duplicate)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        return self._members("_buffers", prefix, recurse, remove_duplicate)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[["Module"], object]) -> Self:
        """Calls `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Moves the state to a device, or its floats to a type. Parameters keep their identity."""
        for tensor in (*self.parameters(), *self.buffers()):
            moved = tensor.detach().to(*args, **kwargs)
            if not tensor.dtype.is_floating_point:
                moved = tensor.detach().to(moved.device)
            gradient, tensor.grad = tensor.grad, None
            tensor.data = moved
            if gradient is not None:
                tensor.grad = gradient.to(*args, **kwargs)
        return self

    def cpu(self) -> Self:
        return self.to("cpu")

    def cuda(self, device: int = 0) -> Self:
        return self.to(f"cuda:{device}")

    def float(self) -> Self:
        return self.to(lockstep.float32)

    def double(self) -> Self:
        return self.to(lockstep.float64)

    def _named_state(self) -> Iterator[tuple[str, Tensor]]:
        """Parameters and persistent buffers. A tied one comes once for each of its names."""
        for path, module in self._walk(""):
            for name, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is not None and name not in module._transient:
                    yield _join(path, name), tensor

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and buffers by name. They share the module's memory."""
        return {name: tensor.detach() for name, tensor in self._named_state()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copies in tensors or arrays. One name of a tied tensor is enough.

        If anything does not fit, nothing is copied.
        """
        state = dict(self._named_state())
        given = {name: lockstep.as_tensor(v) for name, v in state_dict.items() if name in state}
        filled = {id(state[name]) for name in given}
        keys = IncompatibleKeys(
            [name for name, tensor in state.items() if id(tensor) not in filled],
            [name for name in state_dict if name not in state],
        )
        faults = [
            f"{name} is {list(value.shape)}, but the model's is {list(state[name].shape)}"
            for name, value in given.items()
            if value.shape != state[name].shape
        ]
        if strict and keys.missing_keys:
            faults.append(f"missing: {', '.join(keys.missing_keys)}")
        if strict and keys.unexpected_keys:
            faults.append(f"not in the model: {', '.join(keys.unexpected_keys)}")
        if faults:
            raise RuntimeError(
                "\n  ".join([f"the state does not fit {self._get_name()}:", *faults])
            )
        with lockstep.no_grad():
            for name, value in given.items():
                state[name].copy_(value.to(state[name].device))
        return keys

    @property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.forward)

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        return ", ".join(
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, int | float | str | tuple)
            and name != "training"
            and not name.startswith("_")
        )

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._modules.items()]
        if not lines:
            return f"{self._get_name()}({self.extra_repr()})"
        body = "\n".join(filter(None, [self.extra_repr(), *lines])).replace("\n", "\n  ")
        return f"{self._get_name()}(\n  {body}\n)"
