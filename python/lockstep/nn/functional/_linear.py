"""Products, look-ups and attention."""

import math

import lockstep
from lockstep import Tensor, _core
from lockstep.nn.functional._activations import dropout


def check_indices(what: str, indices: Tensor, count: int) -> None:
    """A job checks its data instead, and its kernels give zeros."""
    if indices.dtype.is_floating_point:
        raise TypeError(f"{what} must be integers, not {indices.dtype}")
    if not _core.is_tracing() and indices.numel():
        for index in (indices.min().item(), indices.max().item()):
            if not 0 <= index < count:
                raise IndexError(f"{what} must be from 0 to {count - 1}, but one is {index}")


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.ndim != 2 or input.shape[-1:] != weight.shape[1:]:
        raise lockstep.Error(
            f"a linear layer with a weight of {list(weight.shape)}, as [out, in], cannot take an"
            f" input of {list(input.shape)}"
        )
    return _core.affine(input, weight.T, bias)


def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The row `padding_idx` gets no gradient."""
    check_indices("an embedding's indices", input, weight.shape[0])
    rows = _core.embedding(weight, input)
    if padding_idx is None:
        return rows
    is_padding = input.unsqueeze(-1) == padding_idx % weight.shape[0]
    return lockstep.where(is_padding, rows.detach(), rows)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    count = num_classes if num_classes >= 0 else tensor.max().item() + 1
    check_indices("classes", tensor, count)
    return (tensor.unsqueeze(-1) == lockstep.arange(count, device=tensor.device)).to(lockstep.int64)


def _repeat_heads(x: Tensor, heads: int) -> Tensor:
    *batch, own, length, size = x.shape
    if heads % own:
        raise ValueError(f"{heads} heads of queries cannot share {own} of keys")
    repeated = x.unsqueeze(-3).expand(*batch, own, heads // own, length, size)
    return x if own == heads else repeated.reshape(*batch, heads, length, size)


def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float
) -> tuple[Tensor, Tensor | None]:
    """The weights, and which queries see any key. The others' weights mean nothing."""
    scores = query @ key.mT * scale
    if is_causal:
        rows, columns = (lockstep.arange(n, device=query.device) for n in scores.shape[-2:])
        scores = lockstep.where(columns <= rows.unsqueeze(-1), scores, -math.inf)
    if mask is None:
        return scores.softmax(-1), None
    if mask.dtype != lockstep.bool and not mask.dtype.is_floating_point:
        raise TypeError(f"an attention mask is bool or float, not {mask.dtype}")
    visible = mask if mask.dtype == lockstep.bool else mask != -math.inf
    if is_causal:
        visible = visible & (columns <= rows.unsqueeze(-1))
    sees = visible.any(-1, keepdim=True)
    if mask.dtype == lockstep.bool:
        return lockstep.where(mask | ~sees, scores, -math.inf).softmax(-1), sees
    return (scores + lockstep.where(sees, mask, 0)).softmax(-1), sees


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """With no mask and no dropout, its memory is linear in the length."""
    if min(query.ndim, key.ndim, value.ndim) < 2:
        raise ValueError("attention takes queries, keys and values of [..., length, size]")
    if enable_gqa:
        key, value = (_repeat_heads(x, query.shape[-3]) for x in (key, value))
    usual = max(query.shape[-1], 1) ** -0.5
    scale = usual if scale is None else scale
    fits = query.ndim <= 4 and key.shape == value.shape and key.shape[:-2] == query.shape[:-2]
    if attn_mask is None and fits:
        if not math.isclose(scale, usual):
            query = query * (scale / usual)
        shape = query.shape
        while query.ndim < 4:
            query, key, value = (x.unsqueeze(-3) for x in (query, key, value))
        attended = _core.attention(query, key, value, is_causal, dropout_p)
        return attended if len(shape) == 4 else attended.reshape(shape)
    weights, sees = attention_weights(query, key, attn_mask, is_causal, scale)
    attended = dropout(weights, dropout_p) @ value
    return attended if sees is None else lockstep.where(sees, attended, 0)
