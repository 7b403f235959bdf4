"""The adapter for commands that no step of a centre can express, such as torques: the dynamics model reads them."""

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.adapters.base import ADAPTERS, ActionAdapter, AdapterConfig, Motor, Trace
from worldmodel.slots import Slots


def _for_every_slot(commands: Tensor, slot_count: int) -> Tensor:
    return commands[..., None, :].expand(*commands.shape[:-1], slot_count, -1)


class DirectMotor(Motor):
    """Its plans are (H, A), the signed square roots of commands."""

    def in_sight(self, slots: Slots) -> bool:
        """Any slot may be part of the body."""
        return bool(slots.visible[1:].any())

    def plan_shape(self, horizon: int) -> tuple[int, ...]:
        """One command for each step."""
        return horizon, self.length

    def realise(self, plans: Tensor) -> tuple[Tensor, Tensor]:
        """Squaring gives the search fine steps near zero, where tasks end."""
        commands = plans * plans.abs()
        return commands, _for_every_slot(commands, len(self.driven))

    def unplanned_action(self, command: Tensor) -> Tensor:
        """The command itself."""
        return _for_every_slot(command, len(self.driven))


@ADAPTERS.register("commands", AdapterConfig)
class DirectAdapter(ActionAdapter):
    """Every slot's action is the command."""

    action = "command"

    def motor(self, length: int, slot_count: int) -> Motor:
        """It has no state."""
        return DirectMotor(length, slot_count)

    def actions(self, history: Slots, commands: Tensor, past_commands: Tensor | None) -> tuple[Tensor, Tensor]:
        """Past commands that are not known count as zero."""
        batch, length, slot_count = history.shape
        if past_commands is None:
            past_commands = commands.new_zeros(batch, length - 1, commands.shape[-1])
        return _for_every_slot(past_commands, slot_count), _for_every_slot(commands, slot_count)

    def label(self, trace: Trace) -> np.ndarray:
        """No action is absent."""
        return trace.commands[:, None].repeat(trace.slots.shape[1], 1)

    def movable(self, driven: Tensor) -> Tensor:
        """Only the dynamics model knows what a command moves."""
        return torch.ones_like(driven)
