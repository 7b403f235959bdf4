"""The birth of slots on foreground that no slot explains.

Unexplained cells are grouped greedily, the largest group first: a cell, with those of its region whose instance offsets
agree with its own. Cells on the boundary between two objects mix their colours and offsets, so no slot explains them,
but they alone are no object. A group goes to an unseen slot that looks like it, and otherwise to a free one.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.config import MOST_SLOTS
from worldmodel.perception.encoders.isee.competition import Assignment, SlotCompetition
from worldmodel.perception.encoders.isee.offsets import offset_affinity
from worldmodel.perception.encoders.isee.regions import region_count, too_many_objects
from worldmodel.perception.encoders.isee.state import State

SEED_SHARE = 0.5  # The share of a cell's foreground that must be unexplained for a group to form round it.
NEGLIGIBLE = 0.02  # Cells with less unexplained foreground than this are left out.
NEW_REGION_SHARE = 0.8  # A region counts as having no slot while this share of it is unexplained.
REST = 24  # Frames for which a dead slot is passed over, if there is another.

GROWTH = 16  # Slots are added this many at a time.

# Which slot takes a group, from the first choice to the last. After these comes a slot that is held for its object.
RECALL_PRIORITY = 1e6  # It looks like the group,
PRIORITY_PER_AFFINITY = 1e3  # and the more so the better.
DEAD_PRIORITY = 1e5  # It was never used, or was merged away.
FLICKER_PRIORITY = 4e4
SPARE_PRIORITY = 3e4  # It has yet to be added.
RETIRED_PRIORITY = 1e4


class _UnexplainedCells:
    """The U cells that hold unexplained foreground, from which groups are taken one at a time."""

    def __init__(self, unexplained: Tensor, on_boundary: Tensor, competition: SlotCompetition) -> None:
        config = competition.config
        grid = competition.cells
        count = int((unexplained > NEGLIGIBLE).sum(-1).max().clamp(min=1))
        self.left, self.indices = unexplained.topk(count)
        self.keys = competition.keys.take_along_dim(self.indices[..., None], 1)
        self._mass = grid.mass.gather(1, self.indices)
        self._off_boundary = ~on_boundary.gather(1, self.indices)

        offsets = grid.offsets.take_along_dim(self.indices[..., None], 1)
        regions = grid.regions.gather(1, self.indices)
        self._same_region = (regions[:, :, None] == regions[:, None]).float()
        self._same_object = torch.sigmoid(offset_affinity(offsets, offsets) - config.kin) * self._same_region

        region_masses = grid.mass.new_zeros(len(regions), region_count(grid.regions))
        region_masses.scatter_add_(1, grid.regions, grid.mass)
        self._region_mass = region_masses.gather(1, regions)
        self._least_visible = config.least_visible
        self._least_split = (config.split_share * self._region_mass.sqrt()).clamp(min=config.least_split)

    def largest_group(self) -> tuple[Tensor, Tensor]:
        """Each clip's largest group, as attention (B, U), and whether (B,) it is large enough for a slot."""
        left_in_region = (self._same_region @ self.left[..., None])[..., 0]
        in_new_region = left_in_region > NEW_REGION_SHARE * self._region_mass
        least_size = torch.where(in_new_region, self._least_visible, self._least_split)

        sizes = (self._same_object @ self.left[..., None])[..., 0]
        sizes_off_boundary = (self._same_object @ (self.left * self._off_boundary)[..., None])[..., 0]
        more_than_boundary = in_new_region | (sizes_off_boundary > self._least_visible)
        eligible = (sizes > least_size) & more_than_boundary & (self.left > SEED_SHARE * self._mass)
        size, seed = (sizes * eligible).max(-1)
        clips = torch.arange(len(seed), device=seed.device)
        return self._same_object[clips, seed] * self.left, size > 0


def births(assignment: Assignment, state: State, competition: SlotCompetition, may_grow: bool) -> tuple[Tensor, Tensor]:
    """Give each unexplained object a slot.

    Args:
        assignment: The competition so far. Slot 0's shares are the unexplained ones.
        state: The K slots after the frame before.
        competition: The frame.
        may_grow: Whether slots may be added, up to `MOST_SLOTS`. If not, objects go without once all K are visible.

    Returns:
        The first attention (B, K', M) of the slots that take up an object, zero for the others; and those among them
        (B, K') that knew their object before. K' is K unless slots had to be added.

    Raises:
        WorldModelError: More objects show than there can be slots.
    """
    config = competition.config
    unexplained = assignment.shares[:, 0] * competition.cells.mass
    if not (unexplained > SEED_SHARE * competition.cells.mass).any():
        return torch.zeros_like(assignment.shares), torch.zeros_like(state.alive)

    count = state.alive.shape[1]
    spare = MOST_SLOTS - count if may_grow else 0
    vacancy = F.pad(_vacancy(state) * ~assignment.visible, (0, spare), value=SPARE_PRIORITY)
    least_affinity = (config.recall + config.rival * state.retired).masked_fill(~state.alive, torch.inf)
    slot_keys = competition.corrector.keys(state.appearance)

    cells = _UnexplainedCells(unexplained, competition.boundaries(assignment.shares), competition)
    seeds = unexplained.new_zeros(*vacancy.shape, unexplained.shape[1])
    returned = torch.zeros_like(vacancy, dtype=torch.bool)
    clips = torch.arange(len(seeds), device=seeds.device)
    while True:
        group, found = cells.largest_group()
        group_key = F.normalize(group[:, None] @ cells.keys, dim=-1)
        affinity = competition.corrector.affinity(group_key, slot_keys)[:, 0]
        recalls = F.pad(affinity > least_affinity, (0, spare)) & (vacancy > 0)
        recall_priority = RECALL_PRIORITY + PRIORITY_PER_AFFINITY * F.pad(affinity, (0, spare))
        priority, slot = torch.where(recalls, recall_priority, vacancy).max(-1)
        taken = found & (priority > 0)
        if may_grow and (found & ~taken).any():
            raise too_many_objects()
        if not taken.any():
            break

        group = group * taken[:, None]
        seeds[clips[:, None], slot[:, None], cells.indices] += group
        returned[clips, slot] |= taken & recalls[clips, slot]
        vacancy[clips, slot] *= ~taken
        cells.left = cells.left - group

    added = int(seeds[:, count:].any(-1).sum(-1).max())
    count = grown_count(count, added)
    return seeds[:, :count], returned[:, :count]


def grown_count(count: int, needed: int) -> int:
    """The number of slots after `needed` more have been added to `count`."""
    return min(count + GROWTH * math.ceil(needed / GROWTH), MOST_SLOTS)


def _vacancy(state: State) -> Tensor:
    """How readily (B, K) a slot is reused.

    Dead slots that have rested tie, and the first is taken. So the parts of objects that have a slot for a moment do
    not use up new numbers, however long the video is. Among the living, the least missed is the one that has been
    unseen longest for the time that it was seen.
    """
    if_dead = DEAD_PRIORITY + state.idle.clamp(max=REST)
    unmissed = ((state.idle + 1) / (state.seen + 1)).clamp(max=RETIRED_PRIORITY - 1)
    tier = torch.where(state.established, RETIRED_PRIORITY * state.retired, FLICKER_PRIORITY)
    return torch.where(state.alive, tier + unmissed, if_dead)
