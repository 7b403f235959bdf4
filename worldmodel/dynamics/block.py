"""One OCVP-Par block: attention across slots and across time in parallel, then a feed-forward layer.

Tokens are time first, (T, B, K, W). The action enters through adaptive layer normalisation.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MASKED = -1e4  # Added to the logit of a key that takes no part.


class KeyValueCache(NamedTuple):
    """A block's time keys and values (B or 1, K, heads, W / heads) for the last band - 1 frames, oldest first."""

    keys: tuple[Tensor, ...]
    values: tuple[Tensor, ...]


def _lagged(past: tuple[Tensor, ...], present: Tensor, lag: int) -> Tensor:
    """What each frame of `present` (T, ...) sees `lag` frames back. For one frame, no copy is made."""
    if lag == 0:
        return present
    if len(present) == 1:
        return past[-lag][None]
    earlier = torch.stack([frame.expand_as(present[0]) for frame in past[-lag:]])
    return torch.cat([earlier, present])[: len(present)]


def _attend(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
    """Attention along the second axis of (B, L, heads, D). `bias` is (keys, B, heads, queries).

    With a dozen keys, a softmax over the first axis is several times as fast as the fused kernels.
    """
    products = keys.transpose(1, 2) @ queries.transpose(1, 2).mT
    logits = torch.add(bias, products.permute(2, 0, 1, 3), alpha=queries.shape[-1] ** -0.5)
    weights = logits.contiguous().softmax(0).permute(1, 2, 3, 0)
    return (weights.to(values.dtype) @ values.transpose(1, 2)).transpose(1, 2)


class Block(nn.Module):
    """A block of width W, whose time attention sees `band` frames, and whose action code has `code_width` values."""

    def __init__(self, width: int, heads: int, hidden: int, band: int, code_width: int) -> None:
        super().__init__()
        self.heads = heads
        self.band = band
        # The action's code gives a shift and a scale for each of the two layer norms.
        self.modulation = nn.Parameter(0.3 * torch.randn(4, code_width, width))
        self.slot_qkv = nn.Linear(width, 3 * width, bias=False)
        self.time_qkv = nn.Linear(width, 3 * width, bias=False)
        self.slot_out = nn.Linear(width, width)
        self.time_out = nn.Linear(width, width, bias=False)
        self.lag_bias = nn.Parameter(torch.zeros(band, 1, 1, 1, heads))
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, width))

    def _adaptive_norm(self, tokens: Tensor, code: Tensor, layer: int) -> Tensor:
        shift, scale = self.modulation[2 * layer : 2 * layer + 2]
        normal = F.layer_norm(tokens, tokens.shape[-1:]).flatten(0, 2)
        code = code.flatten(0, 2)
        return normal.addcmul(normal, code @ scale).add_(code @ shift).view_as(tokens)

    def _split_heads(self, projected: Tensor) -> tuple[Tensor, ...]:
        """(..., 3 W) -> queries, keys and values (..., heads, W / heads)."""
        return projected.unflatten(-1, (3, self.heads, -1)).unbind(-3)

    def banded_attention(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, cache: KeyValueCache
    ) -> tuple[Tensor, KeyValueCache]:
        """Attend causally to each slot's last `band` frames. `bias` is (band, T, B, K, 1)."""
        lags = range(self.band)
        products = torch.stack([(queries * _lagged(cache.keys, keys, lag)).sum(-1) for lag in lags])
        logits = products * queries.shape[-1] ** -0.5 + self.lag_bias + bias
        weights = logits.softmax(0)[..., None].unbind()

        attended = weights[0] * values
        for lag in lags[1:]:
            attended = attended.addcmul_(weights[lag], _lagged(cache.values, values, lag))

        kept = slice(len(keys), None)
        return attended, KeyValueCache((*cache.keys, *keys)[kept], (*cache.values, *values)[kept])

    def forward(
        self, tokens: Tensor, code: Tensor, slot_bias: Tensor, time_bias: Tensor, cache: KeyValueCache | None
    ) -> tuple[Tensor, KeyValueCache | None]:
        """Return the new tokens and cache. Without a cache, every frame sees every other, as published."""
        normal = self._adaptive_norm(tokens, code, layer=0)

        queries, keys, values = self._split_heads(self.slot_qkv(normal).flatten(0, 1))
        across_slots = _attend(queries, keys, values, slot_bias).reshape(tokens.shape)

        queries, keys, values = self._split_heads(self.time_qkv(normal))
        if cache is None:
            queries, keys, values = (part.flatten(1, 2).transpose(0, 1) for part in (queries, keys, values))
            across_time = _attend(queries, keys, values, time_bias).transpose(0, 1)
        else:
            across_time, cache = self.banded_attention(queries, keys, values, time_bias, cache)

        attended = self.slot_out(across_slots).add_(self.time_out(across_time.reshape(tokens.shape)))
        tokens = attended.add_(tokens)
        return self.mlp(self._adaptive_norm(tokens, code, layer=1)).add_(tokens), cache
