"""A module with a PyTorch module's state, whose forward pass is that module's exported graph."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack

from lockstep import Tensor
from lockstep._torch.convert import our_tensor, torch_dtype
from lockstep._torch.export import export
from lockstep._torch.program import Program
from lockstep._torch.structure import fill, hollow
from lockstep.nn import Module, Parameter


class Part(Module):
    """Holds the state of one of the PyTorch module's children. Only the whole can be called."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self._kind = kind

    def _get_name(self) -> str:
        return self._kind

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            "a part of an imported module cannot run by itself. Give that part to from_torch"
        )


def _mirror(theirs: torch.nn.Module, ours: Module, made: dict[int, Any]) -> None:
    """`made` has ours by the id of theirs, so that what is shared stays so."""
    made[id(theirs)] = ours
    ours.training = theirs.training
    for name, parameter in theirs.named_parameters(recurse=False, remove_duplicate=False):
        if id(parameter) not in made:
            made[id(parameter)] = Parameter(our_tensor(parameter), parameter.requires_grad)
        ours.register_parameter(name, made[id(parameter)])
    for name, buffer in theirs.named_buffers(recurse=False, remove_duplicate=False):
        if id(buffer) not in made:
            made[id(buffer)] = our_tensor(buffer)
        ours.register_buffer(name, made[id(buffer)], name not in theirs._non_persistent_buffers_set)
    for name, child in theirs._modules.items():
        if child is not None:
            if id(child) not in made:
                _mirror(child, Part(type(child).__name__), made)
            ours.add_module(name, made[id(child)])


def _has_tensors(value: Any) -> bool:
    tensors: list[Tensor] = []
    hollow(value, tensors, Tensor)
    return bool(tensors)


def _batch_of(inputs: list[Tensor]) -> int:
    return next((x.shape[0] for x in inputs if x.shape), 0)


def _brought_over(value: Any) -> Any:
    tensors: list[torch.Tensor] = []
    outline = hollow(value, tensors, torch.Tensor)
    return fill(outline, [our_tensor(tensor) for tensor in tensors])


class Imported(Module):
    """What `from_torch` returns."""

    def __init__(self, module: torch.nn.Module, example_inputs: Any) -> None:
        super().__init__()
        self._source = module
        self._programs: dict[str, list[Program]] = {}
        _mirror(module, self, {})

        example = _brought_over(example_inputs)
        args = example if isinstance(example, tuple | list) else (example,)
        args, kwargs = ((), example) if isinstance(example, dict) else (args, {})
        if not _has_tensors(example):
            raise TypeError("example_inputs must be a tensor, or a tuple or a dict with tensors")
        # The example's other keywords, such as return_dict, hold for later calls too.
        self._options = {name: value for name, value in kwargs.items() if not _has_tensors(value)}
        named = kwargs.keys() - self._options
        self._only_input = named.pop() if len(named) == 1 else None
        call, tensors = self._outline(args, kwargs)
        self._program(call, tensors, self._modes())

    def __getstate__(self) -> dict[str, Any]:
        """A copy exports again."""
        return vars(self) | {"_programs": {}}

    def _get_name(self) -> str:
        return type(self._source).__name__

    @property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self._source.forward)

    def _modes(self) -> dict[str, bool]:
        return {path: part.training for path, part in self.named_modules()}

    def _outline(self, args: Any, kwargs: Mapping[str, Any]) -> tuple[Any, list[Tensor]]:
        if len(args) == 1 and self._only_input and self._only_input not in kwargs:
            args, kwargs = (), {self._only_input: args[0], **kwargs}
        try:
            given = self._signature.bind_partial(*args).arguments
            options = {name: value for name, value in self._options.items() if name not in given}
            bound = self._signature.bind(*args, **{**options, **kwargs})
        except TypeError as error:
            raise TypeError(f"{self._get_name()}.forward: {error}") from None
        tensors: list[Tensor] = []
        return hollow(_brought_over((bound.args, bound.kwargs)), tensors, Tensor), tensors

    def _export(
        self, call: Any, inputs: list[Tensor], modes: dict[str, bool], rows: int
    ) -> Program:
        """`rows` stands in for the size of the batch."""
        state = (*self._source.parameters(), *self._source.buffers())
        like = next((t for t in state if t.is_floating_point()), torch.empty(0))
        examples = [
            like.new_zeros(
                (rows, *x.shape[1:]) if x.shape[:1] == (_batch_of(inputs),) else x.shape,
                dtype=like.dtype if x.dtype.is_floating_point else torch_dtype(x.dtype),
            )
            for x in inputs
        ]
        persistent = self._source.state_dict().keys()
        buffers = self._source.named_buffers(remove_duplicate=False)
        constants = {name: buffer for name, buffer in buffers if name not in persistent}
        return Program(*export(self._source, call, examples, modes), constants)

    def _program(self, call: Any, inputs: list[Tensor], modes: dict[str, bool]) -> Program:
        key = repr((call, [(x.dtype, len(x.shape), x.shape[1:]) for x in inputs], modes))
        programs = self._programs.setdefault(key, [])
        if program := next((p for p in programs if p.accepts(inputs)), None):
            return program
        try:
            # torch.export would take a batch of 1 as fixed.
            program = self._export(call, inputs, modes, rows=2)
        except RuntimeError as error:
            if isinstance(error, NotImplementedError) or _batch_of(inputs) == 2:
                raise
        if program is None or not program.accepts(inputs):
            program = self._export(call, inputs, modes, _batch_of(inputs))
        for name, slot in call[1].items():
            # It would vanish into **kwargs.
            if name not in self._signature.parameters and slot in program.unread:
                raise TypeError(f"{self._get_name()} makes no use of the input {name!r}")
        programs.append(program)
        return program

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        call, inputs = self._outline(args, kwargs)
        return self._program(call, inputs, self._modes()).run(self, inputs)

    def to_torch(self, weights: Mapping[str, Any] | None = None) -> torch.nn.Module:
        """Copies this module's state into the PyTorch module that it came from, and returns that.

        `weights`, such as a run's, are first loaded into this module.
        """
        if weights is not None:
            self.load_state_dict(weights)
        theirs = dict(self._source.named_buffers(remove_duplicate=False))
        theirs.update(self._source.named_parameters(remove_duplicate=False))
        with torch.no_grad():
            for name, tensor in self.state_dict().items():
                theirs[name].copy_(from_dlpack(tensor.to("cpu")))
        return self._source
