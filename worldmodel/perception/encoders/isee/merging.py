"""Slots that share one object become one, on evidence gathered over the frames on which they touch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.competition import Outcome, SlotCompetition
from worldmodel.perception.encoders.isee.offsets import consensus, offset_affinity
from worldmodel.perception.encoders.isee.state import State
from worldmodel.perception.maps import as_image, dilated

OWNED = 0.15  # The attention from which a cell counts as a slot's.
STRONGEST = 6.0  # The most that one frame's evidence counts, and the most that all earlier ones count against a merge.
MOST_APART = 20


def _pairs(slots: Tensor) -> Tensor:
    return slots[:, :, None] & slots[:, None]


def _reabsorbed(attention: Tensor, state: State, never_apart: Tensor) -> Tensor:
    """The slots (B, K) that have not been hidden, but were part of the elder that now has their place."""
    there = F.grid_sample(as_image(attention), state.pose[:, None, :, :2], align_corners=False)[:, :, 0].mT
    return ((there > 0.5) & never_apart & (state.seen[:, None] > state.seen[:, :, None]))[..., 1:].any(-1)


def merges(contest: SlotCompetition, outcome: Outcome, looks: Tensor, state: State) -> tuple[Tensor, Tensor, State]:
    """The slot (B, K) that takes each one's cells, the slots that live on, and `state` with this frame's evidence.

    `state` is the previous frame's, in which a slot that is born now has no history.
    """
    rules, corrector, (shares, home, visible) = contest.rules, contest.corrector, outcome
    attention, index = contest.spread(shares * contest.mass), torch.arange(looks.shape[1], device=looks.device)
    owned, both = (attention > OWNED).float(), _pairs(visible & (index > 0))
    separate = both & (home[:, :, None] != home[:, None])
    touching = both & ~separate & (dilated(owned, 3) @ owned.mT > 0)
    offsets, keys = consensus(shares * contest.mass, contest.cells.offsets), corrector.keys(looks)
    evidence = offset_affinity(offsets, offsets) + rules.merge_likeness * corrector.affinity(keys, keys) - rules.merge

    bond = state.bond + rules.memory * touching * evidence.clamp(-STRONGEST, STRONGEST)
    signs = 0.5 * separate + 0.5 * (both & ~touching) - rules.memory * (touching & (evidence > rules.rejoin))
    apart = (state.apart + signs).clamp(0, MOST_APART)
    rank, never_apart = state.seen + attention.mean(-1), apart < rules.apart_frames
    allowed = touching & never_apart & (rank[:, :, None] < rank[:, None])
    best, elder = ((evidence + bond.clamp(min=-STRONGEST)) * allowed).max(-1)
    taker = torch.where((best > 0) & (best.gather(1, elder) <= 0), elder, index)
    kept = (taker == index) & ~(state.visible & ~visible & _reabsorbed(attention, state, never_apart))
    return taker, kept, state._replace(apart=apart, bond=bond)
