"""The iSEE encoder's recurrence (Eq. 1), one frame at a time.

predict   each slot's appearance and pose on this frame
correct   attend with the prediction, let TEN say who is held, and refine the queries with what was read
spawn     give a slot to each part of the foreground that no slot explains
merge     attend again, and join the slots that share one object
update    read both streams under the final attention
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.isee.births import births
from worldmodel.perception.encoders.isee.color_model import updated_color_model
from worldmodel.perception.encoders.isee.competition import Assignment, Queries, SlotCompetition
from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.lifecycle import LifecycleConfig
from worldmodel.perception.encoders.isee.merging import Merged, compacted, merge
from worldmodel.perception.encoders.isee.predictor import Predictor
from worldmodel.perception.encoders.isee.state import State
from worldmodel.perception.encoders.transition import FORWARD, TransitionConfig
from worldmodel.perception.maps import full_precision, to_patches
from worldmodel.slots import WHOLE_IMAGE, either, pad_slots

LAST_RESORT = -40.0  # The background's logit on the foreground, once every object has had its chance of a slot.

# TEN: from the first attention (B, K, N) and each slot's expected motion (B, K, 2), the slots (B, K) that are held.
Hold = Callable[[Tensor, Tensor], Tensor]


class Step(NamedTuple):
    """The encoder's result on one frame."""

    state: State
    attention: Tensor  # (B, K, N), each slot's share of each cell
    presence: Tensor  # (B, K, N), the objects' shares, with a cell that is half foreground counting in full
    isolated: Tensor  # (B, K): the slot has a region of the foreground to itself
    readout: Tensor  # (B, K, A), the appearance under that attention
    expected_pose: Tensor  # (B, K, 4), the predictor's output
    followed: Tensor  # (B, K): visible on this frame and the one before, as the same object


