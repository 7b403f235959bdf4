"""Each object pixel's vote for the object that it lies on: that object's centre x, y and log size, and a free tag.

Votes hold for one frame only. They say which pixels go together, and appearance says which slot they go to.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

VOTE = 9
SHIFTS = 2
SURE, DISAGREEMENT = 6.0, 4.0  # The logit of equal offsets, and its fall with the log of their squared distance.


def _squared_distances(these: Tensor, those: Tensor) -> Tensor:
    return (these.square().sum(-1)[..., None] + those.square().sum(-1)[..., None, :] - 2 * these @ those.mT).relu()


def offset_affinity(these: Tensor, those: Tensor) -> Tensor:
    """The log-odds (..., P, Q) that offsets (..., P, 9) and (..., Q, 9) are for one object."""
    variances = (2 * these[..., 2:3]).exp() + (2 * those[..., 2:3]).exp().mT
    centres, rest = (_squared_distances(these[..., part], those[..., part]) for part in (slice(2), slice(2, None)))
    return SURE - DISAGREEMENT * torch.log1p(4 * centres / variances + 2 * rest)


def consensus(attention: Tensor, offsets: Tensor) -> Tensor:
    """The vote (B, K, 9) of most of each slot's attention (B, K, N), by mean shift over `offsets` (B, N, 9)."""
    chosen = F.normalize(attention, p=1, dim=-1) @ offsets
    for _ in range(SHIFTS):
        chosen = F.normalize(attention * (offset_affinity(chosen, offsets) / 2).exp(), p=1, dim=-1, eps=1e-20) @ offsets
    return chosen
