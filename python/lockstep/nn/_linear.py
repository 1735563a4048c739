"""Linear layers, embeddings and attention."""

import math

import lockstep
from lockstep import Tensor
from lockstep.nn import functional, init
from lockstep.nn._module import Module, Parameter
from lockstep.nn.functional._linear import attention_weights


def fan_in_uniform(fan_in: int, *shape: int) -> Parameter:
    bound = 1 / math.sqrt(fan_in) if fan_in > 0 else 0
    return Parameter(init.uniform_(lockstep.zeros(shape), -bound, bound))


class Linear(Module):
    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = fan_in_uniform(in_features, out_features, in_features)
        self.bias = fan_in_uniform(in_features, out_features) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)


class Embedding(Module):
    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        super().__init__()
        weight = lockstep.randn(num_embeddings, embedding_dim)
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"padding_idx {padding_idx} is not among {num_embeddings} rows")
            padding_idx %= num_embeddings
            weight[padding_idx].zero_()
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.weight = Parameter(weight)

    def forward(self, input: Tensor) -> Tensor:
        return functional.embedding(input, self.weight, self.padding_idx)


def _additive(mask: Tensor, like: Tensor) -> Tensor:
    """Here True hides a key, unlike in scaled_dot_product_attention."""
    if mask.dtype == lockstep.bool:
        return lockstep.where(mask, -math.inf, like.new_zeros(()))
    if not mask.dtype.is_floating_point:
        raise TypeError(f"an attention mask is bool or float, not {mask.dtype}")
    return mask


class MultiheadAttention(Module):
    """Pass need_weights=False, and is_causal in place of a mask, to get the fused kernel."""

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise ValueError(f"a width of {embed_dim} does not divide into {num_heads} heads")
        self.embed_dim, self.num_heads = embed_dim, num_heads
        self.dropout, self.batch_first = dropout, batch_first
        weight = init.xavier_uniform_(lockstep.zeros(3 * embed_dim, embed_dim))
        self.in_proj_weight = Parameter(weight)
        self.in_proj_bias = Parameter(lockstep.zeros(3 * embed_dim)) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _batch_first(self, x: Tensor) -> Tensor:
        if x.ndim not in (2, 3):
            raise ValueError(f"attention takes two or three dimensions, not {list(x.shape)}")
        return x.unsqueeze(0) if x.ndim == 2 else x if self.batch_first else x.transpose(0, 1)

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        """To [batch, heads, length, size]."""
        weight, bias = self.in_proj_weight, self.in_proj_bias
        if query is key is value:
            parts = [*functional.linear(self._batch_first(query), weight, bias).chunk(3, -1)]
        else:
            biases = [None] * 3 if bias is None else bias.chunk(3)
            sources = map(self._batch_first, (query, key, value))
            parts = [*map(functional.linear, sources, weight.chunk(3), biases)]
        heads = (self.num_heads, self.embed_dim // self.num_heads)
        return [x.reshape(*x.shape[:2], *heads).transpose(1, 2) for x in parts]

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        q, k, v = self._project(query, key, value)
        batch, heads, length, size = q.shape
        mask = None if attn_mask is None or is_causal else _additive(attn_mask, q)
        if mask is not None and mask.ndim == 3:
            mask = mask.reshape(batch, heads, length, k.shape[2])
        if key_padding_mask is not None:
            padding = _additive(key_padding_mask, q).reshape(batch, 1, 1, k.shape[2])
            mask = padding if mask is None else mask + padding
        rate, weights = self.dropout if self.training else 0.0, None
        if need_weights:
            weights, sees = attention_weights(q, k, mask, is_causal, size**-0.5)
            weights = functional.dropout(weights, rate)
            weights = weights if sees is None else lockstep.where(sees, weights, 0)
            attended = weights @ v
            weights = weights.mean(1) if average_attn_weights else weights
        else:
            attended = functional.scaled_dot_product_attention(q, k, v, mask, rate, is_causal)
        output = self.out_proj(attended.transpose(1, 2).reshape(batch, length, self.embed_dim))
        if query.ndim == 2:
            return output[0], None if weights is None else weights[0]
        return self._batch_first(output), weights
