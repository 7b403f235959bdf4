"""The iSEE encoder, one frame at a time: predict, attend, give new objects slots, attend again, merge, update."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.corrector import Corrector
from worldmodel.perception.grid import MAX_REGIONS, Grid, full_precision
from worldmodel.perception.lifecycle import LifecycleConfig, births, merges
from worldmodel.perception.predictor import FORWARD, Predictor
from worldmodel.perception.state import WHOLE_IMAGE, State

NEVER = -1e4  # The logit of a slot that takes no part.
LAST_RESORT = -30.0  # The background's logit on figure, once every object has had its chance of a slot.


class Step(NamedTuple):
    state: State
    attention: Tensor  # (B, K, N), each slot's share of each patch
    reading: Tensor  # (B, K, A), the appearance under that attention
    expected_pose: Tensor  # (B, K, 4), the predictor's output
    followed: Tensor  # (B, K): visible on this frame and the one before, as the same object


def _compete(logits: Tensor, taking_part: Tensor, no_slot: float) -> Tensor:
    """The softmax over slots, in which slot 0 stands for "none of them"."""
    return F.pad(logits.masked_fill(~taking_part[..., None], NEVER)[:, 1:], (0, 0, 1, 0), value=no_slot).softmax(1)


class Encoder(nn.Module):
    def __init__(self, feature_width: int, width: int, slots: int, lifecycle: LifecycleConfig) -> None:
        super().__init__()
        self.width, self.slots, self.lifecycle = width, slots, lifecycle
        self.corrector, self.predictor = Corrector(feature_width, width), Predictor(width)

    def start(self, batch: int) -> State:
        return State.empty(batch, self.slots, self.width, self.corrector.threshold.device)

    def step(self, state: State, grid: Grid, appearance_grid: Tensor, direction: int = FORWARD) -> Step:
        corrector, rules, mass = self.corrector, self.lifecycle, grid.mass[:, None]
        keys, regions = corrector.keys(appearance_grid), F.one_hot(grid.regions, MAX_REGIONS).float()
        background = torch.arange(self.slots, device=mass.device) == 0
        appearance, expected_pose = self.predictor(state, direction)

        def attend(looks: Tensor, pose: Tensor, taking_part: Tensor, no_slot: float) -> tuple[Tensor, Tensor, Tensor]:
            """Shares (B, K, N) with each slot kept to its best region; that region; and whether the slot shows."""
            logits = corrector.affinity(corrector.keys(looks), keys) + corrector.spotlight(pose, grid)
            with torch.no_grad():
                support, home = (_compete(logits, taking_part, no_slot) * mass @ regions).max(-1)
                shows = (support > rules.least_visible) | background
            outside = grid.regions[:, None] != home[..., None]
            return _compete(logits - rules.other_region * outside, shows, no_slot), home, shows

        # A followed slot searches with what it has just read, so an object that turns a new face is not taken for a
        # new one. A slot that was out of sight searches with what it remembers.
        shares, _, visible = attend(appearance, expected_pose, state.alive, rules.unexplained)
        reading, pose = corrector.read(shares * mass, appearance_grid, grid)
        looks = torch.where(state.visible[..., None], reading, appearance)
        with torch.no_grad():
            unexplained = attend(looks, pose, visible, rules.unexplained)[0][:, 0]
            seeds = births(corrector.affinity(keys, keys), unexplained, grid, state._replace(visible=visible), rules)
        born = seeds.any(-1)
        seed_looks, seed_pose = corrector.read(seeds, appearance_grid, grid)
        looks, pose = torch.where(born[..., None], seed_looks, looks), torch.where(born[..., None], seed_pose, pose)
        shares, home, visible = attend(looks, pose, visible | born, LAST_RESORT)
        attention = shares * mass + background[:, None] * (1 - mass)

        with torch.no_grad():
            separate = (home[:, :, None] != home[:, None]) & visible[:, :, None] & visible[:, None]
            apart = state.apart * (~born[:, :, None] & ~born[:, None]) + separate
            history = state._replace(visible=visible, seen=state.seen * ~born, apart=apart)
            taker = merges(corrector.keys(looks), attention, separate, history, rules)
            kept = taker == torch.arange(self.slots, device=mass.device)
        attention = F.one_hot(taker, self.slots).float().mT @ attention
        visible = visible & kept

        reading, pose = corrector.read(attention, appearance_grid, grid)
        fresh = born | (history.seen == 0)
        appearance = torch.where(fresh[..., None], reading, corrector.update(appearance, reading, attention))
        pose = torch.where(visible[..., None], pose, state.pose)
        pose = torch.where(background[:, None], pose.new_tensor(WHOLE_IMAGE), pose)
        followed = visible & state.visible & ~fresh
        new = State(
            appearance=appearance,
            pose=pose,
            velocity=(pose - state.pose)[..., :2].detach() * followed[..., None],
            alive=visible | (state.alive & kept & ~born),
            visible=visible,
            seen=history.seen + visible,
            idle=(state.idle + 1) * ~visible,
            apart=apart,
        )
        return Step(new, attention, reading, expected_pose, followed)

    def run(self, state: State, grids: Grid, appearance_grids: Tensor, direction: int = FORWARD) -> list[Step]:
        """Step through clips (B, T, N, ...) in either direction. The steps come back in the clip's order."""
        order = 1 if direction == FORWARD else -1
        steps = []
        for index, appearance_grid in list(enumerate(appearance_grids.unbind(1)))[::order]:
            with full_precision(appearance_grid):
                steps.append(self.step(state, grids.at(index), appearance_grid.float(), direction))
            state = steps[-1].state
        return steps[::order]
