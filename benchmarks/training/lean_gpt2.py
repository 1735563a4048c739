"""GPT-2 as one writes it for speed: fused attention and GELU, and no mask, cache or dropout."""

import re

import torch
from torch import nn
from torch.nn import functional

from peer.runs import Config


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1 = nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)}
        )
        self.ln_2 = nn.LayerNorm(width)
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.attn["c_attn"](self.ln_1(x)).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        mixed = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attn["c_proj"](mixed.transpose(1, 2).flatten(2))
        hidden = functional.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        return torch.add(x, self.mlp["c_proj"](hidden))


class Transformer(nn.Module):
    def __init__(self, model: Config) -> None:
        super().__init__()
        width = model["width"]
        self.wte = nn.Embedding(model["vocab"], width)
        self.wpe = nn.Embedding(model["context"], width)
        self.h = nn.Sequential(*(Block(width, model["heads"]) for _ in range(model["layers"])))
        self.ln_f = nn.LayerNorm(width)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x: torch.Tensor = self.ln_f(self.h(self.wte(tokens) + self.wpe.weight[: tokens.shape[1]]))
        return x


class LeanGpt2(nn.Sequential):
    def __init__(self, model: Config) -> None:
        super().__init__()
        self.transformer = Transformer(model)
        self.lm_head = nn.Linear(model["width"], model["vocab"], bias=False)
        self.lm_head.weight = self.transformer.wte.weight
        for parameter in self.parameters():
            if parameter.ndim == 2:
                nn.init.normal_(parameter, std=0.02)


def swap_layout(state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """To or from transformers' layout, which has a GPT-2 block's matrices as [inputs, outputs]."""
    return {k: v.T if re.search(r"\.c_\w+\.weight$", k) else v for k, v in state.items()}
