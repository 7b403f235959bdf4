"""The OCVP-Par transformer that every dynamics model shares: its blocks, their attention biases and their cache.

Tensors here are time first: (T, B, K, ...).
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.dynamics.block import HIDDEN, Block, Memory
from worldmodel.errors import WorldModelError

MOST_BYTES = 4e9  # That one rollout may need.


@dataclass
class TrunkConfig:
    width: int = 64
    depth: int = 2
    heads: int = 4
    hidden: int = 128
    band: int = 4  # Frames that time attention sees, the present included.

    def __post_init__(self) -> None:
        if min(self.width, self.depth, self.heads, self.hidden, self.band) < 1 or self.width % self.heads:
            raise WorldModelError(f"the sizes of the dynamics must be positive, and heads must divide width: {self}")


class Cache(NamedTuple):
    """All that later frames need of earlier ones. With a batch of 1, every candidate shares it."""

    state: Tensor  # (B, K, S), of the last frame
    active: Tensor  # (band, B, K), of the last frames
    memories: tuple[Memory, ...]


class Past(NamedTuple):
    change: Tensor  # (T, B, K, S), of the state since the frame before; zero where the slot was not there
    present: Tensor  # (band + 1, T, B, K, 1): the slot was active this many frames back
    cache: Cache  # For the frame after the last, but for the memories, which are still those before the first.


class Trunk(nn.Module):
    def __init__(self, config: TrunkConfig, code_width: int) -> None:
        super().__init__()
        self.band, self.head_shape = config.band, (config.heads, config.width // config.heads)
        self.blocks = nn.ModuleList(
            Block(config.width, config.heads, config.hidden, config.band, code_width) for _ in range(config.depth)
        )
        self.log_locality = nn.Parameter(torch.linspace(-1, 2.5, config.heads)[:, None, None])

    @property
    def precision(self) -> torch.dtype:
        """Of the blocks, which may be rounded to fewer bits than the rest."""
        return next(self.blocks.parameters()).dtype

    def check_memory(self, tokens: int, width: int, gradients: bool) -> None:
        """For a rollout of this many slots in all, of this width. It is an estimate."""
        own = 3 * width + gradients * 30 * len(self.blocks) * math.prod(self.head_shape)
        if (needed := 4 * tokens * own) > MOST_BYTES:
            raise WorldModelError(
                f"this rollout would need {needed / 1e9:.0f} GB, and the limit is {MOST_BYTES / 1e9:.0f}; "
                "use fewer samples or starts, or a shorter horizon"
            )

    def recall(self, state: Tensor, active: Tensor, cache: Cache | None) -> Past:
        length, band, count = len(state), self.band, state.shape[2]
        if cache is None:
            blank = (state.new_zeros(1, count, *self.head_shape, dtype=self.precision),) * (band - 1)
            cache = Cache(state[0], active.new_zeros(band, 1, count), (Memory(blank, blank),) * len(self.blocks))
        history = torch.cat([cache.active.expand(-1, *active.shape[1:]), active])
        present = torch.stack([history[band - lag : band - lag + length] for lag in range(band + 1)])[..., None]
        change = state.diff(dim=0, prepend=cache.state.expand_as(state[:1])) * present[1]
        return Past(change, present, Cache(state[-1], history[-band:], cache.memories))

    def attend(
        self, tokens: Tensor, code: Tensor, places: Tensor, past: Past, causal: bool = True
    ) -> tuple[Tensor, Cache]:
        """Each head has its own preference for near slots, since objects meet only when they are close."""
        active, (x, y) = past.present[0, ..., 0], places.flatten(0, 1).movedim(-1, 0).contiguous()
        distances = ((x.T[..., None] - x).square() + (y.T[..., None] - y).square() + 1e-4).sqrt().contiguous()
        hidden = HIDDEN * ~active.flatten(0, 1).T.contiguous()
        slot_bias = hidden[..., None, None] - self.log_locality[..., 0].exp() * distances[:, :, None]
        if causal:
            time_bias = HIDDEN * ~past.present[: self.band]
        else:
            time_bias = (HIDDEN * ~active).to(tokens.dtype).flatten(1)[..., None, None]
            tokens = tokens + _sinusoid(len(tokens), tokens)
        memories, precision = [], self.precision
        tokens, code, slot_bias, time_bias = (part.to(precision) for part in (tokens, code, slot_bias, time_bias))
        for block, memory in zip(self.blocks, past.cache.memories, strict=True):
            tokens, updated = block(tokens, code, slot_bias, time_bias, memory if causal else None)
            memories.append(updated or memory)
        return tokens.to(places.dtype), past.cache._replace(memories=tuple(memories))


def _sinusoid(length: int, like: Tensor) -> Tensor:
    """The published code (T, 1, 1, W) of each frame's index in the window."""
    half = like.shape[-1] // 2
    angles = torch.outer(torch.arange(length), 1e4 ** -(torch.arange(half) / half)).to(like)
    return F.pad(torch.cat([angles.sin(), angles.cos()], -1), (0, like.shape[-1] % 2))[:, None, None]
