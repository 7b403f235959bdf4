"""The iSEE encoder, one frame at a time: predict, attend, give new objects slots, attend again, merge, update."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.corrector import Corrector
from worldmodel.perception.grid import MAX_REGIONS, Grid, full_precision
from worldmodel.perception.lifecycle import LifecycleConfig, births, merges, reabsorbed
from worldmodel.perception.palette import likelihood, remember
from worldmodel.perception.predictor import FORWARD, Predictor
from worldmodel.perception.state import WHOLE_IMAGE, State

NEVER = -1e4  # The logit of a slot that takes no part.
LAST_RESORT = -40.0  # The background's logit on figure, once every object has had its chance of a slot.
Hold = Callable[[Tensor, Tensor], Tensor]


class Step(NamedTuple):
    state: State
    attention: Tensor  # (B, K, N), each slot's share of each cell
    presence: Tensor  # (B, K, N), the objects' shares, with a cell that is half figure counting in full
    alone: Tensor  # (B, K): the slot has a region of the figure to itself
    reading: Tensor  # (B, K, A), the appearance under that attention
    expected_pose: Tensor  # (B, K, 4), the predictor's output
    followed: Tensor  # (B, K): visible on this frame and the one before, as the same object


def _compete(logits: Tensor, taking_part: Tensor, no_slot: float) -> Tensor:
    """The softmax over slots, in which slot 0 stands for "none of them"."""
    return F.pad(logits.masked_fill(~taking_part[..., None], NEVER)[:, 1:], (0, 0, 1, 0), value=no_slot).softmax(1)


def _either(chosen: Tensor, these: Tensor, others: Tensor) -> Tensor:
    """Per slot (B, K)."""
    return torch.where(chosen[(..., *[None] * (others.ndim - 2))], these, others)


class Encoder(nn.Module):
    def __init__(self, feature_width: int, width: int, slots: int, lifecycle: LifecycleConfig) -> None:
        super().__init__()
        self.width, self.slots, self.lifecycle = width, slots, lifecycle
        self.corrector, self.predictor = Corrector(feature_width, width), Predictor(width)

    def start(self, batch: int) -> State:
        return State.empty(batch, self.slots, self.width, self.corrector.threshold.device)

    def step(
        self, state: State, grid: Grid, appearance_grid: Tensor, direction: int = FORWARD, hold: Hold | None = None
    ) -> Step:
        """`hold` is TEN. Given the first attention and each slot's expected motion, it says which slots are held."""
        corrector, rules, mass = self.corrector, self.lifecycle, grid.mass[:, None]
        keys, regions = corrector.keys(appearance_grid), F.one_hot(grid.regions, MAX_REGIONS).float()
        index = torch.arange(self.slots, device=mass.device)
        background = index == 0
        solid = (2 * mass).clamp(max=1) * ~background[:, None]
        expected_looks, expected_pose = self.predictor(state, direction)

        def fit(looks: Tensor, pose: Tensor, lost: Tensor) -> Tensor:
            """Logits (B, K, N). A slot that has lost its object looks everywhere, but only for a likeness."""
            affinity, spotlight = corrector.affinity(corrector.keys(looks), keys), corrector.spotlight(pose, grid)
            searching = spotlight.clamp(min=-rules.furthest) - (rules.recall - affinity).relu()
            return affinity + _either(lost, searching, spotlight)

        def attend(logits: Tensor, taking_part: Tensor, no_slot: float) -> tuple[Tensor, Tensor, Tensor]:
            """Shares (B, K, N) with each slot kept to its best region; that region; and whether the slot shows."""
            with torch.no_grad():
                support, home = (_compete(logits, taking_part, no_slot) * mass @ regions).max(-1)
                shows = (support > rules.least_visible) | background
            outside = grid.regions[:, None] != home[..., None]
            return _compete(logits - rules.other_region * outside, shows, no_slot), home, shows

        logits = fit(expected_looks, expected_pose, state.held | ~state.visible)
        shares, _, visible = attend(logits, state.alive, rules.unexplained)
        held = state.held if hold is None else hold(shares * solid, (expected_pose - state.pose)[..., :2])
        # A followed slot searches partly with what it has just read, so an object that turns a new face is not taken
        # for a new one. A slot that was out of sight searches with what it remembers.
        reading, pose = corrector.read(shares * mass, appearance_grid, grid)
        lost = held | ~state.visible
        looks = _either(lost, expected_looks, (expected_looks + reading) / 2)
        pose = _either(visible & ~held, pose, expected_pose)
        with torch.no_grad():
            shares, _, visible = attend(fit(looks, pose, lost), visible | held, rules.unexplained)
            memories = corrector.keys(state.appearance)
            seeds, returned = births(
                corrector.affinity, keys, memories, shares[:, 0], grid, state._replace(visible=visible), rules
            )
            seeded = seeds.any(-1)
            born = seeded & ~returned
            palette = _either(born, remember(torch.zeros_like(state.palette), seeds, grid), state.palette)
        held = held & ~born
        seed_looks, seed_pose = corrector.read(seeds, appearance_grid, grid)
        looks, pose = _either(seeded, seed_looks, looks), _either(seeded, seed_pose, pose)
        logits = fit(looks, pose, lost & ~born) + likelihood(palette, grid)
        shares, home, visible = attend(logits, state.alive | seeded, LAST_RESORT)

        with torch.no_grad():
            separate = (home[:, :, None] != home[:, None]) & visible[:, :, None] & visible[:, None]
            apart = state.apart * (~born[:, :, None] & ~born[:, None]) + separate
            history = state._replace(visible=visible, seen=state.seen * ~born, apart=apart)
            taker = merges(corrector.keys(looks), shares * mass, separate, history, rules)
            kept = (taker == index) & ~(state.visible & reabsorbed(shares * mass, history, rules))
        shares = F.one_hot(taker, self.slots).float().mT @ shares
        attention = shares * mass + background[:, None] * (1 - mass)
        visible = visible & kept
        alone = visible & (((home[:, :, None] == home[:, None]) & (visible & ~background)[:, None]).sum(-1) == 1)

        reading, pose = corrector.read(attention, appearance_grid, grid)
        fresh, updated = born | (history.seen == 0), visible & ~held
        appearance = _either(updated, corrector.update(state.appearance, reading, attention), state.appearance)
        pose = torch.cat([_either(visible, pose, state.pose)[..., :2], _either(updated, pose, state.pose)[..., 2:]], -1)
        pose = _either(background[None], pose.new_tensor(WHOLE_IMAGE), pose)
        followed = visible & state.visible & ~fresh & ~state.held
        new = State(
            appearance=_either(fresh, reading, appearance),
            pose=pose,
            velocity=(pose - state.pose)[..., :2].detach() * followed[..., None],
            alive=visible | (state.alive & kept & ~born),
            visible=visible,
            held=held & kept,
            seen=history.seen + visible,
            idle=(state.idle + 1) * ~visible,
            apart=apart,
            palette=_either(updated, remember(palette, attention.detach(), grid), palette),
        )
        return Step(new, attention, shares * solid, alone, reading, expected_pose, followed)

    def run(self, state: State, grids: Grid, appearance_grids: Tensor, direction: int = FORWARD) -> list[Step]:
        """Step through clips (B, T, N, ...) in either direction. The steps come back in the clip's order."""
        order = 1 if direction == FORWARD else -1
        steps = []
        for index, appearance_grid in list(enumerate(appearance_grids.unbind(1)))[::order]:
            with full_precision(appearance_grid):
                steps.append(self.step(state, grids.at(index), appearance_grid.float(), direction))
            state = steps[-1].state
        return steps[::order]
