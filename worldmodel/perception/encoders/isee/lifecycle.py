"""One slot per object: the rules by which slots compete and merge, and their birth on figure that no slot explains."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.offsets import offset_affinity
from worldmodel.perception.encoders.isee.regions import MAX_REGIONS
from worldmodel.perception.encoders.isee.state import State


@dataclass
class LifecycleConfig:
    colour: float = 1.4  # The weight of a slot's own colours in its attention logit.
    other_region: float = 6.0  # Taken off that logit outside the slot's own region.
    kin: float = 3.0  # A cell whose offset_affinity with the slot's vote is below this dissents,
    dissent: float = 0.8  # which takes this much off per unit,
    most_dissent: float = 5.0  # up to this.
    furthest: float = 4.0  # The most that distance takes off the logit of a slot that has lost sight of its object.
    recall: float = 0.0  # The affinity above which such a slot, and not a new one, is given an unexplained object.
    rival: float = 3.5  # How much more it needs, once it has long been away, to compete with other slots.
    unexplained: float = -5.5  # The logit below which a cell counts as unexplained.
    least_visible: float = 0.6  # Cells' worth of figure that keep a slot visible, or that start one in a new region.
    least_split: float = 2.0  # Cells' worth that start a slot in a region that already has one;
    split_share: float = 0.4  # or, if that is more, this times the root of the region's size.
    merge: float = 2.5  # Touching slots merge when their offsets' offset_affinity passes this,
    merge_likeness: float = 0.5  # with this much of their affinity added,
    memory: float = 0.2  # and this much of each earlier frame's margin;
    apart_frames: float = 2.0  # unless they were seen apart this often.
    rejoin: float = 1.5  # A margin that undoes some of that.


def births(
    corrector: Corrector, keys: Tensor, unexplained: Tensor, grid: Grid, state: State, config: LifecycleConfig
) -> tuple[Tensor, Tensor]:
    """The first attention (B, K, N) of slots that take up an unexplained object, and those (B, K) that knew it before.

    `keys` (B, N, W) are the cells', and `unexplained` (B, N) is the share of each cell that no slot claims.
    """
    seeds, left = keys.new_zeros(*state.alive.shape, keys.shape[1]), unexplained * grid.mass
    returned = torch.zeros_like(state.alive)
    if not (left > 0.5 * grid.mass).any():
        return seeds, returned
    left, cells = left.topk(int((left > 0.02).sum(-1).max().clamp(min=1)))
    keys, offsets = (part.take_along_dim(cells[..., None], 1) for part in (keys, grid.offsets))
    mass, regions = grid.mass.gather(1, cells), grid.regions.gather(1, cells)
    together = (regions[:, :, None] == regions[:, None]).float()
    chances = torch.sigmoid(offset_affinity(offsets, offsets) - config.kin) * together
    region_mass = grid.mass.new_zeros(len(left), MAX_REGIONS).scatter_add(1, grid.regions, grid.mass).gather(1, regions)
    least = (config.split_share * region_mass.sqrt()).clamp(min=config.least_split)
    # The slot to reuse first is a dead one, then the one out of sight longest for the time that it was seen.
    vacancy = ((state.idle + 1) / (state.seen + 1) + 1e5 * ~state.alive) * ~state.visible
    rows, memories = torch.arange(len(seeds)), corrector.keys(state.appearance)
    for _ in range(vacancy.shape[1]):
        untouched = (together @ left[..., None])[..., 0] > 0.8 * region_mass
        gain = (chances @ left[..., None])[..., 0]
        enough = (gain > torch.where(untouched, config.least_visible, least)) & (left > 0.5 * mass)
        best, cell = (gain * enough).max(-1)
        claim = chances[rows, cell] * left
        likeness = corrector.affinity(F.normalize(claim[:, None] @ keys, dim=-1), memories)[:, 0]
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
