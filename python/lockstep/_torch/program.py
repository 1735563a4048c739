"""Runs an exported graph with our ops."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Node
from torch.fx.node import map_aggregate

from lockstep import Tensor
from lockstep._torch.batches import Batches
from lockstep._torch.convert import our_dtype, our_tensor
from lockstep._torch.export import ROOT
from lockstep._torch.simplify import simplify
from lockstep._torch.structure import Outputs, Slot, fill
from lockstep._torch.table import OPS, name_of
from lockstep._torch.writes import fold_writes
from lockstep.nn import Module, _scopes

# How a tensor lies in memory is for the engine to choose.
_PLACEMENT = {"layout", "memory_format", "non_blocking", "pin_memory"}
# The last of a run's values is the device of its inputs, which stands for any that the graph names.
_DEVICE = Slot(-1)


@dataclass(frozen=True)
class _Step:
    function: Callable[..., Any]
    args: Any
    kwargs: Any
    paths: list[str]  # Of the modules that were running, innermost first.
    origin: str
    result: int
    last_reads: list[int] = field(default_factory=list)


def _within_root(path: str) -> str:
    return path.removeprefix(ROOT).removeprefix(".")


def _paths_of(node: Node) -> list[str]:
    stack = node.meta.get("nn_module_stack", {}).values()
    return [_within_root(path) for path, _ in reversed(stack) if path.startswith(ROOT)]


def _origin_of(node: Node) -> str:
    """The last line of the user's code, as a traceback shows it."""
    places = [line.strip() for line in (node.stack_trace or "").splitlines() if 'File "' in line]
    own = [p for p in places if not re.search('/torch/|/lockstep/_torch/|"<eval', p)]
    return (own or places or [f"the graph's node {node.name}"])[-1]


def _live_nodes(nodes: Sequence[Node]) -> list[Node]:
    """Leaves out assertions too."""
    live = {nodes[-1]}
    for node in reversed(nodes):
        if node in live:
            live.update(node.all_input_nodes)
    return [node for node in nodes if node in live]


def _check_support(nodes: Sequence[Node]) -> None:
    missing: dict[str, Node] = {}
    for node in nodes:
        if node.op == "call_function" and name_of(node.target) not in OPS:
            missing.setdefault(name_of(node.target), node)
    if missing:
        lines = [
            f"\n  {name}, in {next(iter(_paths_of(node)), '') or 'forward'} ({_origin_of(node)})"
            for name, node in sorted(missing.items())
        ]
        raise NotImplementedError(f"the module uses ops that Lockstep lacks:{''.join(lines)}")


class Program:
    """One mode of a module, for inputs of some shapes."""

    def __init__(
        self, exported: ExportedProgram, outline: Any, constant_buffers: Mapping[str, torch.Tensor]
    ) -> None:
        graph, signature = exported.graph, exported.graph_signature
        inputs: list[Node] = []
        state: dict[Node, str] = {}
        constants: dict[Node, torch.Tensor] = {}
        for node, spec in zip(graph.nodes, signature.input_specs, strict=False):
            if spec.kind == InputKind.USER_INPUT:
                inputs.append(node)
            elif spec.kind in (InputKind.PARAMETER, InputKind.BUFFER):
                state[node] = _within_root(spec.target or "")
            elif isinstance(value := exported.constants.get(spec.target or ""), torch.Tensor):
                constants[node] = value
        self._batches = Batches([node.meta["val"].shape for node in inputs])

        kinds = [spec.kind for spec in signature.output_specs]
        if OutputKind.PARAMETER_MUTATION in kinds:
            raise NotImplementedError("the module writes to a parameter in its forward pass")
        written = {
            place: _within_root(spec.target or "")
            for place, spec in enumerate(signature.output_specs)
            if spec.kind == OutputKind.BUFFER_MUTATION
        }
        known = {
            node: constant_buffers[name]
            for node, name in state.items()
            if name in constant_buffers and name not in written.values()
        }
        simplify(graph, constants | known, self._batches.examples())
        buffers = {name: node for node, name in state.items()}
        fold_writes(graph, {place: buffers[name] for place, name in written.items()})

        nodes = _live_nodes(list(graph.nodes))
        _check_support(nodes)
        slots = {node: Slot(i) for i, node in enumerate(graph.nodes)}
        self._slots = len(slots)
        self._inputs = [slots[node].index for node in inputs]
        self._state = {slots[node].index: name for node, name in state.items() if node in nodes}
        self._constants = {slots[node].index: our_tensor(v) for node, v in constants.items()}
        self._steps = _steps_of(nodes, slots)
        results: Any = nodes[-1].args[0]
        self._results = [
            slots[node]
            for node, kind in zip(results, kinds, strict=True)
            if kind == OutputKind.USER_OUTPUT
        ]
        self._outline = outline
        self.unread = [Slot(place) for place, node in enumerate(inputs) if node not in nodes]

    def accepts(self, inputs: Sequence[Tensor]) -> bool:
        return self._batches.allow(tuple(x.shape[0] for x in inputs if x.shape))

    def run(self, owner: Module, inputs: Sequence[Tensor]) -> Any:
        state: dict[str, Tensor] = dict(owner.named_buffers(remove_duplicate=False))
        state.update(owner.named_parameters(remove_duplicate=False))
        modules = dict(owner.named_modules(remove_duplicate=False))
        device = inputs[0].device if inputs else "cpu"
        values: list[Any] = [None] * self._slots + [device]
        for slot, tensor in zip(self._inputs, inputs, strict=True):
            values[slot] = tensor
        for slot, tensor in self._constants.items():
            values[slot] = tensor.to(device)
        for slot, name in self._state.items():
            values[slot] = state[name]
        for step in self._steps:
            module = next((modules[path] for path in step.paths if path in modules), owner)
            try:
                with _scopes.of_module(module):
                    args, kwargs = fill((step.args, step.kwargs), values)
                    values[step.result] = step.function(*args, **kwargs)
            except Exception as error:
                error.add_note(f"In the PyTorch module, at {step.origin}")
                raise
            for slot in step.last_reads:
                values[slot] = None
        return fill(self._outline, fill(self._results, values), Outputs)


def _steps_of(nodes: Sequence[Node], slots: Mapping[Node, Slot]) -> list[_Step]:
    def translate(argument: Any) -> Any:
        if isinstance(argument, Node):
            return slots[argument]
        if isinstance(argument, torch.device):
            return _DEVICE
        return our_dtype(argument) if isinstance(argument, torch.dtype) else argument

    steps, last_reader = [], dict[Node, _Step]()
    for node in nodes:
        if node.op == "call_function":
            kwargs = {key: value for key, value in node.kwargs.items() if key not in _PLACEMENT}
            arguments = map_aggregate((node.args, kwargs), translate)
            function = OPS[name_of(node.target)]
            steps.append(
                _Step(function, *arguments, _paths_of(node), _origin_of(node), slots[node].index)
            )
            last_reader.update(dict.fromkeys(node.all_input_nodes, steps[-1]))
    for node, step in last_reader.items():
        if nodes[-1] not in node.users:
            step.last_reads.append(slots[node].index)
    return steps
