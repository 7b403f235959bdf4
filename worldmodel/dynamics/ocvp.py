"""OCVP-Par with position-change actions (iSEE, Appendix D): slots at t and their actions -> slots at t + 1.

Slots are (B, T, K, D), `active` is (B, T, K) and actions are (B, T, K, 4). An action is the change of a slot's position
stream; NaN marks one that is absent, which leaves the motion to the model. Time attention is causal over a band, so a
rollout with a cache equals one pass over the whole sequence.
"""

import math

import torch
from torch import Tensor, nn

from worldmodel import ranks
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.trunk import Cache, Trunk
from worldmodel.slots import POSE


def observed_actions(slots: Tensor, active: Tensor, width: int = POSE) -> Tensor:
    """The actions (B, T - 1, K, width) that took place. They are absent where a slot is out of sight."""
    return slots[..., -width:].diff(dim=1).masked_fill(~(active[:, 1:] & active[:, :-1])[..., None], math.nan)


class SlotDynamics(Trunk):
    """What the discrete and the continuous model share: their units, and how they read slots."""

    mean: Tensor
    spread: Tensor
    step_size: Tensor
    speed_limit: Tensor

    def __init__(self, config: DynamicsConfig, code_width: int) -> None:
        super().__init__(config, code_width)
        self.config, self.action_width = config, POSE if config.action == "position" else config.slot_width
        self.register_buffer("mean", torch.zeros(config.slot_width))
        self.register_buffer("spread", torch.ones(config.slot_width))
        self.register_buffer("step_size", torch.ones(config.slot_width))  # The r.m.s. of one step's change.
        self.register_buffer("speed_limit", torch.tensor(1.0))  # The longest step of a centre that a plan may take.
        self.embed_appearance = nn.Linear(config.slot_width - POSE, config.width)
        self.embed_motion = nn.Linear(2 * POSE + 1, config.width)

    def encode(
        self, slots: Tensor, active: Tensor, code: Tensor, cache: Cache | None, gaps: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Cache]:
        """Tokens (T, B, K, W), velocities (T, B, K, 4) in units of a usual step, and the cache."""
        standard = (slots - self.mean) / self.spread
        looks = 0.3 * ranks.dropout(standard[..., :-POSE], 0.5 * self.training)
        pose, standard, looks, active, code = (
            part.transpose(0, 1) for part in (slots[..., -POSE:], standard, looks, active, code)
        )
        past = self.recall(pose, active, cache)
        velocity = past.change if gaps is None else past.change / gaps.transpose(0, 1)
        velocity = (velocity / self.step_size[-POSE:]).clamp(-6, 6)
        tokens = self.embed_motion(torch.cat([standard[..., -POSE:], velocity, past.present[1]], -1))
        tokens, cache = self.attend(
            tokens + self.embed_appearance(looks), code, pose[..., :2], past, self.config.causal
        )
        return tokens, velocity, cache


class OCVP(SlotDynamics):
    def __init__(self, config: DynamicsConfig) -> None:
        sizes = config.size_actions and config.action == "position"
        super().__init__(config, code_width=5 if sizes else 3)
        self.size_actions = sizes
        self.bottleneck = nn.Sequential(nn.Linear(self.action_width, 32), nn.SiLU(), nn.Linear(32, 2))
        self.head = nn.Linear(config.width, config.slot_width)
        nn.init.zeros_(self.head.weight)

    def _code(self, actions: Tensor) -> Tensor:
        """Two values from the bottleneck, and the "absent" token, which no action can imitate."""
        absent = actions.isnan().any(-1, keepdim=True)
        actions = actions.masked_fill(absent, 0) / self.step_size[-self.action_width :]
        code = self.bottleneck(actions)
        if self.size_actions:
            code = torch.cat([code, actions[..., 2:]], -1)
        return torch.cat([code * ~absent, absent], -1)

    def forward(
        self, slots: Tensor, active: Tensor, actions: Tensor, cache: Cache | None = None
    ) -> tuple[Tensor, Cache]:
        """The next slots after each frame, and the cache with which to go on from the last."""
        tokens, _, cache = self.encode(slots, active, self._code(actions), cache)
        return torch.addcmul(slots, self.head(tokens).transpose(0, 1), self.step_size * active[..., None]), cache
