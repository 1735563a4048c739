"""Turns the new values of buffers, which an exported graph gives as outputs, back into writes.

A job can keep only state that is updated as decay * old + sample, so that form is looked for.
"""

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph, Node

import lockstep
from lockstep import Tensor, _core
from lockstep._torch.table import OPS

_aten = torch.ops.aten
_COPIES = (_aten.alias.default, _aten.clone.default, _aten.detach.default)
_SIGNS = {_aten.add.Tensor: 1, _aten.add.Scalar: 1, _aten.sub.Tensor: -1, _aten.sub.Scalar: -1}

# The factor of the buffer's old value, and the other terms, each with its factor.
type _Sum = tuple[float, list[tuple[float, Any]]]


def _assign(buffer: Tensor, value: Tensor) -> None:
    with lockstep.no_grad():
        buffer.copy_(value)


def _fold(buffer: Tensor, decay: float, terms: list[tuple[float, Any]]) -> None:
    dtype = buffer.dtype if buffer.dtype.is_floating_point else lockstep.float32
    sample = buffer.new_zeros(buffer.shape, dtype=dtype)
    for factor, term in terms:
        sample = sample + factor * term
    _core.fold_(buffer, decay, sample.detach())


def _snapshot(buffer: Tensor) -> Tensor:
    return buffer.clone()


OPS.update(_assign=_assign, _fold=_fold, _snapshot=_snapshot)


def _scaled(factor: float, total: _Sum) -> _Sum:
    return factor * total[0], [(factor * weight, term) for weight, term in total[1]]


def _as_sum(value: Any, buffer: Node) -> _Sum:
    if value is buffer:
        return 1, []
    total: _Sum = (0, [])
    if not isinstance(value, Node):
        pass
    elif value.target in _COPIES:
        total = _as_sum(value.args[0], buffer)
    elif value.target is _aten.copy.default:
        return _as_sum(value.args[1], buffer)
    elif value.target in _SIGNS:
        alpha: Any = value.kwargs.get("alpha", 1)
        left, right = (_as_sum(side, buffer) for side in value.args[:2])
        right = _scaled(_SIGNS[value.target] * alpha, right)
        total = left[0] + right[0], left[1] + right[1]
    elif value.target is _aten.mul.Tensor and isinstance(value.args[1], int | float):
        total = _scaled(value.args[1], _as_sum(value.args[0], buffer))
    return total if total[0] else (0, [(1, value)])


def _reads(terms: list[Any], buffer: Node) -> bool:
    readers = {buffer}
    for node in buffer.graph.nodes:
        if readers.intersection(node.all_input_nodes):
            readers.add(node)
    return any(term in readers for term in terms)


def _is_running_statistic(value: Node) -> bool:
    source: Any = value.args[0] if value.target is operator.getitem else None
    return source and source.target is _aten._native_batch_norm_legit_functional.default


def fold_writes(graph: Graph, buffers: Mapping[int, Node]) -> None:
    """`buffers` gives, by its place among the graph's outputs, the buffer that a value replaces."""
    output = graph.output_node()
    given: Any = output.args[0]
    results = list(given)
    for place, buffer in buffers.items():
        value = results[place]
        if _is_running_statistic(value):  # Batch norm writes those itself.
            continue
        decay, terms = _as_sum(value, buffer)
        reads_itself = _reads([term for _, term in terms], buffer)
        # The write stays in its module's block, and whatever reads the buffer keeps the old value.
        first = next(node for node in graph.nodes if node is value or node in buffer.users)
        with graph.inserting_before(first if first.op != "placeholder" else output):
            old = graph.call_function(_snapshot, (buffer,))
        buffer.replace_all_uses_with(old)
        old.args, old.meta = (buffer,), first.meta
        with graph.inserting_before(value.next if value.op != "placeholder" else output):
            if reads_itself:
                results[place] = graph.call_function(_assign, (buffer, value))
            else:
                results[place] = graph.call_function(_fold, (buffer, decay, terms))
        results[place].meta = value.meta
    output.args = (tuple(results),)
