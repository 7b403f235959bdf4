"""The objective of continuous dynamics: from an unevenly spaced history, the slots at unevenly spaced later times."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel import ranks
from worldmodel.dynamics.ode import HISTORY, ODE
from worldmodel.perception.state import POSE, centres
from worldmodel.training.dynamics import LONGEST_STEP, mirrored
from worldmodel.training.loop import Objective

FUTURE = 5  # Frames.
SOLVER_STEPS = 2  # Per interval, so the solver's step varies too, and the field cannot come to rely on one.
DRIVEN = 0.2  # The share of the sequences in which a random half of the slots have actions.
SPACINGS = (0.0, 1.6)  # Per sequence, from consecutive frames to gaps of two or three.


def _frames(values: Tensor, numbers: Tensor) -> Tensor:
    """Frames (B, N) of clips (B, T, K, ...)."""
    rows = torch.arange(len(values), device=values.device)[:, None]
    return values[rows, numbers.clamp(0, values.shape[1] - 1)]


class ODEObjective(Objective):
    def __init__(self, dynamics: ODE) -> None:
        super().__init__()
        self.dynamics = dynamics

    def forward(self, active: Tensor, slots: Tensor) -> dict[str, Tensor]:
        (batch, length, count), device, units = active.shape, active.device, self.dynamics.step_size
        slots, (now, spacing, driven) = mirrored(slots), ranks.uniform(batch, 3, device=device).split(1, 1)
        now, spacing = (1 + now * max(length - 5, 1)).long(), SPACINGS[0] + (SPACINGS[1] - SPACINGS[0]) * spacing
        before = (1 + spacing + 0.8 * ranks.uniform(batch, HISTORY, device=device) - 0.3).clamp(min=1).long()
        after = (1.3 + 2 * ranks.uniform(batch, FUTURE, device=device)).long()
        past = now - (before.sum(1, True) - before.cumsum(1))
        times = now + F.pad(after.cumsum(1), (1, 0))

        path, shown = _frames(slots, times), _frames(active, times) & (times < length)[..., None]
        rates = path[..., -POSE:].diff(dim=1) / after[..., None, None]
        followed = (shown[:, 1:] & shown[:, :-1] & (rates[..., :2].norm(dim=-1) < LONGEST_STEP)).cummin(1).values
        followed[..., 0] = False
        given = followed & ((driven < DRIVEN) & (ranks.uniform(batch, count, device=device) < 0.5))[:, None]
        history = _frames(slots, past), _frames(active, past) & (past >= 0)[..., None]
        origin = self.dynamics.read(*history, before.float())
        imagined = self.dynamics(origin, rates.masked_fill(~given[..., None], math.nan), after.float(), SOLVER_STEPS)
        missed = ((imagined - path[:, 1:]) / units)[followed]
        return {
            "appearance": ranks.mean(0.3 * missed[:, :-POSE].abs()),
            "centre": ranks.mean((centres(missed).square().sum(-1) + 1e-3).sqrt()),
            "extent": ranks.mean(0.1 * missed[:, -2:].abs()),
        }
