"""The transformer layer from which the published transitioners, preheater and decoder are all built."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from worldmodel import ranks

HEADS = 4
MLP_RATIO = 4  # An MLP's hidden width, over its input's.


class Style(NamedTuple):
    """The ways in which the papers' transformer layers differ."""

    order: tuple[str, ...]  # Of the attentions: "own" is self-attention, and "cross" is attention to a memory.
    norm_first: bool = True
    classic: bool = False  # SlotContrast's: biases, ReLU, and logits multiplied by the root of a head's width.
    dropout: float = 0.0
    raw_input: bool = False  # No norm before the first attention.


class Attention(nn.Module):
    """Multi-head attention that also returns its weights, with dropout that is the same for any number of ranks."""

    def __init__(self, width: int, style: Style) -> None:
        super().__init__()
        self.style = style
        self.scale = (width / HEADS) ** (0.5 if style.classic else -0.5)
        self.query = nn.Linear(width, width, bias=style.classic)
        self.out = nn.Linear(width, width, bias=style.classic)
        self.key_value = nn.Linear(width, 2 * width, bias=style.classic)

    def forward(self, tokens: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """Attend from tokens (B, L, W) to a memory (B, M, W). Return their update, and the weights (B, heads, L, M)."""
        queries = self.query(tokens).unflatten(-1, (HEADS, -1)).transpose(1, 2)
        keys, values = self.key_value(memory).unflatten(-1, (2, HEADS, -1)).permute(2, 0, 3, 1, 4)
        weights = (self.scale * queries @ keys.mT).softmax(-1)
        attended = ranks.dropout(weights, self.style.dropout if self.training else 0) @ values
        return self.out(attended.transpose(1, 2).flatten(2)), weights


class Layer(nn.Module):
    """The attentions that a style names and then an MLP, each on a residual branch with its own norm."""

    def __init__(self, width: int, style: Style) -> None:
        super().__init__()
        self.style = style
        self.attentions = nn.ModuleDict({name: Attention(width, style) for name in style.order})
        self.norms = nn.ModuleDict({name: nn.LayerNorm(width, bias=style.classic) for name in (*style.order, "mlp")})
        if style.raw_input:
            self.norms[style.order[0]] = nn.Identity()
        self.widen = nn.Linear(width, MLP_RATIO * width, bias=style.classic)
        self.narrow = nn.Linear(MLP_RATIO * width, width, bias=style.classic)
        self.activation = nn.ReLU() if style.classic else nn.GELU()

    def forward(self, tokens: Tensor, memory: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Update tokens (B, L, W), reading a memory (B, M, W) if the style has cross-attention.

        Returns:
            The new tokens, and the weights (B, heads, L, M) of the last attention.
        """
        dropout = self.style.dropout if self.training else 0
        weights = torch.empty(0)
        for name, norm in self.norms.items():
            inputs = norm(tokens) if self.style.norm_first else tokens
            if name == "mlp":
                hidden = self.activation(self.widen(inputs))
                update = self.narrow(ranks.dropout(hidden, dropout))
            else:
                update, weights = self.attentions[name](inputs, memory if name == "cross" else inputs)
            tokens = tokens + ranks.dropout(update, dropout)
            if not self.style.norm_first:
                tokens = norm(tokens)
        return tokens, weights


def zeroed(inputs: int, outputs: int) -> nn.Linear:
    """Return a linear head of zeros, with which a residual branch starts as the identity."""
    head = nn.Linear(inputs, outputs)
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return head
