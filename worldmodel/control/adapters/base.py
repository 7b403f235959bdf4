"""The interface of an action adapter, which is learnt from play, and of its motor, which lasts one episode.

A *command* is what the environment takes, flattened and scaled to run from -1 to 1. An *action* is what the dynamics
model takes, one for each slot. The *body* is the slots that commands move. Slots come with descriptors as their
appearance (`SlotEncoder.describe`), so that an adapter serves any encoder.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldmodel.registry import Part, Registry
from worldmodel.schema import added
from worldmodel.slots import Slots


@dataclass
class AdapterConfig:
    """What play showed about the body."""

    commands: int  # The length of a command.
    commands_per_slot: int = 0  # If every slot in play had this many, scenes with more objects are taken to as well.
    pushes: bool = False  # Other slots moved when the body touched them.
    descriptor_width: int = 3
    bounds_declared: bool = added(True)  # False if the bounds are only the extremes of a log's actions.


class Trace(NamedTuple):
    """An episode as the encoder saw it."""

    slots: Slots  # (T, K)
    commands: np.ndarray  # (T - 1, A)

    @property
    def centres(self) -> np.ndarray:
        """(T, K, 2)."""
        return self.slots.centres.numpy()

    @property
    def steps(self) -> np.ndarray:
        """(T - 1, K, 2): each centre's change."""
        return np.diff(self.centres, axis=0)

    @property
    def visible(self) -> np.ndarray:
        """(T, K)."""
        return self.slots.visible.numpy()


class Motor:
    """The body during one episode. On each frame, call `observe` with the slots and then `sent` with the command.

    A *plan* is what the planner searches: a tensor (H, ...) of values from -1 to 1.

    Attributes:
        length: Of a command.
        driven: (K,), the slots whose motion the actions set.
    """

    def __init__(self, length: int, slot_count: int) -> None:
        self.length = length
        self.driven = torch.zeros(slot_count, dtype=torch.bool)

    def observe(self, slots: Slots) -> None:
        """Take in a frame's slots (K,)."""

    def probe(self) -> Tensor | None:
        """Return the command (A,) to send, if the body is still being found."""
        return None

    def sent(self, command: Tensor) -> None:
        """Take note of the command (A,) that was sent."""

    def in_sight(self, slots: Slots) -> bool:
        """Whether the body shows among the slots (K,)."""
        raise NotImplementedError

    def plan_shape(self, horizon: int) -> tuple[int, ...]:
        """Return the shape of a plan."""
        raise NotImplementedError

    def realise(self, plans: Tensor) -> tuple[Tensor, Tensor]:
        """Convert N plans into commands (N, H, A), and the actions (N, H, K, A') that those give."""
        raise NotImplementedError

    def unplanned_action(self, command: Tensor) -> Tensor:
        """Return the actions (K, A') to record for a command (A,) that came from no plan."""
        raise NotImplementedError

    def straight_plan(self, displacements: Tensor, horizon: int) -> Tensor | None:
        """Return a plan that moves the driven slots straight by `displacements` (M, 2), if there is one."""
        return None


class ActionAdapter(Part):
    """How commands move the body.

    Attributes:
        action: The kind of action that it gives the dynamics model.
        low, high: (A,), the environment's bounds on a command.
    """

    config: AdapterConfig
    action: str
    low: Tensor
    high: Tensor

    def __init__(self, config: AdapterConfig) -> None:
        super().__init__(config)
        self.register_buffer("low", -torch.ones(config.commands))
        self.register_buffer("high", torch.ones(config.commands))

    def takes(self, length: int) -> bool:
        """Whether it can give commands of this length."""
        per_slot = self.config.commands_per_slot
        return length % per_slot == 0 if per_slot else length == self.config.commands

    def bounds(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the bounds of training, repeated to a command's length."""
        return np.resize(self.low.cpu().numpy(), length), np.resize(self.high.cpu().numpy(), length)

    def motor(self, length: int, slot_count: int) -> Motor:
        """Begin an episode with commands of this length."""
        raise NotImplementedError

    def actions(self, history: Slots, commands: Tensor, past_commands: Tensor | None) -> tuple[Tensor, Tensor]:
        """Convert commands into the dynamics model's actions, with gradients.

        Args:
            history: (B, T, K), what has been seen.
            commands: (N, H, A), to be sent next. N is B, unless B is 1.
            past_commands: (B, T - 1, A), those that were sent during the history, if they are known.

        Returns:
            The actions during the history (B, T - 1, K, A'), and after it (N, H, K, A').
        """
        raise NotImplementedError

    def label(self, trace: Trace) -> np.ndarray:
        """Return the actions (T - 1, K, A') of an episode of play, with NaN for the slots that were not driven."""
        raise NotImplementedError

    def fit_limits(self, traces: Sequence[Trace], labels: Sequence[np.ndarray]) -> None:
        """Keep plans to what play has tried, given its episodes and their actions."""

    def movable(self, driven: Tensor) -> Tensor:
        """Return the slots (K,) that commands can move, directly or by contact."""
        return driven | self.config.pushes

    def tool(self, slots: Slots) -> Tensor:
        """Return the slots (..., K) that serve to move others, and so are not themselves arranged."""
        return torch.zeros_like(slots.visible)


ADAPTERS = Registry[ActionAdapter]("action adapter")
