"""Imagined futures of one observed clip, for any number of candidate action sequences."""

import math
from copy import deepcopy
from functools import cached_property

import torch
from torch import Tensor

from worldmodel.devices import fast_bfloat16
from worldmodel.dynamics.forms import AnyDynamics
from worldmodel.dynamics.ocvp import observed_actions
from worldmodel.dynamics.ode import HISTORY, ODE
from worldmodel.dynamics.trunk import Cache

CPU_VALUES = 110_000  # Token values per thread in a group of candidates; more would fall out of the processor's cache.
LEAST_ROUGH = 100_000  # Token values. With fewer, bfloat16 gains nothing.


class Rollout:
    """Reads the context, slots (T, K, D) and `active` (T, K), once. Slots that are active at its end stay so.

    `driven` (K,) marks the slots whose actions will be given; their past actions are given too, as in training.
    `spacing` is the time between the context's frames, in training frames. Only continuous dynamics heed it.
    """

    def __init__(
        self, dynamics: AnyDynamics, slots: Tensor, active: Tensor, driven: Tensor, spacing: float = 1
    ) -> None:
        self.dynamics, self.spacing, self.last = dynamics, spacing, slots[-1]
        # Training has no frames that are closer than 1, so a denser history is thinned.
        stride = max(1, round(1 / spacing)) if isinstance(dynamics, ODE) else 1
        length = HISTORY if isinstance(dynamics, ODE) else dynamics.config.window
        slots, active = (part[(len(part) - 1) % stride :: stride][-length:] for part in (slots, active))
        self.used = active.any(0).nonzero()[:, 0]  # Unused slots cost nothing.
        self.slots, self.active = slots[None, :, self.used], active[None, :, self.used]
        taken = observed_actions(self.slots, self.active, dynamics.action_width)
        self.past_actions = taken.masked_fill(~driven[self.used, None], math.nan)
        if isinstance(dynamics, ODE):
            self.origin = dynamics.read(self.slots, self.active, slots.new_full((1, len(slots)), stride * spacing))

    def __call__(self, actions: Tensor, slow: int = 1, rough: bool = False) -> Tensor:
        """Actions (N, H, K, A), one for each frame -> the slots (N, slow H, K, D), at `slow` times within each.

        `rough` is for ranking candidates. It lets a large batch run in bfloat16, where the hardware has that.
        """
        self.dynamics.check_memory(slow * actions[..., 0].numel(), self.last.shape[-1], actions.requires_grad)
        actions = actions[:, :, self.used]
        if isinstance(self.dynamics, ODE):
            rates = (actions / self.spacing).repeat_interleave(slow, 1)
            imagined = self.dynamics(self.origin, rates, rates.new_full(rates.shape[:2], self.spacing / slow))
        elif self.dynamics.config.causal:
            values = len(actions) * len(self.used) * self.dynamics.config.width
            rough = rough and values >= LEAST_ROUGH and not actions.requires_grad and fast_bfloat16(actions.device)
            room = CPU_VALUES * torch.get_num_threads() * (1 + rough) if actions.is_cpu else values
            start = self._rough if rough else self._exact
            imagined = torch.cat([self._cached(*start, group) for group in actions.chunk(math.ceil(values / room))])
        else:
            imagined = self._windowed(actions)
        if len(self.used) == len(self.last):
            return imagined
        return self.last.repeat(*imagined.shape[:2], 1, 1).index_copy_(2, self.used, imagined)

    def _read(self, dynamics: AnyDynamics) -> tuple[AnyDynamics, Cache | None]:
        past = self.slots[:, :-1], self.active[:, :-1], self.past_actions
        return dynamics, dynamics(*past)[1] if self.slots.shape[1] > 1 else None

    @cached_property
    def _exact(self) -> tuple[AnyDynamics, Cache | None]:
        return self._read(self.dynamics)

    @cached_property
    def _rough(self) -> tuple[AnyDynamics, Cache | None]:
        """Only the blocks are rounded. Slots, and the sums that move them, keep their precision."""
        (rounded := deepcopy(self.dynamics)).blocks.bfloat16()
        return self._read(rounded)

    def _cached(self, dynamics: AnyDynamics, cache: Cache | None, actions: Tensor) -> Tensor:
        slots = self.slots[:, -1:].expand(len(actions), -1, -1, -1)
        active, steps = self.active[:, -1:].expand(len(actions), -1, -1), []
        for action in actions.split(1, dim=1):
            slots, cache = dynamics(slots, active, action, cache)
            steps.append(slots)
        return torch.cat(steps, 1)

    def _windowed(self, actions: Tensor) -> Tensor:
        count, horizon, window = len(actions), actions.shape[1], self.dynamics.config.window
        slots, active, taken = (
            part.expand(count, *part.shape[1:]) for part in (self.slots, self.active, self.past_actions)
        )
        for action in actions.split(1, dim=1):
            taken = torch.cat([taken, action], 1)
            following = self.dynamics(slots[:, -window:], active[:, -window:], taken[:, -window:])[0]
            slots, active = torch.cat([slots, following[:, -1:]], 1), torch.cat([active, active[:, -1:]], 1)
        return slots[:, -horizon:]
