"""The sizes of batch that an exported graph holds for."""

from collections.abc import Sequence
from typing import Any


class Batches:
    def __init__(self, shapes: Sequence[Sequence[Any]]) -> None:
        """`shapes` are those of the graph's inputs. A first size is a number or a torch.SymInt."""
        firsts = [shape[0] for shape in shapes if shape]
        symbolic = [size.node for size in firsts if not isinstance(size, int)]
        self._sizes = [size if isinstance(size, int) else size.node.expr for size in firsts]
        # What torch.export assumed at each branch on a size.
        self._guards = [guard.expr for node in symbolic[:1] for guard in node.shape_env.guards]
        self._exported = next((n if isinstance(n, int) else n.node.hint for n in firsts), 1)
        self._verdicts: dict[tuple[int, ...], bool] = {}

    def allow(self, rows: tuple[int, ...]) -> bool:
        """`rows` has the first size of each input."""
        if rows not in self._verdicts:
            self._verdicts[rows] = self._check(rows)
        return self._verdicts[rows]

    def _check(self, rows: tuple[int, ...]) -> bool:
        pairs = list(zip(self._sizes, rows, strict=True))
        values = {size: count for size, count in pairs if getattr(size, "is_Symbol", False)}
        if any((s if isinstance(s, int) else s.subs(values)) != count for s, count in pairs):
            return False
        # torch.export takes every size to be 2 or more, whether or not the module cares.
        values = {symbol: max(count, 2) for symbol, count in values.items()}
        settled = [guard.subs(values) for guard in self._guards]
        return all(verdict.free_symbols or verdict for verdict in settled)

    def examples(self) -> list[int]:
        """The size that was exported, and a larger one if the graph holds for any nearby."""
        nearby = range(self._exported + 1, self._exported + 9)
        is_free = [getattr(size, "is_Symbol", False) for size in self._sizes]
        for batch in nearby if any(is_free) else ():
            sizes = zip(self._sizes, is_free, strict=True)
            if self.allow(tuple(batch if free else int(size) for size, free in sizes)):
                return [self._exported, batch]
        return [self._exported]
