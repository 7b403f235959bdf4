"""One slot per object: slots are born on figure that no slot explains, and merge when they share one object.

Both rules rest on the learned affinity, and on the fact that an object lies within one connected region of the figure.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.grid import Grid, as_image, dilated
from worldmodel.perception.state import State

Affinity = Callable[[Tensor, Tensor], Tensor]


@dataclass
class LifecycleConfig:
    unexplained: float = -5.5  # The attention logit below which a cell counts as unexplained.
    other_region: float = 6.0  # Taken off a slot's logit outside its own region.
    furthest: float = 3.0  # The most that distance takes off the logit of a slot that has lost sight of its object.
    recall: float = 0.0  # The affinity above which such a slot, and not a new one, is given an unexplained object.
    least_visible: float = 0.6  # Cells' worth of figure that keep a slot visible, or that start one in a new region.
    least_split: float = 2.0  # Cells' worth that start a slot in a region that already has one;
    split_share: float = 0.7  # or, if that is more, this times the root of the region's size.
    seed_radius: float = 0.2  # The reach of a new slot's first attention.
    merge_cosine: float = 0.89  # Touching slots whose keys are more alike than this merge,
    apart_frames: int = 2  # unless they were seen apart this often.


def births(
    affinity: Affinity,
    keys: Tensor,
    memories: Tensor,
    unexplained: Tensor,
    grid: Grid,
    state: State,
    config: LifecycleConfig,
) -> tuple[Tensor, Tensor]:
    """The first attention (B, K, N) of slots that take up an unexplained object, and those (B, K) that knew it before.

    `keys` (B, N, W) are the cells', and `memories` (B, K, W) the slots'.
    `unexplained` (B, N) is the share of each cell that no slot claims.
    """
    seeds, left = keys.new_zeros(*state.alive.shape, keys.shape[1]), unexplained * grid.mass
    returned = torch.zeros_like(state.alive)
    if not (left > 0.5 * grid.mass).any():
        return seeds, returned
    left, cells = left.topk(int((left > 0.02).sum(-1).max().clamp(min=1)))
    keys, points = (part.take_along_dim(cells[..., None], 1) for part in (keys, grid.code[..., :2]))
    mass, regions = grid.mass.gather(1, cells), grid.regions.gather(1, cells)
    together = (regions[:, :, None] == regions[:, None]).float()
    kin = torch.sigmoid(affinity(keys, keys) - (torch.cdist(points, points) / config.seed_radius).square()) * together
    region_mass = ((regions[:, :, None] == grid.regions[:, None]) * grid.mass[:, None]).sum(-1)
    least = (config.split_share * region_mass.sqrt()).clamp(min=config.least_split)
    # The slot to reuse first is a dead one, then the one out of sight longest for the time that it was seen.
    vacancy, rows = (
        ((state.idle + 1) / (state.seen + 1) + 1e5 * ~state.alive) * ~state.visible,
        torch.arange(len(seeds)),
    )
    for _ in range(vacancy.shape[1]):
        untouched = (together @ left[..., None])[..., 0] > 0.8 * region_mass
        gain = (kin @ left[..., None])[..., 0]
        enough = (gain > torch.where(untouched, config.least_visible, least)) & (left > 0.5 * mass)
        best, cell = (gain * enough).max(-1)
        claim = kin[rows, cell] * left
        likeness = affinity(F.normalize(claim[:, None] @ keys, dim=-1), memories)[:, 0]
        recalled = (likeness > config.recall) & state.alive & (vacancy > 0)
        room, slot = torch.where(recalled, 1e6 + 1e3 * likeness, vacancy).max(-1)
        born = (best > 0) & (room > 0)
        if not born.any():
            break
        claim = claim * born[:, None]
        returned[rows, slot] |= born & recalled[rows, slot]
        seeds[rows[:, None], slot[:, None], cells] += claim
        vacancy[rows, slot] *= ~born
        left = left - claim
    return seeds, returned


def merges(keys: Tensor, attention: Tensor, separate: Tensor, state: State, config: LifecycleConfig) -> Tensor:
    """For each slot, the slot (B, K) that takes its cells: itself, or an elder on the same object."""
    owned = (attention > 0.15).float()
    touching = dilated(owned, 3) @ owned.mT > 0
    index = torch.arange(keys.shape[1], device=keys.device)
    rank = state.seen + attention.sum(-1) / attention.shape[-1]
    objects = state.visible & (index > 0)
    allowed = objects[:, :, None] & objects[:, None] & (rank[:, :, None] < rank[:, None])
    allowed &= touching & ~separate & (state.apart < config.apart_frames)
    likeness, elder = (keys @ keys.mT * allowed).max(-1)
    wants = likeness > config.merge_cosine
    return torch.where(wants & ~wants.gather(1, elder), elder, index)


def reabsorbed(attention: Tensor, state: State, config: LifecycleConfig) -> Tensor:
    """The slots (B, K) that have not been hidden, but were part of the elder that now has their place.

    Such a slot was never seen apart from that elder.
    """
    there = F.grid_sample(as_image(attention), state.pose[:, None, :, :2], align_corners=False)[:, :, 0].mT
    whole = (there > 0.5) & (state.apart < config.apart_frames) & (state.seen[:, None] > state.seen[:, :, None])
    return whole[..., 1:].any(-1) & ~state.visible
