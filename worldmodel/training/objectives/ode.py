"""The objective of continuous dynamics: from an unevenly spaced history, the slots at unevenly spaced later times."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel import ranks
from worldmodel.dynamics.ode import HISTORY, ODE
from worldmodel.slots import POSE, Slots, centres
from worldmodel.training.loop import Objective
from worldmodel.training.objectives.dynamics import LONGEST_STEP, mirrored

FUTURE = 5  # Frames.
SOLVER_STEPS = 2  # Per interval, so the solver's step varies too, and the field cannot come to rely on one.
DRIVEN = 0.2  # The share of the sequences in which a random half of the slots have actions.
WIDEST = 1.6  # Per sequence, the history's gaps grow by up to this: from consecutive frames to two or three.
JITTER = 0.025


def _jittered(slots: Tensor, spread: Tensor) -> Tensor:
    """Objects slightly turned, zoomed and shifted, and noise on appearance, so that no clip is learnt by heart."""
    batch, _, count, width = slots.shape
    noise = JITTER * ranks.normal(batch, 1, 1, 4, device=slots.device)
    noise = noise * (torch.arange(count, device=slots.device) > 0)[:, None]
    turn = torch.complex(noise[..., 0], noise[..., 1]).exp()
    places = torch.view_as_real(torch.view_as_complex(centres(slots).contiguous()) * turn) + 0.5 * noise[..., 2:]
    looks = slots[..., :-POSE] + spread[:-POSE] * ranks.normal(batch, 1, count, width - POSE, device=slots.device)
    return torch.cat([looks, places, slots[..., -2:] + noise[..., :1]], -1)


def _frames(values: Tensor, numbers: Tensor) -> Tensor:
    """Frames (B, N) of clips (B, T, K, ...)."""
    rows = torch.arange(len(values), device=values.device)[:, None]
    return values[rows, numbers.clamp(0, values.shape[1] - 1)]


class ODEObjective(Objective):
    def __init__(self, dynamics: ODE) -> None:
        super().__init__()
        self.dynamics = dynamics

    def forward(self, active: Tensor, slots: Tensor) -> dict[str, Tensor]:
        (batch, length, count), device, units = active.shape, active.device, self.dynamics.tokenizer.step_size
        slots, (now, spacing, driven) = (
            _jittered(mirrored(slots), self.dynamics.tokenizer.spread),
            ranks.uniform(batch, 3, device=device).split(1, 1),
        )
        now, spacing = (1 + now * max(length - 5, 1)).long(), WIDEST * spacing
        before = (1 + spacing + 0.8 * ranks.uniform(batch, HISTORY, device=device) - 0.3).clamp(min=1).long()
        after = (1.3 + 2 * ranks.uniform(batch, FUTURE, device=device)).long()
        past = now - (before.sum(1, True) - before.cumsum(1))
        times = now + F.pad(after.cumsum(1), (1, 0))

        path, shown = _frames(slots, times), _frames(active, times) & (times < length)[..., None]
        rates = path[..., -POSE:].diff(dim=1) / after[..., None, None]
        followed = (shown[:, 1:] & shown[:, :-1] & (rates[..., :2].norm(dim=-1) < LONGEST_STEP)).cummin(1).values
        followed[..., 0] = False
        given = followed & ((driven < DRIVEN) & (ranks.uniform(batch, count, device=device) < 0.5))[:, None]
        history = Slots.from_vectors(_frames(slots, past), _frames(active, past) & (past >= 0)[..., None])
        state = self.dynamics.read(history, before.float())
        steps = []
        for rate, duration in zip(rates.masked_fill(~given[..., None], math.nan).unbind(1), after.T, strict=True):
            reached, state = self.dynamics.integrate(state, rate, duration.float(), SOLVER_STEPS)
            steps.append(reached.vectors)
        imagined = torch.stack(steps, 1)
        missed = ((imagined - path[:, 1:]) / units)[followed]
        return {
            "appearance": ranks.mean(0.3 * missed[:, :-POSE].abs()),
            "centre": ranks.mean((centres(missed).square().sum(-1) + 1e-3).sqrt()),
            "extent": ranks.mean(0.1 * missed[:, -2:].abs()),
        }
