"""Arithmetic, reductions, and tensors from nothing."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import lockstep
from lockstep import Tensor
from lockstep._torch.table import OPS, implements

type _Dims = int | Sequence[int] | None
type _DType = lockstep.dtype | None

# On sizes, which are numbers by now.
_ON_SIZES = "getitem add sub mul truediv floordiv mod pow neg eq ne lt le gt ge and_ or_"
for _name in _ON_SIZES.split():
    OPS[_name] = getattr(operator, _name)
OPS.update(sym_float=float, sym_int=int, sym_max=max, sym_min=min, sym_sum=sum)
OPS.update(ceil=math.ceil, floor=math.floor, trunc=math.trunc, _sym_sqrt=math.sqrt)
implements("sym_size.int")(lambda x, dim: x.shape[dim])
implements("sym_numel")(Tensor.numel)
implements("item", "_local_scalar_dense")(Tensor.item)

_METHODS = (
    "abs ceil cos cosh erf exp expm1 floor isfinite isinf isnan log log10 log1p log2 logical_and"
    " logical_not logical_or logical_xor maximum minimum nan_to_num neg reciprocal relu round rsqrt"
    " sigmoid sign sin sinh sqrt square tan tanh"
)
for _name in _METHODS.split():
    implements(_name)(getattr(Tensor, _name))
_METHODS_OF_TWO = "eq ne lt le gt ge div remainder fmod masked_fill"
for _name in _METHODS_OF_TWO.split():
    implements(f"{_name}.Tensor", f"{_name}.Scalar")(getattr(Tensor, _name))
for _name in ("and", "or", "xor"):
    for _packet in (f"__{_name}__", f"bitwise_{_name}"):
        implements(f"{_packet}.Tensor", f"{_packet}.Scalar")(getattr(operator, f"__{_name}__"))
implements("bitwise_not")(operator.invert)
implements("exp2")(lambda x: 2.0**x)
implements("trunc")(lambda x: lockstep.where(x < 0, x.ceil(), x.floor()))
implements("div.Tensor_mode", "div.Scalar_mode")(Tensor.div)
implements("mul.Tensor", "mul.Scalar")(operator.mul)
implements("floor_divide")(operator.floordiv)
implements("pow.Tensor_Tensor", "pow.Tensor_Scalar", "pow.Scalar")(operator.pow)
implements("where.self", "where.ScalarSelf", "where.ScalarOther", "where.Scalar")(lockstep.where)
implements("clamp", "clamp.Tensor")(Tensor.clamp)
implements("matmul", "mm", "bmm")(operator.matmul)


@implements("add.Tensor", "add.Scalar")
def _add(a: Any, b: Any, alpha: float = 1) -> Any:
    return a + (b if alpha == 1 else b * alpha)


@implements("sub.Tensor", "sub.Scalar")
def _subtract(a: Any, b: Any, alpha: float = 1) -> Any:
    return a - (b if alpha == 1 else b * alpha)


def _cast(x: Tensor, dtype: _DType) -> Tensor:
    return x if dtype is None or dtype == x.dtype else x.to(dtype)


def _all_if_none(x: Tensor, dim: _Dims) -> tuple[int, ...]:
    return (dim,) if isinstance(dim, int) else tuple(dim or range(x.ndim))


def _reduction(method: str) -> Callable[..., Tensor]:
    def reduce(x: Tensor, dim: _Dims = None, keepdim: bool = False, dtype: _DType = None) -> Any:
        return getattr(_cast(x, dtype), method)(_all_if_none(x, dim), keepdim=keepdim)

    return reduce


implements("sum", "sum.dim_IntList")(_reduction("sum"))
implements("mean", "mean.dim")(_reduction("mean"))
implements("prod", "prod.dim_int")(lambda x, *along, dtype=None: _cast(x, dtype).prod(*along))
implements("max", "amax")(_reduction("amax"))
implements("min", "amin")(_reduction("amin"))
implements("any", "any.dim", "any.dims")(_reduction("any"))
implements("all", "all.dim", "all.dims")(_reduction("all"))
implements("logsumexp")(_reduction("logsumexp"))
implements("argmax")(Tensor.argmax)
implements("argmin")(Tensor.argmin)
implements("max.dim")(lambda x, dim, keepdim=False: tuple(x.max(dim, keepdim)))
implements("min.dim")(lambda x, dim, keepdim=False: tuple(x.min(dim, keepdim)))
implements("cumsum")(lambda x, dim, dtype=None: _cast(x, dtype).cumsum(dim))
implements("softmax.int")(lambda x, dim, dtype=None: _cast(x, dtype).softmax(dim))
implements("log_softmax.int")(lambda x, dim, dtype=None: _cast(x, dtype).log_softmax(dim))
implements("_softmax")(lambda x, dim, _: x.softmax(dim))
implements("_log_softmax")(lambda x, dim, _: x.log_softmax(dim))


@implements("topk")
def _top(x: Tensor, k: int, dim: int = -1, largest: bool = True, *_: bool) -> tuple[Tensor, Tensor]:
    """One at a time, since a sort cannot be traced."""
    keys = x.detach().movedim(dim, -1)
    if keys.dtype.is_floating_point:
        keys, lowest = (keys if largest else -keys).nan_to_num(math.inf), -math.inf
    else:
        keys, lowest = keys.long() if largest else -keys.long(), -(2**63)
    places, found = lockstep.arange(x.shape[dim], device=x.device), list[Tensor]()
    while len(found) < k:
        found.append(keys.argmax(-1, keepdim=True))
        keys = keys.masked_fill(places == found[-1], lowest)
    indices = lockstep.cat(found, -1).movedim(-1, dim)
    return x.gather(dim, indices), indices


@implements("var.correction")
def _variance(
    x: Tensor, dim: _Dims = None, correction: float | None = None, keepdim: bool = False
) -> Tensor:
    dims = _all_if_none(x, dim)
    centred = x - x.mean(dims, keepdim=True)
    freedom = math.prod(x.shape[d] for d in dims) - (1 if correction is None else correction)
    return (centred * centred).sum(dims, keepdim=keepdim) / freedom


@implements("var_mean.correction")
def _variance_and_mean(
    x: Tensor, dim: _Dims = None, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    return _variance(x, dim, correction, keepdim), x.mean(_all_if_none(x, dim), keepdim=keepdim)


@implements("linalg_vector_norm")
def _norm(
    x: Tensor, order: float = 2, dim: _Dims = None, keepdim: bool = False, dtype: _DType = None
) -> Tensor:
    return _cast(x, dtype).norm(order, _all_if_none(x, dim), keepdim)


@implements("_to_copy")
def _convert(x: Tensor, dtype: _DType = None, device: str | None = None) -> Tensor:
    return _cast(x, dtype)


@implements("full")
def _full(shape: Sequence[int], value: float, dtype: _DType = None, device: str = "cpu") -> Tensor:
    return lockstep.full(tuple(shape), value, dtype=dtype, device=device)


@implements("new_full")
def _new_full(
    like: Tensor, shape: Sequence[int], value: float, dtype: _DType = None, device: Any = None
) -> Tensor:
    return _full(shape, value, like.dtype if dtype is None else dtype, like.device)


implements("full_like", "fill.Scalar")(
    lambda x, value, **kind: _new_full(x, x.shape, value, **kind)
)
implements("scalar_tensor")(
    lambda value, dtype=lockstep.float32, **on: _full((), value, dtype, **on)
)
implements("empty.memory_format")(lambda shape, **kind: _full(shape, 0.0, **kind))
implements("empty_permuted", "empty_strided")(lambda shape, _, **kind: _full(shape, 0.0, **kind))
implements("arange", "arange.start", "arange.start_step")(lockstep.arange)


def _random(overload: str, draw: Callable[..., Tensor]) -> None:
    @implements(overload)
    def of_shape(shape: Sequence[int], dtype: _DType = None, device: str = "cpu") -> Tensor:
        return _cast(draw(tuple(shape), device=device), dtype)

    @implements(f"{overload}_like")
    def like(x: Tensor, dtype: _DType = None, device: Any = None) -> Tensor:
        return of_shape(x.shape, x.dtype if dtype is None else dtype, x.device)


_random("rand", lockstep.rand)
_random("randn", lockstep.randn)


@implements("bernoulli", "bernoulli.p")
def _bernoulli(x: Tensor, p: float | None = None) -> Tensor:
    return (lockstep.rand(x.shape, device=x.device) < (x if p is None else p)).to(x.dtype)
