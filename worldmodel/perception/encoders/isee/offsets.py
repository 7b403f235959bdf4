"""Instance offsets: each foreground pixel's estimate of its object's centre x, y and log size, and a free embedding.

    affinity = 6 - 4 log(1 + 4 |c - c'|^2 / (s^2 + s'^2) + 2 |r - r'|^2)

where c is the centre, s the size, and r the log size with the embedding. Offsets hold for one frame only. They say
which pixels go together, and appearance says which slot they go to.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.maps import full_precision

OFFSET_WIDTH = 9
CENTRE, LOG_SIZE, EMBEDDING = slice(0, 2), slice(2, 3), slice(3, None)
NOT_CENTRE = slice(2, None)

HIGHEST_AFFINITY = 6.0  # That of equal offsets.
AFFINITY_FALL = 4.0  # Per unit of the log of their squared distance.
CENTRE_WEIGHT, EMBEDDING_WEIGHT = 4, 2  # In that distance.
MEAN_SHIFT_STEPS = 2


def offset_affinity(these: Tensor, those: Tensor) -> Tensor:
    """The log-odds (..., P, Q) that offsets (..., P, 9) and (..., Q, 9) are for one object."""
    with full_precision(these):
        these = these.float()
        those = those.float()
        variances = (2 * these[..., LOG_SIZE]).exp() + (2 * those[..., LOG_SIZE]).exp().mT
        centres = _squared_distances(these[..., CENTRE], those[..., CENTRE])
        embeddings = _squared_distances(these[..., NOT_CENTRE], those[..., NOT_CENTRE])
        distance = CENTRE_WEIGHT * centres / variances + EMBEDDING_WEIGHT * embeddings
        return HIGHEST_AFFINITY - AFFINITY_FALL * torch.log1p(distance)


def consensus(attention: Tensor, offsets: Tensor) -> Tensor:
    """The mode (B, K, 9) of the offsets (B, N, 9) under each slot's attention (B, K, N), found by mean shift."""
    with full_precision(offsets):
        offsets = offsets.float()
        mode = F.normalize(attention.float(), p=1, dim=-1) @ offsets
        for _ in range(MEAN_SHIFT_STEPS):
            kernel = (offset_affinity(mode, offsets) / 2).exp()
            mode = F.normalize(attention * kernel, p=1, dim=-1, eps=1e-20) @ offsets
        return mode


def _squared_distances(these: Tensor, those: Tensor) -> Tensor:
    """Between points (..., P, C) and (..., Q, C). The terms nearly cancel, so this needs 32 bits."""
    squared_norms = these.square().sum(-1)[..., None] + those.square().sum(-1)[..., None, :]
    return (squared_norms - 2 * these @ those.mT).relu()
