"""Dynamics in continuous time. The trunk reads the history into a context h and a velocity v for each slot's pose p.

    dp_k/dt = v_k        d(v_k, h_k)/dt = f(p_k, v_k, h_k) + sum_j near_kj g(p_j - p_k, v_j - v_k, h_k, h_j)

Time is counted in frames of the training data. An action is a position change per unit of time, and replaces v.
Appearance changes by a linear read-out of the change of h.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.ocvp import SlotDynamics
from worldmodel.perception.encoders.layers import zeroed
from worldmodel.slots import POSE

CONTEXT, PAIR, OWN = 24, 32, 96  # Widths: of h, and of the hidden layers of g and f.
HISTORY = 6  # Frames that are read.
LONGEST_STEP = 1.0  # Of the solver, when it is not told how many steps to take.
SPAN = 0.15  # In image half-widths: the distance over which one slot's hold on another fades.


class Origin(NamedTuple):
    slots: Tensor  # (B, K, D), the last that were seen
    active: Tensor  # (B, K)
    state: Tensor  # (B, K, 8 + CONTEXT): p, v in units of a usual step, and h


class Field(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        size = 2 * POSE + CONTEXT
        self.ends, self.between = nn.Linear(size, 2 * PAIR), nn.Linear(7, PAIR, bias=False)
        self.pair = nn.Sequential(nn.SiLU(), nn.Linear(PAIR, PAIR), nn.SiLU())
        self.own = nn.Sequential(nn.Linear(size + PAIR, OWN), nn.SiLU(), nn.Linear(OWN, OWN), nn.SiLU())
        self.head, self.push = zeroed(OWN, POSE + CONTEXT), zeroed(PAIR, 1)

    def forward(self, pose: Tensor, cues: Tensor, pairs: tuple[Tensor, Tensor]) -> Tensor:
        """d(v, h)/dt (M, ...) of slots (M, ...), whose `cues` are p in standard units, v and h."""
        to, source = pairs
        moving = torch.cat([pose[:, :2], cues[:, POSE : POSE + 2], 2 * pose[:, 2:].mean(-1, True).exp()], -1)
        mine, theirs = moving.index_select(0, to), moving.index_select(0, source)
        offset, closing = (theirs - mine)[:, :4].chunk(2, -1)
        distance = (offset.square().sum(-1, True) + 1e-5).sqrt()
        axis, gap = offset / distance, ((distance - mine[:, 4:] - theirs[:, 4:]) / SPAN).clamp(min=-2)
        approach, near = (axis * closing).sum(-1, True), torch.sigmoid(2 - 3 * gap)
        receiving, sending = self.ends(cues).chunk(2, -1)
        relation = self.between(torch.cat([axis, closing, approach, 3 * gap, 3 * near], -1))
        message = self.pair(relation + receiving.index_select(0, to) + sending.index_select(0, source)) * near
        felt = cues.new_zeros(len(cues), PAIR + 2).index_add(
            0, to, torch.cat([message, self.push(message) * near * axis], -1)
        )
        change = 0.3 * self.head(self.own(torch.cat([cues, felt[:, :PAIR]], -1)))
        return change + F.pad(felt[:, PAIR:], (0, change.shape[1] - 2))


class ODE(SlotDynamics):
    def __init__(self, config: DynamicsConfig) -> None:
        super().__init__(config, code_width=2)
        self.head = nn.Linear(config.width, POSE + CONTEXT)
        self.field, self.look = Field(), nn.Linear(CONTEXT, config.slot_width - POSE, bias=False)
        nn.init.zeros_(self.look.weight)

    def read(self, slots: Tensor, active: Tensor, gaps: Tensor) -> Origin:
        """A history (B, T, K, ...), with the time (B, T) from the frame before to each."""
        gaps = gaps[..., None, None].expand(*active.shape, 1)
        code = torch.cat([gaps.log(), torch.ones_like(gaps)], -1)
        tokens, velocity, _ = self.encode(slots, active, code, None, gaps)
        correction, context = self.head(tokens[-1]).float().split([POSE, CONTEXT], -1)
        state = torch.cat([slots[:, -1, :, -POSE:], velocity[-1] + 0.1 * correction, 0.5 * context], -1)
        return Origin(slots[:, -1], active[:, -1], state)

    def _slope(self, pairs: tuple[Tensor, Tensor], free: Tensor, span: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """Time runs from 0 to 1 over an interval of the length `span`, so that each sample may have its own."""

        def slope(_: Tensor, state: Tensor) -> Tensor:
            pose, velocity, context = state.split([POSE, POSE, CONTEXT], -1)
            cues = torch.cat([(pose - self.mean[-POSE:]) / self.spread[-POSE:], velocity, context], -1)
            force, drift = self.field(pose, cues, pairs).float().split([POSE, CONTEXT], -1)
            return span * torch.cat([velocity * self.step_size[-POSE:], force * free, drift], -1)

        return slope

    def forward(self, origin: Origin, actions: Tensor, gaps: Tensor, steps: int | None = None) -> Tensor:
        """The slots (B, H, K, D) at the end of intervals (B, H), each with an action (B, H, K, 4) or NaN."""
        from torchdiffeq import odeint  # Here, since importing it would slow every command's start.

        slots, active, state = (part.expand(len(actions), *part.shape[1:]) for part in origin)
        sample, slot = active.nonzero(as_tuple=True)
        together = active[:, :, None] & active[:, None] & (torch.arange(active.shape[1], device=active.device) > 0)
        number, (row, to, source) = active.flatten().cumsum(0).view_as(active) - 1, together.nonzero(as_tuple=True)
        pairs = number[row, to][to != source], number[row, source][to != source]
        states = [state[sample, slot]]
        for action, span in zip(actions[sample, :, slot].unbind(1), gaps[sample].split(1, 1), strict=True):
            pose, velocity, context = states[-1].split([POSE, POSE, CONTEXT], -1)
            free = action.isnan().any(-1, True)
            velocity = velocity.where(free, action.masked_fill(free, 0) / self.step_size[-POSE:])
            times = torch.linspace(0, 1, 1 + (steps or math.ceil(span.max() / LONGEST_STEP)), device=span.device)
            slope = self._slope(pairs, free, span * (slot > 0)[:, None])
            states.append(odeint(slope, torch.cat([pose, velocity, context], -1), times, method="midpoint")[-1])
        path = torch.stack(states[1:], 1)
        change = self.look(path[..., -CONTEXT:] - states[0][:, None, -CONTEXT:]) * self.step_size[:-POSE]
        imagined = torch.cat([slots[sample, slot, None, :-POSE] + change, path[..., :POSE]], -1)
        return slots[:, :, None].repeat(1, 1, actions.shape[1], 1).index_put((sample, slot), imagined).transpose(1, 2)
