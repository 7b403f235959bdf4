"""The iSEE encoder, one frame at a time: predict, attend, give new objects slots, attend again, merge, update."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.isee.color_model import remember
from worldmodel.perception.encoders.isee.competition import SlotCompetition
from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.lifecycle import LifecycleConfig, births
from worldmodel.perception.encoders.isee.merging import merges
from worldmodel.perception.encoders.isee.predictor import Predictor
from worldmodel.perception.encoders.isee.state import State
from worldmodel.perception.encoders.transition import FORWARD, TransitionConfig
from worldmodel.perception.maps import full_precision, to_patches
from worldmodel.slots import WHOLE_IMAGE, either

LAST_RESORT = -40.0  # The background's logit on figure, once every object has had its chance of a slot.
Hold = Callable[[Tensor, Tensor], Tensor]


class Step(NamedTuple):
    state: State
    attention: Tensor  # (B, K, N), each slot's share of each cell
    presence: Tensor  # (B, K, N), the objects' shares, with a cell that is half figure counting in full
    isolated: Tensor  # (B, K): the slot has a region of the figure to itself
    readout: Tensor  # (B, K, A), the appearance under that attention
    expected_pose: Tensor  # (B, K, 4), the predictor's output
    followed: Tensor  # (B, K): visible on this frame and the one before, as the same object


class SlotModule(nn.Module):
    def __init__(
        self, feature_width: int, width: int, slots: int, lifecycle: LifecycleConfig, transition: TransitionConfig
    ) -> None:
        super().__init__()
        self.width, self.slots, self.lifecycle = width, slots, lifecycle
        self.corrector, self.predictor = Corrector(feature_width, width), Predictor(width, transition)

    def start(self, batch: int) -> State:
        return State.empty(batch, self.slots, self.width, self.corrector.threshold.device)

    def step(
        self,
        states: Sequence[State],
        grid: Grid,
        appearance_grids: Sequence[Tensor],
        direction: int = FORWARD,
        hold: Hold | None = None,
    ) -> Step:
        """From the last of `states` to the last of `appearance_grids`. Only RandSF.Q's training reads earlier ones.

        `hold` is TEN. Given the first attention and each slot's expected motion, it says which slots are held.
        """
        corrector, rules, state, appearance_grid = self.corrector, self.lifecycle, states[-1], appearance_grids[-1]
        patches = [to_patches(cells.detach().mT).mT for cells in appearance_grids if self.predictor.reads_grids]
        contest = SlotCompetition(corrector, rules, grid, appearance_grid)
        expected_looks, expected_pose = self.predictor(states, patches, direction)
        logits = contest.fit(expected_looks, expected_pose, state.color_model, state.held | ~state.visible, state.away)
        shares, _, visible = contest.attend(logits, state.alive, rules.unexplained)
        held = state.held if hold is None else hold(contest.presence(shares), (expected_pose - state.pose)[..., :2])
        # A followed slot searches partly with what it has just read, so an object that turns a new face is not taken
        # for a new one. A slot that was out of sight searches with what it remembers.
        (readout, pose), lost = contest.read(shares * contest.mass), held | ~state.visible
        looks = either(lost, expected_looks, (expected_looks + readout) / 2)
        pose = either(visible & ~held, pose, expected_pose)
        with torch.no_grad():
            logits = contest.fit(looks, pose, state.color_model, lost, state.away)
            shares, _, visible = contest.attend(logits, visible | held, rules.unexplained)
            showing = state._replace(visible=visible)
            seeds, returned = births(corrector, contest.keys, shares[:, 0], contest.cells, showing, rules)
            seeded = seeds.any(-1)
            born = seeded & ~returned
            state = state.reborn(born, remember(torch.zeros_like(state.color_model), seeds, contest.cells))

        seed_looks, seed_pose = contest.read(seeds)
        looks, pose, held = either(seeded, seed_looks, looks), either(seeded, seed_pose, pose), held & ~born
        outcome = contest.attend(
            contest.fit(looks, pose, state.color_model, lost & ~born, state.away), state.alive | seeded, LAST_RESORT
        )
        with torch.no_grad():
            taker, kept, state = merges(contest, outcome, looks, state)
        shares = F.one_hot(taker, self.slots).float().mT @ outcome.shares
        visible, background = outcome.visible & kept, torch.arange(self.slots, device=kept.device) == 0
        attention = contest.spread(shares * contest.mass) + background[:, None] * (1 - grid.mass[:, None])
        neighbours = (outcome.home[:, :, None] == outcome.home[:, None]) & (visible & ~background)[:, None]

        readout, pose = corrector.read(attention, appearance_grid, grid)
        fresh, updated = state.seen == 0, visible & ~held
        appearance = either(updated, corrector.update(state.appearance, readout, attention), state.appearance)
        pose = torch.cat([either(visible, pose, state.pose)[..., :2], either(updated, pose, state.pose)[..., 2:]], -1)
        pose = either(background[None], pose.new_tensor(WHOLE_IMAGE), pose)
        followed = visible & state.visible & ~fresh & ~state.held
        color_model = remember(state.color_model, shares.detach() * contest.mass, contest.cells)
        new = state._replace(
            appearance=either(fresh, readout, appearance),
            pose=pose,
            velocity=(pose - state.pose)[..., :2].detach() * followed[..., None],
            alive=visible | (state.alive & kept & ~born),
            visible=visible,
            held=held & kept,
            seen=state.seen + visible,
            away=(state.away + 1) * ~updated,
            idle=(state.idle + 1) * ~visible,
            color_model=either(updated, color_model, state.color_model),
        )
        isolated = visible & (neighbours.sum(-1) == 1)
        return Step(new, attention, contest.presence(shares), isolated, readout, expected_pose, followed)

    def run(self, state: State, grids: Grid, appearance_grids: Tensor, direction: int = FORWARD) -> list[Step]:
        """Step through clips (B, T, N, ...) in either direction. The steps come back in the clip's order."""
        order = 1 if direction == FORWARD else -1
        steps, seen = list[Step](), []
        for index, appearance_grid in list(enumerate(appearance_grids.unbind(1)))[::order]:
            seen.append(appearance_grid.float())
            with full_precision(appearance_grid):
                steps.append(self.step([state, *(step.state for step in steps)], grids.at(index), seen, direction))
        return steps[::order]


def trajectory(steps: Sequence[Step]) -> Trajectory:
    rows = ((step.state.slots, step.state.visible, step.attention) for step in steps)
    return Trajectory(*(torch.stack(part, 1) for part in zip(*rows, strict=True)))
