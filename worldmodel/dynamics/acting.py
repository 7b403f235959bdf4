"""An agent's dynamics: its slots (B, T, K, 20) and actions (B, T, K, A) -> the slots one step on.

An action is the position change that the agent asks of a slot, and is absent (NaN) for the slots that it does not
drive. Where position changes cannot express a command, such as a torque, every slot's action is the command itself.
Contact is predicted pair by pair. The transformer adds the rest: walls, momentum and joints.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.dynamics.contact import Contact
from worldmodel.dynamics.trunk import Cache, Trunk, TrunkConfig
from worldmodel.perception.encoders.layers import zeroed
from worldmodel.perception.shape import COLOUR, FORM, MOVING, PLACE, SIZE, SLOT_WIDTH, turned

STATE = MOVING.stop - MOVING.start


@dataclass
class ActingConfig(TrunkConfig):
    contact_width: int = 128


class Prediction(NamedTuple):
    slots: Tensor  # (B, T, K, 20)
    turn: Tensor  # (B, T, K): the angle by which contact turns each slot
    cache: Cache


class ActingOCVP(Trunk):
    mean: Tensor
    spread: Tensor
    step_size: Tensor
    unit: Tensor

    def __init__(self, config: ActingConfig, commands: int) -> None:
        """`commands` is the command's length, or 0 if actions are position changes."""
        actions = commands or 2
        super().__init__(config, code_width=actions + 1)
        self.commands = commands
        self.register_buffer("mean", torch.zeros(SLOT_WIDTH))
        self.register_buffer("spread", torch.ones(SLOT_WIDTH))
        self.register_buffer("step_size", torch.ones(STATE))  # A usual change of the form and of the place.
        self.register_buffer("unit", torch.tensor(1.0))  # A usual radius.
        self.contact = Contact(config.contact_width)
        self.embed = nn.Sequential(
            nn.Linear(SLOT_WIDTH + STATE + actions + 4, config.hidden),
            nn.SiLU(),
            nn.Linear(config.hidden, config.width),
        )
        self.head = zeroed(config.width, STATE)

    def forward(self, slots: Tensor, active: Tensor, actions: Tensor, cache: Cache | None = None) -> Prediction:
        slots, active, actions = (part.transpose(0, 1) for part in (slots, active, actions))
        past, stride = self.recall(slots[..., MOVING], active, cache), self.step_size[-1]
        given = ~actions[..., :1].isnan()
        actions = actions.masked_fill(~given, 0)
        # A command changes a slot's velocity, and a position change replaces it.
        expected = past.change if self.commands else F.pad(actions, (STATE - 2, 0))
        flat = (part.flatten(0, 1) for part in (slots, active, expected[..., -2:], given & (not self.commands)))
        effect = self.contact(*flat, self.unit).view(*active.shape, 3)
        push, turn = effect[..., :2], effect[..., 2]

        code = torch.cat([actions if self.commands else actions / stride, ~given], -1)
        cues = [(slots - self.mean) / self.spread, past.change / self.step_size, past.present[1], code, push / stride]
        tokens, cache = self.attend(self.embed(torch.cat(cues, -1)), code, slots[..., PLACE], past)
        moved = torch.cat([turned(slots[..., FORM], turn), slots[..., PLACE] + push], -1)
        moved = moved + (expected + self.head(tokens) * self.step_size) * active[..., None]
        following = torch.cat([slots[..., COLOUR], moved, slots[..., SIZE, None]], -1)
        return Prediction(following.transpose(0, 1), turn.transpose(0, 1), cache)

    def rollout(self, slots: Tensor, active: Tensor, past_actions: Tensor) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
        """Read a context (B or 1, C, K, ...) and its C - 1 actions, once.

        The function returned takes further actions (B, H, K, A), and gives the slots and the turns after each.
        """
        start = self(slots[:, :-1], active[:, :-1], past_actions).cache

        def imagine(actions: Tensor) -> tuple[Tensor, Tensor]:
            self.check_memory(actions[..., 0].numel(), 4 * SLOT_WIDTH, actions.requires_grad)
            state, shown = slots[:, -1:].expand(len(actions), -1, -1, -1), active[:, -1:].expand(len(actions), -1, -1)
            steps, cache = [], start
            for action in actions.split(1, dim=1):
                steps.append(self(state, shown, action, cache))
                state, _, cache = steps[-1]
            return torch.cat([step.slots for step in steps], 1), torch.cat([step.turn for step in steps], 1)

        return imagine
