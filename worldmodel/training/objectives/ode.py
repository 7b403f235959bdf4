"""The objective of continuous dynamics: from an unevenly spaced history, the slots at unevenly spaced later times."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel import ranks
from worldmodel.dynamics.ode import HISTORY, ODE
from worldmodel.slots import POSE, Slots, centres, object_slots
from worldmodel.training.loop import Objective
from worldmodel.training.objectives.dynamics import LONGEST_STEP, mirrored

FUTURE = 5  # Frames.
SOLVER_STEPS = 2  # Per interval, so the solver's step varies too, and the field cannot come to rely on one.
DRIVEN = 0.2  # The share of the sequences in which a random half of the slots have actions.
WIDEST = 1.6  # Per sequence, the history's gaps grow by up to this: from consecutive frames to two or three.
JITTER = 0.025  # The standard deviation of a sequence's turn, in radians, and of its log zoom.
APPEARANCE_WEIGHT = 0.3  # Against 1 for the centre.
EXTENT_WEIGHT = 0.1


class Timeline(NamedTuple):
    """The frames that are read and predicted in each window, by their indices. Some may lie outside the window."""

    past: Tensor  # (B, HISTORY), ending on the present
    past_gaps: Tensor  # (B, HISTORY), the number of frames that led up to each
    future: Tensor  # (B, 1 + FUTURE), starting on the present
    future_gaps: Tensor  # (B, FUTURE)


def _timeline(present: Tensor, spacing: Tensor, length: int) -> Timeline:
    """Draw uneven gaps. `present` and `spacing` (B, 1) run from 0 to 1."""
    batch = len(present)
    now = (1 + present * max(length - FUTURE, 1)).long()
    past_noise = ranks.uniform(batch, HISTORY, device=now.device)
    past_gaps = (1 + WIDEST * spacing + 0.8 * past_noise - 0.3).clamp(min=1).long()
    future_gaps = (1.3 + 2 * ranks.uniform(batch, FUTURE, device=now.device)).long()  # 1, 2 or, seldom, 3.
    frames_ago = past_gaps.sum(1, keepdim=True) - past_gaps.cumsum(1)
    frames_ahead = F.pad(future_gaps.cumsum(1), (1, 0))
    return Timeline(now - frames_ago, past_gaps, now + frames_ahead, future_gaps)


def _jittered(slots: Tensor, spread: Tensor) -> Tensor:
    """Objects slightly turned, zoomed and shifted, and noise on appearance, so that no clip is learnt by heart."""
    batch, _, count, width = slots.shape
    noise = JITTER * ranks.normal(batch, 1, 1, 4, device=slots.device)
    noise = noise * object_slots(count, slots.device)[:, None]
    log_zoom, angle, shift = noise[..., 0], noise[..., 1], 0.5 * noise[..., 2:]

    turned = torch.view_as_complex(centres(slots).contiguous()) * torch.complex(log_zoom, angle).exp()
    appearance_noise = spread[:-POSE] * ranks.normal(batch, 1, count, width - POSE, device=slots.device)
    appearance = slots[..., :-POSE] + appearance_noise
    log_extents = slots[..., -2:] + log_zoom[..., None]
    return torch.cat([appearance, torch.view_as_real(turned) + shift, log_extents], -1)


def _at_frames(active: Tensor, slots: Tensor, frames: Tensor) -> Slots:
    """The slots (B, N, K) of windows (B, T, K) on frames (B, N). None is visible outside its window."""
    batch, length, _ = active.shape
    rows = torch.arange(batch, device=active.device)[:, None]
    nearest = frames.clamp(0, length - 1)
    return Slots.from_vectors(slots[rows, nearest], active[rows, nearest] & (nearest == frames)[..., None])


class ODEObjective(Objective):
    """The error of the integrated slots, in usual steps."""

    def __init__(self, dynamics: ODE) -> None:
        super().__init__()
        self.dynamics = dynamics

    def _imagine(self, history: Slots, rates: Tensor, timeline: Timeline) -> Tensor:
        """Return the slots (B, FUTURE, K, D) that follow a history, under rates of change (B, FUTURE, K, 4) or NaN."""
        state = self.dynamics.read(history, timeline.past_gaps.float())
        steps = []
        for rate, duration in zip(rates.unbind(1), timeline.future_gaps.unbind(1), strict=True):
            reached, state = self.dynamics.integrate(state, rate, duration.float(), SOLVER_STEPS)
            steps.append(reached.vectors)
        return torch.stack(steps, 1)

    def forward(self, active: Tensor, slots: Tensor) -> dict[str, Tensor]:
        """Return the losses of windows of slots (B, T, K, D), of which those that show are `active` (B, T, K)."""
        batch, length, count = active.shape
        slots = _jittered(mirrored(slots), self.dynamics.tokenizer.spread)
        present, spacing, pattern = ranks.uniform(batch, 3, device=active.device).split(1, 1)
        timeline = _timeline(present, spacing, length)
        history = _at_frames(active, slots, timeline.past)
        truth = _at_frames(active, slots, timeline.future)

        # An object counts for as long as its slot follows it.
        rates = truth.pose.diff(dim=1) / timeline.future_gaps[..., None, None]
        continues = truth.visible[:, 1:] & truth.visible[:, :-1] & (centres(rates).norm(dim=-1) < LONGEST_STEP)
        followed = continues.cummin(1).values & object_slots(count, active.device)

        driven = (pattern < DRIVEN) & (ranks.uniform(batch, count, device=active.device) < 0.5)
        given_rates = rates.masked_fill(~(followed & driven[:, None])[..., None], math.nan)
        imagined = self._imagine(history, given_rates, timeline)

        misses = ((imagined - truth.vectors[:, 1:]) / self.dynamics.tokenizer.step_size)[followed]
        return {
            "appearance": ranks.mean(APPEARANCE_WEIGHT * misses[:, :-POSE].abs()),
            "centre": ranks.mean((centres(misses).square().sum(-1) + 1e-3).sqrt()),
            "extent": ranks.mean(EXTENT_WEIGHT * misses[:, -2:].abs()),
        }
