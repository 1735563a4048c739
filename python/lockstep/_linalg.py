"""Products of matrices and vectors."""

import math
from collections import Counter
from collections.abc import Sequence

from . import _core
from ._core import Tensor, dtype
from ._types import Operand, method

type _Labelled = tuple[Tensor, list[str]]


@method
def matmul(x: Tensor, other: Operand) -> Tensor:
    return x @ other


def _product(name: str, rank: int, x: Tensor, other: Tensor) -> Tensor:
    if x.ndim != rank or other.ndim != rank:
        raise _core.Error(
            f"{name} takes {rank} axes in each operand, not {x.shape} and {other.shape}"
        )
    return x @ other


@method
def dot(x: Tensor, other: Tensor) -> Tensor:
    return _product("dot", 1, x, other)


@method
def mm(x: Tensor, other: Tensor) -> Tensor:
    return _product("mm", 2, x, other)


@method
def bmm(x: Tensor, other: Tensor) -> Tensor:
    return _product("bmm", 3, x, other)


@method
def outer(x: Tensor, other: Tensor) -> Tensor:
    return x.reshape(-1, 1) * other.reshape(-1)


@method
def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """On a new last axis. It is a view if those two axes are row-major."""
    matrices = x.movedim((dim1, dim2), (-2, -1))
    rows, columns = matrices.shape[-2:]
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    first = offset if offset >= 0 else -offset * columns
    return matrices.flatten(-2)[..., first :: columns + 1][..., :count]


@method
def diag(x: Tensor) -> Tensor:
    """The diagonal of a matrix, or the matrix whose diagonal is a vector."""
    if x.ndim == 2:
        return diagonal(x).clone()
    if x.ndim != 1:
        raise _core.Error(f"diag takes a vector or a matrix, not {x.shape}")
    places = _core.iota(len(x), dtype.int64, x.device)
    return _core.where(places[:, None] == places, x, False)


@method
def trace(x: Tensor) -> Tensor:
    return diagonal(x).sum(-1)


def _labels(term: str, unnamed: int) -> list[str]:
    """The ellipsis stands for that many axes, which are numbered from the last."""
    before, ellipsis, after = term.partition("...")
    if not all(letter.isalpha() for letter in before + after):
        raise _core.Error(f"einsum: {term!r} may hold only letters and one ellipsis")
    return [*before, *(map(str, range(unnamed, 0, -1)) if ellipsis else []), *after]


def _without_repeats(x: Tensor, labels: list[str]) -> _Labelled:
    for label, count in Counter(labels).items():
        for _ in range(count - 1):
            first, second = [axis for axis, other in enumerate(labels) if other == label][:2]
            if x.shape[first] != x.shape[second]:
                raise _core.Error(f"einsum: {label!r} has two sizes in {x.shape}")
            x = diagonal(x, 0, first, second)
            labels = [other for axis, other in enumerate(labels) if axis not in (first, second)] + [
                label
            ]
    return x, labels


def _summed(x: Tensor, labels: list[str], kept: set[str]) -> _Labelled:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    return x.sum(axes).to(x.dtype) if axes else x, [label for label in labels if label in kept]


def _contracted(left: _Labelled, right: _Labelled, kept: set[str]) -> _Labelled:
    """By one batched product of matrices."""
    left, right = _summed(*left, kept | set(right[1])), _summed(*right, kept | set(left[1]))
    sizes = dict(zip(left[1], left[0].shape, strict=True))
    for label, size in zip(right[1], right[0].shape, strict=True):
        if sizes.get(label, 1) == 1:
            sizes[label] = size
    batch = [label for label in left[1] if label in right[1] and label in kept]
    inner = [label for label in left[1] if label in right[1] and label not in kept]
    rows = [label for label in left[1] if label not in right[1]]
    columns = [label for label in right[1] if label not in left[1]]

    def matrices(x: Tensor, labels: list[str], *groups: list[str]) -> Tensor:
        order = [*batch, *groups[0], *groups[1]]
        x = x.permute([labels.index(label) for label in order]).expand(
            [sizes[label] for label in order]
        )
        return x.reshape(
            *x.shape[: len(batch)],
            *(math.prod(sizes[label] for label in group) for group in groups),
        )

    product = matrices(*left, rows, inner) @ matrices(*right, inner, columns)
    labels = batch + rows + columns
    return product.reshape([sizes[label] for label in labels]), labels


def einsum(equation: str, *operands: Tensor | Sequence[Tensor]) -> Tensor:
    """Einstein's notation, as in NumPy. Operands are contracted from left to right."""
    tensors = [x for given in operands for x in ([given] if isinstance(given, Tensor) else given)]
    inputs, arrow, output = "".join(equation.split()).partition("->")
    terms = inputs.split(",")
    if len(terms) != len(tensors):
        raise _core.Error(f"einsum: {equation!r} takes {len(terms)} operands, not {len(tensors)}")
    labelled = [
        (x, _labels(term, x.ndim - len(term) + 3)) for x, term in zip(tensors, terms, strict=True)
    ]
    for (x, labels), term in zip(labelled, terms, strict=True):
        if len(labels) != x.ndim:
            raise _core.Error(f"einsum: {term!r} does not fit the shape {x.shape}")
    counts = Counter(label for _, labels in labelled for label in labels)
    if not arrow:
        output = "..." + "".join(
            sorted(label for label, n in counts.items() if n == 1 and label.isalpha())
        )
    wanted = _labels(output, sum(label.isdigit() for label in counts))
    if len(set(wanted)) < len(wanted) or not counts.keys() >= set(wanted):
        raise _core.Error(f"einsum: each letter of {output!r} must be an operand's, and occur once")
    result, *others = (_without_repeats(*operand) for operand in labelled)
    while others:
        right = others.pop(0)
        result = _contracted(
            result, right, {*wanted, *(label for _, labels in others for label in labels)}
        )
    x, labels = _summed(*result, set(wanted))
    return x.permute([labels.index(label) for label in wanted])
