"""Slots that share one object become one, on evidence gathered over the frames on which they touch.

The younger slot gives its cells to the elder. Slots that have been seen apart do not merge.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.births import grown_count
from worldmodel.perception.encoders.isee.competition import Assignment, Queries, SlotCompetition
from worldmodel.perception.encoders.isee.offsets import consensus, offset_affinity
from worldmodel.perception.encoders.isee.state import State
from worldmodel.perception.maps import as_image

TAKEN_OVER = 0.5  # The attention with which another slot has a slot's place.
STRONGEST = 6.0  # The most that one frame's evidence counts, and the most that all earlier ones count against a merge.
MOST_APART = 20  # The cap on the count of frames apart.


class Merged(NamedTuple):
    """One frame's slots after merging."""

    assignment: Assignment
    held: Tensor  # (B, K), without the slots that were merged away
    state: State  # The frame before's, with this frame's evidence; the slots that were merged away are not alive


def merge(assignment: Assignment, queries: Queries, state: State, competition: SlotCompetition) -> Merged:
    """Join the slots that share an object.

    Args:
        assignment: The frame's last competition.
        queries: What the slots competed with.
        state: The slots after the frame before, in which one that is born now has no history.
        competition: The frame.
    """
    with torch.no_grad():
        attention = competition.on_all_cells(assignment.shares * competition.mass)
        evidence = _evidence(assignment, queries, competition)
        touching, state = _gather_evidence(evidence, assignment, state, competition)
        never_apart = state.apart < competition.config.apart_frames

        slots = torch.arange(attention.shape[1], device=attention.device)
        receiver = _receivers(evidence, touching & never_apart, attention, state)
        vanished = state.visible & ~assignment.visible
        kept = (receiver == slots) & ~(vanished & _absorbed(attention, state, never_apart))

    shares = F.one_hot(receiver, len(slots)).float().mT @ assignment.shares
    assignment = assignment._replace(shares=shares, visible=assignment.visible & kept)
    return Merged(assignment, queries.held & kept, state._replace(alive=state.alive & kept))


def compacted(merged: Merged, count: int) -> Merged:
    """Move the slots that this frame added beyond `count` into those that merging has freed, and drop the spare ones.

    So the number of slots grows only for objects, and not for parts that are born and merged at once.
    """
    assignment, held, state = merged
    if held.shape[1] == count:
        return merged

    in_use = assignment.visible | (state.alive & (state.seen > 0))
    orders = []
    for used in in_use.tolist():
        order = list(range(count))
        waiting = [slot for slot in range(count, len(used)) if used[slot]]
        for slot in range(count):
            if waiting and not used[slot]:
                order[slot] = waiting.pop(0)
        orders.append(order + waiting)

    new_count = grown_count(count, max(map(len, orders)) - count)
    slots = range(held.shape[1])
    filled = [(order + [slot for slot in slots if slot not in order])[:new_count] for order in orders]
    index = torch.tensor(filled, device=held.device)
    clips = torch.arange(len(index), device=held.device)[:, None]
    return Merged(Assignment(*(part[clips, index] for part in assignment)), held[clips, index], state.reordered(index))


def _evidence(assignment: Assignment, queries: Queries, competition: SlotCompetition) -> Tensor:
    """This frame's margin (B, K, K) for merging each pair, from their instance offsets and their appearance."""
    config = competition.config
    offsets = consensus(assignment.shares * competition.mass, competition.cells.offsets)
    keys = competition.corrector.keys(queries.appearance)
    appearance_affinity = competition.corrector.affinity(keys, keys)
    return offset_affinity(offsets, offsets) + config.merge_likeness * appearance_affinity - config.merge


def _gather_evidence(
    evidence: Tensor, assignment: Assignment, state: State, competition: SlotCompetition
) -> tuple[Tensor, State]:
    """The pairs (B, K, K) that touch, and the state with this frame's evidence for and against each pair added."""
    config = competition.config
    objects = assignment.visible & ~state.is_background
    both_visible = objects[:, :, None] & objects[:, None]
    in_other_regions = both_visible & (assignment.region[:, :, None] != assignment.region[:, None])
    owned, neighbourhoods = competition.neighbourhoods(assignment.shares)
    adjacent = neighbourhoods @ owned.mT > 0
    touching = both_visible & ~in_other_regions & adjacent

    # A frame counts as one apart for slots in different regions, and as half for those that only do not touch.
    parted = 0.5 * in_other_regions + 0.5 * (both_visible & ~touching)
    rejoined = config.memory * (touching & (evidence > config.rejoin))
    return touching, state._replace(
        apart=(state.apart + (parted - rejoined)).clamp(0, MOST_APART),
        merge_evidence=state.merge_evidence + config.memory * touching * evidence.clamp(-STRONGEST, STRONGEST),
    )


def _receivers(evidence: Tensor, candidates: Tensor, attention: Tensor, state: State) -> Tensor:
    """The slot (B, K) that takes each one's cells: itself, or an elder among the `candidates` (B, K, K)."""
    seniority = state.seen + attention.mean(-1)  # Of two slots of one age, the larger is the elder.
    allowed = candidates & (seniority[:, :, None] < seniority[:, None])
    margin, elder = ((evidence + state.merge_evidence.clamp(min=-STRONGEST)) * allowed).max(-1)
    elder_stays = margin.gather(1, elder) <= 0
    itself = torch.arange(margin.shape[1], device=margin.device)
    return torch.where((margin > 0) & elder_stays, elder, itself)


def _absorbed(attention: Tensor, state: State, never_apart: Tensor) -> Tensor:
    """The slots (B, K) whose place an elder has, from which they were never apart. They were part of it, not hidden."""
    places = state.pose[:, None, :, :2]
    attention_there = F.grid_sample(as_image(attention), places, align_corners=False)[:, :, 0].mT
    is_elder = state.seen[:, None] > state.seen[:, :, None]
    return ((attention_there > TAKEN_OVER) & never_apart & is_elder)[..., 1:].any(-1)
