"""The smooth action sequences that an open-loop plan is chosen from: a few cosine terms (J, ...) over its steps."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.control.costs.arrangement import PIXELS
from worldmodel.dynamics import Dynamics
from worldmodel.errors import WorldModelError
from worldmodel.slots import Slots

LONGEST_HORIZON = 200
CRUISE = 0.7  # The share of the speed limit that the longest straight path may use; the rest is left for detours.
DETOUR_PX = 6.0  # How far the first round looks for detours,
END_REACH = 0.03  # and the share of that for end points.
COMMAND_REACH = 0.3  # How far it looks among commands.


class Paths:
    """Turns terms into actions.

    Attributes:
        limit: The largest size of a term.
        first_guess: The terms of the baseline, from which the search starts.
        scale: How far from them the first round looks.
    """

    limit: Tensor
    first_guess: Tensor
    scale: Tensor

    def __init__(self, start: Slots, horizon: int, terms: int) -> None:
        device = start.pose.device
        self.slot_count = len(start)
        self.horizon = horizon
        time = (torch.arange(horizon, device=device) + 0.5) / horizon
        self.basis = torch.cos(math.pi * time[:, None] * torch.arange(terms, device=device))

    def actions(self, terms: Tensor) -> Tensor:
        """Convert the terms of N candidates into actions (N, H, K, A)."""
        raise NotImplementedError

    def redirected(self, terms: Tensor, shifts: Tensor) -> Tensor:
        """Return one candidate's terms with the objects' end points moved by `shifts` (M, 2), if they can be."""
        return terms


class VelocityPaths(Paths):
    """Terms (J, M, 2) of the velocities of the slots `ids`, to end at `centres`. The others are told to stay."""

    def __init__(
        self, dynamics: Dynamics, start: Slots, ids: Tensor, centres: Tensor, horizon: int, terms: int
    ) -> None:
        self.ids = ids
        self.limit = dynamics.speed_limit
        self.action_width = dynamics.action_width
        ways = centres - start.centres[ids]
        horizon = max(horizon, math.ceil(ways.norm(dim=-1).max() / (CRUISE * self.limit)))
        if horizon > LONGEST_HORIZON:
            raise WorldModelError(
                f"at the speeds that this model has seen, the goal is over {LONGEST_HORIZON} steps away"
            )
        super().__init__(start, horizon, terms)

        self.first_guess = self.redirected(ways.new_zeros(terms, *ways.shape), ways)
        self.scale = torch.full_like(self.first_guess, DETOUR_PX / PIXELS / horizon)
        self.scale[0] *= END_REACH

    def actions(self, terms: Tensor) -> Tensor:
        """No step is longer than the speed limit, and no object is told to change its size."""
        steps = torch.einsum("hj,njmc->nhmc", self.basis, terms)
        steps = steps * self.limit / steps.square().sum(-1, keepdim=True).clamp(min=self.limit**2).sqrt()
        still = steps.new_zeros(*steps.shape[:2], self.slot_count, self.action_width)
        return still.index_copy(2, self.ids, F.pad(steps, (0, self.action_width - 2)))

    def redirected(self, terms: Tensor, shifts: Tensor) -> Tensor:
        """Only the first term, the mean velocity, moves an end point."""
        return torch.cat([terms[:1] + shifts / self.horizon, terms[1:]])


class CommandPaths(Paths):
    """Terms (J, A) of an agent's command. The baseline sends none."""

    def __init__(
        self, dynamics: Dynamics, start: Slots, ids: Tensor, centres: Tensor, horizon: int, terms: int
    ) -> None:
        super().__init__(start, horizon, terms)
        self.limit = centres.new_tensor(1.0)
        self.first_guess = centres.new_zeros(terms, dynamics.action_width)
        self.scale = torch.full_like(self.first_guess, COMMAND_REACH)

    def actions(self, terms: Tensor) -> Tensor:
        """Every slot is given the command."""
        commands = (self.basis @ terms).clamp(-1, 1)
        return commands[:, :, None].expand(-1, -1, self.slot_count, -1)


# By the dynamics model's kind of action. Changes of the whole slot cannot be planned.
PATHS = {"position": VelocityPaths, "centre": VelocityPaths, "command": CommandPaths}
