"""OCVP-Par with position-change actions (iSEE, Appendix D): slots at t and their actions -> slots at t + 1.

Slots are (B, T, K, D), `active` is (B, T, K) and actions are (B, T, K, 4). An action is the change of a slot's position
stream; NaN marks one that is absent, which leaves the motion to the model. Time attention is causal over a band, so a
rollout with a cache equals one pass over the whole sequence.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.dynamics.block import HIDDEN, Block, Memory
from worldmodel.errors import WorldModelError
from worldmodel.perception.state import POSE


@dataclass
class DynamicsConfig:
    slot_width: int = 64
    width: int = 64
    depth: int = 2
    heads: int = 4
    hidden: int = 128
    band: int = 4  # Frames that time attention sees, the present included.
    window: int = 14  # The training length, and the published form's window.
    size_actions: bool = True  # The change of size goes round the bottleneck, which has room for motion only.
    causal: bool = True  # False gives the published form, which reruns its window for every step.

    def __post_init__(self) -> None:
        if self.causal and self.depth * self.band > self.window:
            raise WorldModelError(
                f"dynamics depth x band ({self.depth} x {self.band}) exceeds the window ({self.window})"
            )


class Cache(NamedTuple):
    """All that later frames need of earlier ones. With a batch of 1, every candidate shares it."""

    pose: Tensor  # (B, K, 4), of the last frame
    active: Tensor  # (band, B, K), of the last frames
    memories: tuple[Memory, ...]


def observed_actions(slots: Tensor, active: Tensor) -> Tensor:
    """The actions (B, T - 1, K, 4) that took place. They are absent where a slot is out of sight."""
    return slots[..., -POSE:].diff(dim=1).masked_fill(~(active[:, 1:] & active[:, :-1])[..., None], math.nan)


class OCVP(nn.Module):
    mean: Tensor
    spread: Tensor
    step_size: Tensor
    speed_limit: Tensor

    def __init__(self, config: DynamicsConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.register_buffer("mean", torch.zeros(config.slot_width))
        self.register_buffer("spread", torch.ones(config.slot_width))
        self.register_buffer("step_size", torch.ones(config.slot_width))  # The r.m.s. of one step's change.
        self.register_buffer("speed_limit", torch.tensor(1.0))  # The longest step of a centre that a plan may take.
        self.appearance_dropout = nn.Dropout(0.5)
        self.embed_appearance = nn.Linear(config.slot_width - POSE, width)
        self.embed_motion = nn.Linear(2 * POSE + 1, width)
        self.bottleneck = nn.Sequential(nn.Linear(POSE, 32), nn.SiLU(), nn.Linear(32, 2))
        code_width = 5 if config.size_actions else 3
        self.blocks = nn.ModuleList(
            Block(width, config.heads, config.hidden, config.band, code_width) for _ in range(config.depth)
        )
        self.log_locality = nn.Parameter(torch.linspace(-1, 2.5, config.heads)[:, None, None])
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

    def _empty_cache(self, slots: Tensor) -> Cache:
        config, count = self.config, slots.shape[2]
        blank = (slots.new_zeros(1, count, config.heads, config.width // config.heads),) * (config.band - 1)
        nobody = torch.zeros(config.band, 1, count, dtype=torch.bool, device=slots.device)
        return Cache(slots[:, 0, :, -POSE:], nobody, (Memory(blank, blank),) * config.depth)

    def forward(
        self, slots: Tensor, active: Tensor, actions: Tensor, cache: Cache | None = None
    ) -> tuple[Tensor, Cache]:
        """The next slots after each frame, and the cache with which to go on from the last."""
        cache = cache or self._empty_cache(slots)
        slots, active, code = slots.transpose(0, 1), active.transpose(0, 1), self._code(actions.transpose(0, 1))
        length, band = len(slots), self.config.band
        history = torch.cat([cache.active.expand(-1, *active.shape[1:]), active])
        lagged = torch.stack([history[band - lag : band - lag + length] for lag in range(band + 1)])[..., None]

        pose, standard = slots[..., -POSE:], (slots - self.mean) / self.spread
        velocity = pose.diff(dim=0, prepend=cache.pose.expand_as(pose[:1])) / self.step_size[-POSE:]
        motion = torch.cat([standard[..., -POSE:], velocity.clamp(-6, 6) * lagged[1], lagged[1]], -1)
        tokens = self.embed_motion(motion) + self.embed_appearance(0.3 * self.appearance_dropout(standard[..., :-POSE]))

        # Each head has its own preference for near slots, since objects meet only when they are close.
        places = pose[..., :2].flatten(0, 1)
        distances = ((places[:, :, None] - places[:, None]).square().sum(-1) + 1e-4).sqrt()
        slot_bias = HIDDEN * ~active.flatten(0, 1)[:, None, None] - self.log_locality.exp() * distances[:, None]
        if self.config.causal:
            time_bias = HIDDEN * ~lagged[:band]
        else:
            time_bias = (HIDDEN * ~active).to(tokens.dtype).flatten(1).T[:, None, None]
            tokens = tokens + _sinusoid(length, tokens)
        memories = []
        for block, memory in zip(self.blocks, cache.memories, strict=True):
            tokens, updated = block(tokens, code, slot_bias, time_bias, memory if self.config.causal else None)
            memories.append(updated or memory)
        following = torch.addcmul(slots, self.head(tokens), self.step_size * active[..., None])
        return following.transpose(0, 1), Cache(pose[-1], history[-band:], tuple(memories))


def _sinusoid(length: int, like: Tensor) -> Tensor:
    """The published code (T, 1, 1, W) of each frame's index in the window."""
    half = like.shape[-1] // 2
    angles = torch.outer(torch.arange(length), 1e4 ** -(torch.arange(half) / half)).to(like)
    return F.pad(torch.cat([angles.sin(), angles.cos()], -1), (0, like.shape[-1] % 2))[:, None, None]
