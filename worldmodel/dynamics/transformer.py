"""The OCVP-Par transformer that the dynamics models share: its blocks, their attention biases and their cache.

Its methods take and give batch-first tensors, (B, T, K, ...). The blocks and the cache are time first.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.dynamics.block import MASKED, Block, KeyValueCache
from worldmodel.dynamics.config import TransformerConfig


class Cache(NamedTuple):
    """All that later frames need of earlier ones. With a batch of 1, every candidate shares it."""

    motion_state: Tensor  # (B, K, S), of the last frame
    visible: Tensor  # (band, B, K), of the last frames
    blocks: tuple[KeyValueCache, ...]


class Past(NamedTuple):
    """What precedes each frame of a sequence."""

    change: Tensor  # (B, T, K, S), of the motion state since the frame before; zero where the slot was not there
    visible: Tensor  # (band + 1, T, B, K, 1): the slot was visible this many frames back
    cache: Cache  # For the frame after the last, except that its keys and values still precede the first.

    @property
    def seen_before(self) -> Tensor:
        """(B, T, K, 1): the slot was visible on the frame before."""
        return self.visible[1].transpose(0, 1)


class Transformer(nn.Module):
    """A stack of blocks, conditioned on an action code of `code_width` values."""

    def __init__(self, config: TransformerConfig, code_width: int, causal: bool = True) -> None:
        super().__init__()
        self.band = config.band
        self.causal = causal
        self.head_shape = (config.heads, config.width // config.heads)
        self.blocks = nn.ModuleList(
            Block(config.width, config.heads, config.hidden, config.band, code_width) for _ in range(config.depth)
        )
        self.log_locality = nn.Parameter(torch.linspace(-1, 2.5, config.heads)[:, None, None])

    @property
    def precision(self) -> torch.dtype:
        """The type of the blocks, which may be rounded to fewer bits than the rest."""
        return self.blocks[0].get_parameter("modulation").dtype

    def _empty_cache(self, first_state: Tensor) -> Cache:
        count = first_state.shape[1]
        blank = (first_state.new_zeros(1, count, *self.head_shape, dtype=self.precision),) * (self.band - 1)
        nothing_visible = first_state.new_zeros(self.band, 1, count, dtype=torch.bool)
        return Cache(first_state, nothing_visible, (KeyValueCache(blank, blank),) * len(self.blocks))

    def recall(self, motion_state: Tensor, visible: Tensor, cache: Cache | None) -> Past:
        """Join a sequence to what came before it.

        Args:
            motion_state: (B, T, K, S), the values whose change from frame to frame is wanted.
            visible: (B, T, K).
            cache: From the frames before, or None at the start.
        """
        cache = cache or self._empty_cache(motion_state[:, 0])
        batch, length, count = visible.shape
        timeline = torch.cat([cache.visible.expand(-1, batch, count), visible.transpose(0, 1)])
        starts = range(self.band, -1, -1)
        lagged = torch.stack([timeline[start : start + length] for start in starts])[..., None]

        previous = cache.motion_state[:, None].expand_as(motion_state[:, :1])
        change = motion_state.diff(dim=1, prepend=previous) * lagged[1].transpose(0, 1)
        return Past(change, lagged, Cache(motion_state[:, -1], timeline[-self.band :], cache.blocks))

    def _slot_bias(self, centres: Tensor, visible: Tensor) -> Tensor:
        """(keys, T B, heads, queries). Each head prefers near slots to its own degree: only those can meet."""
        x, y = centres.flatten(0, 1).movedim(-1, 0).contiguous()
        distances = ((x.T[..., None] - x).square() + (y.T[..., None] - y).square() + 1e-4).sqrt().contiguous()
        masked = MASKED * ~visible.flatten(0, 1).T.contiguous()
        return masked[..., None, None] - self.log_locality[..., 0].exp() * distances[:, :, None]

    def forward(self, tokens: Tensor, code: Tensor, centres: Tensor, past: Past) -> tuple[Tensor, Cache]:
        """Transform tokens (B, T, K, W), given each one's action code and centre. Also returns the next cache."""
        tokens, code, centres = (part.transpose(0, 1) for part in (tokens, code, centres))
        visible = past.visible[0, ..., 0]
        slot_bias = self._slot_bias(centres, visible)
        if self.causal:
            time_bias = MASKED * ~past.visible[: self.band]
        else:
            time_bias = (MASKED * ~visible).flatten(1)[..., None, None]
            tokens = tokens + _sinusoidal_positions(tokens)

        precision = self.precision
        tokens, code, slot_bias, time_bias = (part.to(precision) for part in (tokens, code, slot_bias, time_bias))
        caches = []
        for block, cache in zip(self.blocks, past.cache.blocks, strict=True):
            tokens, updated = block(tokens, code, slot_bias, time_bias, cache if self.causal else None)
            caches.append(updated or cache)
        return tokens.to(centres.dtype).transpose(0, 1), past.cache._replace(blocks=tuple(caches))


def _sinusoidal_positions(tokens: Tensor) -> Tensor:
    """The published code (T, 1, 1, W) of each frame's index in the window."""
    half, odd = divmod(tokens.shape[-1], 2)
    frequencies = 1e4 ** -(torch.arange(half) / half)
    angles = torch.outer(torch.arange(len(tokens)), frequencies).to(tokens)
    return F.pad(torch.cat([angles.sin(), angles.cos()], -1), (0, odd))[:, None, None]
