"""The transformer layer from which the published transitioners, preheater and decoder are all built."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from worldmodel import ranks

HEADS = 4


class Style(NamedTuple):
    order: tuple[str, ...]  # Of the attentions: "own" is among the tokens, and "cross" is to a memory.
    norm_first: bool = True
    classic: bool = False  # SlotContrast's: biases, ReLU, and logits multiplied by the root of a head's width.
    dropout: float = 0.0
    raw_input: bool = False  # No norm before the first attention.


class Attention(nn.Module):
    def __init__(self, width: int, style: Style) -> None:
        super().__init__()
        self.style, self.scale = style, (width / HEADS) ** (0.5 if style.classic else -0.5)
        self.query, self.out = (nn.Linear(width, width, style.classic) for _ in range(2))
        self.key_value = nn.Linear(width, 2 * width, style.classic)

    def forward(self, tokens: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Tokens (B, L, W) and a memory (B, M, W) -> their update, and the weights (B, heads, L, M)."""
        q = self.query(tokens).unflatten(-1, (HEADS, -1)).transpose(1, 2)
        k, v = self.key_value(memory).unflatten(-1, (2, HEADS, -1)).permute(2, 0, 3, 1, 4)
        weights = (self.scale * q @ k.mT).softmax(-1)
        attended = ranks.dropout(weights, self.style.dropout * self.training) @ v
        return self.out(attended.transpose(1, 2).flatten(2)), weights


class Layer(nn.Module):
    def __init__(self, width: int, style: Style) -> None:
        super().__init__()
        self.style, self.attentions = style, nn.ModuleDict({name: Attention(width, style) for name in style.order})
        self.norms = nn.ModuleDict({name: nn.LayerNorm(width, bias=style.classic) for name in (*style.order, "mlp")})
        if style.raw_input:
            self.norms[style.order[0]] = nn.Identity()
        self.widen, self.narrow = nn.Linear(width, 4 * width, style.classic), nn.Linear(4 * width, width, style.classic)
        self.activation = nn.ReLU() if style.classic else nn.GELU()

    def forward(self, tokens: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The new tokens, and the weights of the last attention."""
        chance, weights = self.style.dropout * self.training, torch.empty(0)
        for name, norm in self.norms.items():
            inputs = norm(tokens) if self.style.norm_first else tokens
            if name == "mlp":
                update = self.narrow(ranks.dropout(self.activation(self.widen(inputs)), chance))
            else:
                update, weights = self.attentions[name](inputs, memory if name == "cross" else inputs)
            tokens = tokens + ranks.dropout(update, chance)
            tokens = tokens if self.style.norm_first else norm(tokens)
        return tokens, weights


def zeroed(inputs: int, outputs: int) -> nn.Linear:
    """A head with which a residual branch starts as the identity."""
    head = nn.Linear(inputs, outputs)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return head
