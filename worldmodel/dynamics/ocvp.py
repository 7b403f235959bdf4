"""OCVP-Par with position-change actions (iSEE, Appendix D): slots at t and their actions -> slots at t + 1.

Slots are (B, T, K, D), `active` is (B, T, K) and actions are (B, T, K, 4). An action is the change of a slot's position
stream; NaN marks one that is absent, which leaves the motion to the model. Time attention is causal over a band, so a
rollout with a cache equals one pass over the whole sequence.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from worldmodel.dynamics.trunk import Cache, Trunk, TrunkConfig
from worldmodel.errors import WorldModelError
from worldmodel.perception.state import POSE


@dataclass
class DynamicsConfig(TrunkConfig):
    slot_width: int = 64
    window: int = 14  # The training length, and the published form's window.
    size_actions: bool = True  # The change of size goes round the bottleneck, which has room for motion only.
    causal: bool = True  # False gives the published form, which reruns its window for every step.

    def __post_init__(self) -> None:
        if self.causal and self.depth * self.band > self.window:
            raise WorldModelError(
                f"dynamics depth x band ({self.depth} x {self.band}) exceeds the window ({self.window})"
            )


def observed_actions(slots: Tensor, active: Tensor) -> Tensor:
    """The actions (B, T - 1, K, 4) that took place. They are absent where a slot is out of sight."""
    return slots[..., -POSE:].diff(dim=1).masked_fill(~(active[:, 1:] & active[:, :-1])[..., None], math.nan)


class OCVP(Trunk):
    mean: Tensor
    spread: Tensor
    step_size: Tensor
    speed_limit: Tensor

    def __init__(self, config: DynamicsConfig) -> None:
        super().__init__(config, code_width=5 if config.size_actions else 3)
        self.config, width = config, config.width
        self.register_buffer("mean", torch.zeros(config.slot_width))
        self.register_buffer("spread", torch.ones(config.slot_width))
        self.register_buffer("step_size", torch.ones(config.slot_width))  # The r.m.s. of one step's change.
        self.register_buffer("speed_limit", torch.tensor(1.0))  # The longest step of a centre that a plan may take.
        self.appearance_dropout = nn.Dropout(0.5)
        self.embed_appearance = nn.Linear(config.slot_width - POSE, width)
        self.embed_motion = nn.Linear(2 * POSE + 1, width)
        self.bottleneck = nn.Sequential(nn.Linear(POSE, 32), nn.SiLU(), nn.Linear(32, 2))
        self.head = nn.Linear(width, config.slot_width)
        nn.init.zeros_(self.head.weight)

    def _code(self, actions: Tensor) -> Tensor:
        """Two values from the bottleneck, and the "absent" token, which no action can imitate."""
        absent = actions.isnan().any(-1, keepdim=True)
        actions = actions.masked_fill(absent, 0) / self.step_size[-POSE:]
        code = self.bottleneck(actions)
        if self.config.size_actions:
            code = torch.cat([code, actions[..., 2:]], -1)
        return torch.cat([code * ~absent, absent], -1)

    def forward(
        self, slots: Tensor, active: Tensor, actions: Tensor, cache: Cache | None = None
    ) -> tuple[Tensor, Cache]:
        """The next slots after each frame, and the cache with which to go on from the last."""
        slots, active, code = slots.transpose(0, 1), active.transpose(0, 1), self._code(actions.transpose(0, 1))
        pose, standard = slots[..., -POSE:], (slots - self.mean) / self.spread
        past = self.recall(pose, active, cache)
        velocity = (past.change / self.step_size[-POSE:]).clamp(-6, 6)
        motion = torch.cat([standard[..., -POSE:], velocity, past.present[1]], -1)
        tokens = self.embed_motion(motion) + self.embed_appearance(0.3 * self.appearance_dropout(standard[..., :-POSE]))
        tokens, cache = self.attend(tokens, code, pose[..., :2], past, self.config.causal)
        following = torch.addcmul(slots, self.head(tokens), self.step_size * active[..., None])
        return following.transpose(0, 1), cache
