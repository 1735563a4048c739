"""Undoes what transformers does only so that torch.export can follow it.

Under export it spells out every attention mask, and reads the padding mask with index arrays. The
first would keep attention from its fused kernel, and the second would mix the batch's samples.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

_aten = torch.ops.aten


class _Constants:
    """Evaluates the nodes that depend on neither data nor state, at one size of batch."""

    def __init__(self, known: Mapping[Node, torch.Tensor], batch: int) -> None:
        self.values: dict[Node, Any] = dict(known)
        self.batch = batch

    def of(self, node: Node) -> Any:
        """None if the node is no constant."""
        # Not by recursion: a mask may be made from the data by any number of nodes.
        pending = [node]
        while pending:
            top = pending[-1]
            needed = [] if top.target is _aten.sym_size.int else top.all_input_nodes
            if waiting := [n for n in needed if n not in self.values]:
                pending.append(waiting[0])
            elif pending.pop() not in self.values:
                constant = all(self.values[n] is not None for n in needed)
                self.values[top] = self._evaluate(top) if constant else None
        return self.values[node]

    def _evaluate(self, node: Node) -> Any:
        if node.target is _aten.sym_size.int:
            size = node.meta["val"]
            if isinstance(size, int):
                return size
            return int(size.node.expr.subs(dict.fromkeys(size.node.expr.free_symbols, self.batch)))
        is_random = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if not callable(node.target) or is_random:
            return None
        args, kwargs = map_arg((node.args, node.kwargs), self.values.__getitem__)
        return node.target(*args, **kwargs)


def _visible(mask: torch.Tensor) -> torch.Tensor | None:
    """None for a mask that also shifts the scores."""
    if mask.dtype == torch.bool:
        return mask
    hides = mask <= torch.finfo(mask.dtype).min
    return ~hides if bool((hides | (mask == 0)).all()) else None


def _drop_plain_mask(node: Node, constants: list[_Constants]) -> None:
    mask = node.args[3] if len(node.args) > 3 else None
    if not isinstance(mask, Node) or any(batch.of(mask) is None for batch in constants):
        return
    masks = [m for batch in constants if (m := _visible(batch.of(mask))) is not None]
    if len(masks) < len(constants):
        return
    query, key = (n.meta["val"].shape[-2] for n in node.args[:2] if isinstance(n, Node))
    dropout = node.args[4] if len(node.args) > 4 else 0.0
    causal = node.args[5] if len(node.args) > 5 else False
    if not all(m.all() for m in masks):
        if not isinstance(query, int) or not isinstance(key, int):
            return
        triangle = torch.ones(query, key, dtype=torch.bool, device=masks[0].device).tril()
        if not all((m == triangle).all() for m in masks):
            return
        causal = True
    node.args = (*node.args[:3], None, dropout, causal)


def _counts_along(index: torch.Tensor | None, size: int) -> int | None:
    """The axis of `index` along which it is 0, 1, ... size - 1."""
    if index is None or size < 2 or index.numel() != size or size not in index.shape:
        return None
    counts = index.flatten().tolist() == list(range(size))
    return index.shape.index(size) if counts else None


def _index_as_view(node: Node, constants: list[_Constants]) -> None:
    """x[arange(b)[:, None, None], arange(n)[None, None, :]] is x[:, None, :]."""
    source: Any = node.args[0]
    indices: Any = node.args[1]
    shape, rank = source.meta["val"].shape, node.meta["val"].ndim
    if len(indices) != len(shape) or not all(i and i.meta["val"].ndim == rank for i in indices):
        return
    found = {
        tuple(
            _counts_along(batch.of(index), size if isinstance(size, int) else batch.batch)
            for index, size in zip(indices, shape, strict=True)
        )
        for batch in constants
    }
    axes = [axis for axis in found.pop() if axis is not None]
    if found or len(axes) < len(shape) or axes != sorted(set(axes)):
        return
    with node.graph.inserting_before(node):
        for axis in sorted(set(range(rank)) - set(axes)):
            source = node.graph.call_function(_aten.unsqueeze.default, (source, axis))
    node.target, node.args = _aten.alias.default, (source,)


def simplify(graph: Graph, known: Mapping[Node, torch.Tensor], batches: list[int]) -> None:
    """A value counts as constant if it is so at each of these sizes of batch."""
    constants = [_Constants(known, batch) for batch in batches]
    for node in list(graph.nodes):
        if node.target is _aten.scaled_dot_product_attention.default:
            _drop_plain_mask(node, constants)
        elif node.target is _aten.index.Tensor:
            _index_as_view(node, constants)
