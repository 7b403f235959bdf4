"""One OCVP-Par block: attention across slots and across time in parallel, then a feed-forward layer.

Tokens are (T, B, K, W). The action enters through adaptive layer normalisation.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HIDDEN = -1e4  # Added to the logit of a key that takes no part.


class Memory(NamedTuple):
    """A block's time keys and values (B or 1, K, heads, W / heads) for the last band - 1 frames, oldest first."""

    keys: tuple[Tensor, ...]
    values: tuple[Tensor, ...]


def _lagged(past: tuple[Tensor, ...], present: Tensor, lag: int) -> Tensor:
    """What each frame of `present` (T, ...) sees `lag` frames back. For one frame, no copy is made."""
    if lag == 0:
        return present
    if len(present) == 1:
        return past[-lag][None]
    return torch.cat([torch.stack([frame.expand_as(present[0]) for frame in past[-lag:]]), present])[: len(present)]


def _attend(q: Tensor, k: Tensor, v: Tensor, bias: Tensor) -> Tensor:
    """Attention along the second axis of (B, L, heads, D). `bias` is (keys, B, heads, queries).

    With a dozen keys, a softmax over the first axis is several times as fast as the fused kernels.
    """
    q, k, v = (part.transpose(1, 2) for part in (q, k, v))
    logits = torch.add(bias, (k @ q.mT).permute(2, 0, 1, 3), alpha=q.shape[-1] ** -0.5)
    return (logits.contiguous().softmax(0).permute(1, 2, 3, 0).to(v.dtype) @ v).transpose(1, 2)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int, band: int, code_width: int) -> None:
        super().__init__()
        self.heads, self.band = heads, band
        self.modulation = nn.Parameter(
            0.3 * torch.randn(4, code_width, width)
        )  # Two scales and shifts, from the action's code.
        self.slot_qkv, self.time_qkv = (nn.Linear(width, 3 * width, bias=False) for _ in range(2))
        self.slot_out, self.time_out = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.lag_bias = nn.Parameter(torch.zeros(band, 1, 1, 1, heads))
        self.mlp = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(inplace=True), nn.Linear(hidden, width))

    def _normalise(self, tokens: Tensor, code: Tensor, index: int) -> Tensor:
        normal, code = F.layer_norm(tokens, tokens.shape[-1:]).flatten(0, 2), code.flatten(0, 2)
        shift, scale = self.modulation[index : index + 2]
        return normal.addcmul(normal, code @ scale).add_(code @ shift).view_as(tokens)

    def _banded(self, q: Tensor, k: Tensor, v: Tensor, bias: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """Causal attention over each slot's last `band` frames. `bias` is (band, T, B, K, 1)."""
        lags = range(self.band)
        logits = torch.stack([(q * _lagged(memory.keys, k, lag)).sum(-1) for lag in lags])
        weights = (logits * q.shape[-1] ** -0.5 + self.lag_bias + bias).softmax(0)[..., None].unbind()
        attended = weights[0] * v
        for lag in lags[1:]:
            attended = attended.addcmul_(weights[lag], _lagged(memory.values, v, lag))
        kept = slice(len(k), None)
        return attended, Memory((*memory.keys, *k)[kept], (*memory.values, *v)[kept])

    def forward(
        self, tokens: Tensor, code: Tensor, slot_bias: Tensor, time_bias: Tensor, memory: Memory | None
    ) -> tuple[Tensor, Memory | None]:
        """Without a memory, time attention is the published one: every frame of the window sees every other."""
        normal, layout = self._normalise(tokens, code, 0), (3, self.heads, -1)
        q, k, v = self.slot_qkv(normal).flatten(0, 1).unflatten(-1, layout).unbind(-3)
        across_slots = _attend(q, k, v, slot_bias).reshape(tokens.shape)
        q, k, v = self.time_qkv(normal).unflatten(-1, layout).unbind(-3)
        if memory is None:
            q, k, v = (part.flatten(1, 2).transpose(0, 1) for part in (q, k, v))
            across_time = _attend(q, k, v, time_bias).transpose(0, 1)
        else:
            across_time, memory = self._banded(q, k, v, time_bias, memory)
        tokens = self.slot_out(across_slots).add_(self.time_out(across_time.reshape(tokens.shape))).add_(tokens)
        return self.mlp(self._normalise(tokens, code, 2)).add_(tokens), memory
