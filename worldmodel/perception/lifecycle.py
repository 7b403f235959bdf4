"""One slot per object: slots are born on figure that no slot explains, and merge when they share one object.

Both rules rest on the learned affinity, and on the fact that an object lies within one connected region of the figure.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.grid import Grid
from worldmodel.perception.state import State


@dataclass
class LifecycleConfig:
    unexplained: float = -5.5  # The attention logit below which a patch counts as unexplained.
    other_region: float = 6.0  # Taken off a slot's logit outside its own region.
    least_visible: float = 0.15  # Patches' worth of figure that keep a slot visible, or that start one in a new region.
    least_split: float = 1.5  # Patches' worth that start a slot in a region that already has one.
    seed_radius: float = 0.2  # The reach of a new slot's first attention.
    merge_cosine: float = 0.89  # Touching slots whose keys are more alike than this merge,
    apart_frames: int = 2  # unless they were seen apart this often.


def births(affinity: Tensor, unexplained: Tensor, grid: Grid, state: State, config: LifecycleConfig) -> Tensor:
    """The first attention (B, K, N) of slots born on this frame; zero for the others.

    `affinity` (B, N, N) compares patches. `unexplained` (B, N) is the share of each patch that no slot claims.
    """
    points, together = grid.code[..., :2], grid.regions[:, :, None] == grid.regions[:, None]
    kin = torch.sigmoid(affinity - (torch.cdist(points, points) / config.seed_radius).square()) * together
    together = together.float()
    region_mass = (together @ grid.mass[..., None])[..., 0]
    # The slot to reuse first is a dead one, then the one that has been out of sight longest.
    vacancy = (state.idle + 1 + 1e5 * ~state.alive) * ~state.visible
    seeds, rows = affinity.new_zeros(*vacancy.shape, affinity.shape[-1]), torch.arange(len(vacancy))
    left = unexplained * grid.mass
    for _ in range(vacancy.shape[1]):
        untouched = (together @ left[..., None])[..., 0] > 0.8 * region_mass
        gain = (kin @ left[..., None])[..., 0]
        enough = (gain > torch.where(untouched, config.least_visible, config.least_split)) & (left > 0.5 * grid.mass)
        best, patch = (gain * enough).max(-1)
        room, slot = vacancy.max(-1)
        born = (best > 0) & (room > 0)
        if not born.any():
            break
        claim = kin[rows, patch] * left * born[:, None]
        seeds[rows, slot] += claim
        vacancy[rows, slot] *= ~born
        left = left - claim
    return seeds


def merges(keys: Tensor, attention: Tensor, separate: Tensor, state: State, config: LifecycleConfig) -> Tensor:
    """For each slot, the slot (B, K) that takes its patches: itself, or an elder on the same object."""
    side = round(attention.shape[-1] ** 0.5)
    owned = (attention > 0.15).float()
    touching = F.max_pool2d(owned.unflatten(-1, (side, side)), 3, 1, 1).flatten(2) @ owned.mT > 0
    index = torch.arange(keys.shape[1], device=keys.device)
    rank = state.seen + attention.sum(-1) / attention.shape[-1]
    objects = state.visible & (index > 0)
    allowed = objects[:, :, None] & objects[:, None] & (rank[:, :, None] < rank[:, None])
    allowed &= touching & ~separate & (state.apart < config.apart_frames)
    likeness, elder = (keys @ keys.mT * allowed).max(-1)
    wants = likeness > config.merge_cosine
    return torch.where(wants & ~wants.gather(1, elder), elder, index)
