"""Imagined futures of one observed clip, for any number of candidate action sequences."""

import math

import torch
from torch import Tensor

from worldmodel.dynamics.ocvp import OCVP, observed_actions

CPU_VALUES = 110_000  # Token values per thread in a group of candidates; more would fall out of the processor's cache.


class Rollout:
    """Reads the context, slots (T, K, D) and `active` (T, K), once. Slots that are active at its end stay so.

    `driven` (K,) marks the slots whose actions will be given; their past actions are given too, as in training.
    """

    def __init__(self, dynamics: OCVP, slots: Tensor, active: Tensor, driven: Tensor) -> None:
        self.dynamics, window = dynamics, dynamics.config.window
        self.last, self.used = slots[-1], active[-window:].any(0).nonzero()[:, 0]  # Unused slots cost nothing.
        self.slots, self.active = slots[None, -window:, self.used], active[None, -window:, self.used]
        self.past_actions = observed_actions(self.slots, self.active).masked_fill(~driven[self.used, None], math.nan)
        self.cache = None
        if dynamics.config.causal and len(slots) > 1:
            self.cache = dynamics(self.slots[:, :-1], self.active[:, :-1], self.past_actions)[1]

    def __call__(self, actions: Tensor) -> Tensor:
        """Actions (N, H, K, 4) -> the slots (N, H, K, D) after each step."""
        actions = actions[:, :, self.used]
        if self.dynamics.config.causal:
            values = len(actions) * len(self.used) * self.dynamics.config.width
            groups = actions.chunk(math.ceil(values / (CPU_VALUES * torch.get_num_threads())) if actions.is_cpu else 1)
            imagined = torch.cat([self._cached(group) for group in groups])
        else:
            imagined = self._windowed(actions)
        return self.last.repeat(*actions.shape[:2], 1, 1).index_copy_(2, self.used, imagined)

    def _cached(self, actions: Tensor) -> Tensor:
        slots = self.slots[:, -1:].expand(len(actions), -1, -1, -1)
        active = self.active[:, -1:].expand(len(actions), -1, -1)
        cache, steps = self.cache, []
        for action in actions.split(1, dim=1):
            slots, cache = self.dynamics(slots, active, action, cache)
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