class SlotModule(nn.Module):
    """The predictor and the corrector, with the birth and merging of slots.

    Args:
        feature_width: Values per patch.
        width: Values in a slot's appearance.
        slots: The number of slots that a clip starts with, the background included.
        lifecycle: The rules by which slots compete, are born and merge.
        transition: The kind of appearance predictor.
    """

    def __init__(
        self, feature_width: int, width: int, slots: int, lifecycle: LifecycleConfig, transition: TransitionConfig
    ) -> None:
        super().__init__()
        self.width = width
        self.slots = slots
        self.lifecycle = lifecycle
        self.corrector = Corrector(feature_width, width)
        self.predictor = Predictor(width, transition)

    def start(self, batch: int) -> State:
        """The state of this many clips before their first frame."""
        return State.empty(batch, self.slots, self.width, self.corrector.threshold.device)

    def step(
        self,
        states: Sequence[State],
        grid: Grid,
        appearance_grids: Sequence[Tensor],
        direction: int = FORWARD,
        hold: Hold | None = None,
        may_grow: bool = False,
    ) -> Step:
        """Carry the slots to a new frame.

        Args:
            states: The states so far. Only RandSF.Q's training reads any but the last.
            grid: The new frame (B, N, ...).
            appearance_grids: `corrector.embed` (B, N, A) of the frames so far, the new one last.
            direction: `FORWARD`, or `BACKWARD` for ICC's backward stream.
            hold: TEN. Without it, the slots that were held stay so.
            may_grow: Whether slots are added for objects that find none free. If not, the least missed is reused.
        """
        with full_precision(grid.cells):
            state = states[-1]
            competition = SlotCompetition(self.corrector, self.lifecycle, grid, appearance_grids[-1].float())

            predicted = self._predict(states, appearance_grids, direction)
            queries = self._correct(predicted, state, competition, hold)
            queries, state = self._spawn(queries, state, competition, may_grow)
            assignment = competition.attend(queries, state, state.in_scene, LAST_RESORT)
            merged = compacted(merge(assignment, queries, state, competition), count=states[-1].alive.shape[1])
            return self._update(merged, predicted, competition)

    def run(self, state: State, grids: Grid, appearance_grids: Tensor, direction: int = FORWARD) -> list[Step]:
        """Step through clips in either direction, without TEN and with a fixed number of slots.

        Args:
            state: The state before the first frame that is visited.
            grids: The clips (B, T, N, ...).
            appearance_grids: Their `corrector.embed` (B, T, N, A).
            direction: `FORWARD` or `BACKWARD`.

        Returns:
            One step per frame, in the clips' order.
        """
        order = 1 if direction == FORWARD else -1
        frames = list(enumerate(appearance_grids.float().unbind(1)))
        states = [state]
        visited: list[Tensor] = []
        steps: list[Step] = []
        for index, appearance_grid in frames[::order]:
            visited.append(appearance_grid)
            steps.append(self.step(states, grids.at(index), visited, direction))
            states.append(steps[-1].state)
        return steps[::order]

    def _predict(self, states: Sequence[State], appearance_grids: Sequence[Tensor], direction: int) -> Queries:
        """The first queries on the new frame."""
        patch_grids = []
        if self.predictor.reads_grids:
            patch_grids = [to_patches(cells.detach().float().mT).mT for cells in appearance_grids]
        appearance, pose = self.predictor(states, patch_grids, direction)
        state = states[-1]
        return Queries(appearance, pose, visible=state.visible, held=state.held, lost=state.held | ~state.visible)

    def _correct(self, predicted: Queries, state: State, competition: SlotCompetition, hold: Hold | None) -> Queries:
        """The queries after one iteration of slot attention."""
        first = competition.attend(predicted, state, state.in_scene, self.lifecycle.unexplained)
        held = state.held
        if hold is not None:
            expected_motion = (predicted.pose - state.pose)[..., :2]
            held = hold(competition.presence(first.shares), expected_motion) & ~state.retired

        # A followed slot searches partly with what it has just read, so an object that turns a new face is not taken
        # for a new one. A slot that was out of sight searches with what it remembers.
        readout, read_pose = competition.read(first.shares * competition.mass)
        lost = held | ~state.visible
        appearance = either(lost, predicted.appearance, (predicted.appearance + readout) / 2)
        pose = either(first.visible & ~held, read_pose, predicted.pose)
        return Queries(appearance, pose, first.visible, held, lost)

    def _spawn(
        self, queries: Queries, state: State, competition: SlotCompetition, may_grow: bool
    ) -> tuple[Queries, State]:
        """Seed a slot on each unexplained object: the slot that knew it before, or else a new one."""
        with torch.no_grad():
            second = competition.attend(queries, state, queries.visible | queries.held, self.lifecycle.unexplained)
            seeds, returned = births(second, state, competition, may_grow)
            count = seeds.shape[1]
            seeded = seeds.any(-1)
            born = seeded & ~returned
            first_colours = updated_color_model(seeds.new_zeros(len(seeds), count, 4, 4), seeds, competition.cells)

        state = state.grown(count).reborn(born, first_colours)
        state = state._replace(retired=state.retired & ~seeded)
        queries = queries.grown(count)
        seed_appearance, seed_pose = competition.read(seeds)
        queries = Queries(
            appearance=either(seeded, seed_appearance, queries.appearance),
            pose=either(seeded, seed_pose, queries.pose),
            visible=queries.visible | seeded,
            held=queries.held & ~born,
            lost=queries.lost & ~born,
        )
        return queries, state

    def _update(self, merged: Merged, predicted: Queries, competition: SlotCompetition) -> Step:
        """Write what each visible slot reads into its state. A held slot keeps its appearance, extent and colours."""
        assignment, held, state = merged
        visible = assignment.visible
        updated = visible & ~held
        newborn = state.seen == 0
        followed = visible & state.visible & ~newborn & ~state.held

        attention = competition.full_attention(assignment.shares)
        readout, read_pose = self.corrector.read(attention, competition.appearance_grid, competition.grid)
        appearance = either(updated, self.corrector.update(state.appearance, readout, attention), state.appearance)
        centre = either(visible, read_pose, state.pose)[..., :2]
        log_extent = either(updated, read_pose, state.pose)[..., 2:]
        pose = either(state.is_background, centre.new_tensor(WHOLE_IMAGE), torch.cat([centre, log_extent], -1))
        owned = assignment.shares.detach() * competition.mass
        color_model = updated_color_model(state.color_model, owned, competition.cells)

        new_state = state._replace(
            appearance=either(newborn, readout, appearance),
            pose=pose,
            velocity=(pose - state.pose)[..., :2].detach() * followed[..., None],
            alive=visible | (state.alive & ~newborn),
            visible=visible,
            held=held,
            seen=state.seen + visible,
            away=(state.away + 1) * ~updated,
            idle=(state.idle + 1) * ~visible,
            color_model=either(updated, color_model, state.color_model),
        )
        return Step(
            state=new_state,
            attention=attention,
            presence=competition.presence(assignment.shares),
            isolated=_isolated(assignment, state),
            readout=readout,
            expected_pose=pad_slots(predicted.pose, visible.shape[1], dim=1),
            followed=followed,
        )


def _isolated(assignment: Assignment, state: State) -> Tensor:
    """The visible slots (B, K) whose region holds exactly one object."""
    objects = assignment.visible & ~state.is_background
    same_region = assignment.region[:, :, None] == assignment.region[:, None]
    return assignment.visible & ((same_region & objects[:, None]).sum(-1) == 1)


def trajectory(steps: Sequence[Step]) -> Trajectory:
    """The steps' slots, visibility and attention, stacked along a time axis."""
    slots = torch.stack([step.state.slots for step in steps], 1)
    visible = torch.stack([step.state.visible for step in steps], 1)
    attention = torch.stack([step.attention for step in steps], 1)
    return Trajectory(slots, visible, attention)
