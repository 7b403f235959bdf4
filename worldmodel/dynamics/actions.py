"""How OCVP reads each kind of action (B, T, K, A). NaN marks an action that is absent."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.tokenizers import Tokenizer
from worldmodel.dynamics.transformer import Past
from worldmodel.slots import POSE


class EncodedAction(NamedTuple):
    """An action as the rest of the model uses it."""

    code: Tensor  # (B, T, K, C), which conditions the transformer. Its last value says "absent".
    motion: Tensor  # (B, T, K, 2), each centre's own step, before any contact
    driven: Tensor  # (B, T, K): the action sets that step
    expected: Tensor | None  # (B, T, K, S), a change of the motion state that the transformer need only correct


class ActionEncoder(nn.Module):
    """Turns actions into an `EncodedAction`."""

    def __init__(self, config: DynamicsConfig) -> None:
        super().__init__()

    @staticmethod
    def widths(config: DynamicsConfig) -> tuple[int, int]:
        """Return the number of values in an action, and in its code."""
        raise NotImplementedError

    def forward(self, actions: Tensor, past: Past, tokenizer: Tokenizer) -> EncodedAction:
        """Encode actions, in the tokenizer's units."""
        raise NotImplementedError


def _split_absent(actions: Tensor) -> tuple[Tensor, Tensor]:
    """Actions with zeros for the absent ones, and which (..., 1) those are."""
    absent = actions.isnan().any(-1, keepdim=True)
    return actions.masked_fill(absent, 0), absent


class BottleneckAction(ActionEncoder):
    """As in iSEE: the change of the position stream, or of the whole slot, through a bottleneck of two values."""

    def __init__(self, config: DynamicsConfig) -> None:
        super().__init__(config)
        self.width, code_width = self.widths(config)
        self.passes_size = code_width > 3
        self.bottleneck = nn.Sequential(nn.Linear(self.width, 32), nn.SiLU(), nn.Linear(32, 2))

    @staticmethod
    def widths(config: DynamicsConfig) -> tuple[int, int]:
        """The code has the bottleneck's two values, perhaps the change of size, and "absent"."""
        if config.action == "slot":
            return config.slot_width, 3
        return POSE, 5 if config.size_actions else 3

    def forward(self, actions: Tensor, past: Past, tokenizer: Tokenizer) -> EncodedAction:
        """No action can imitate an absent one, since that has a value of its own in the code."""
        actions, absent = _split_absent(actions)
        scaled = actions / tokenizer.step_size[-self.width :]
        code = self.bottleneck(scaled)
        if self.passes_size:
            code = torch.cat([code, scaled[..., 2:]], -1)
        return EncodedAction(torch.cat([code * ~absent, absent], -1), actions[..., -POSE:-2], ~absent[..., 0], None)


class CentreAction(ActionEncoder):
    """The step that an agent asks of a slot's centre. It replaces the slot's velocity."""

    @staticmethod
    def widths(config: DynamicsConfig) -> tuple[int, int]:
        """The code is the step, and "absent"."""
        return 2, 3

    def forward(self, actions: Tensor, past: Past, tokenizer: Tokenizer) -> EncodedAction:
        """The step is taken as asked, and the transformer corrects it for walls and neighbours."""
        steps, absent = _split_absent(actions)
        code = torch.cat([steps / tokenizer.step_size[tokenizer.centre], absent], -1)
        before = past.change.shape[-1] + tokenizer.centre.start
        expected = F.pad(steps, (before, -tokenizer.centre.start - 2))
        return EncodedAction(code, steps, ~absent[..., 0], expected)


class CommandAction(ActionEncoder):
    """A command that no step of a centre can express, such as a torque. An absent command counts as zero."""

    @staticmethod
    def widths(config: DynamicsConfig) -> tuple[int, int]:
        """The code is the command, and an "absent" that is never set."""
        return config.commands, config.commands + 1

    def forward(self, actions: Tensor, past: Past, tokenizer: Tokenizer) -> EncodedAction:
        """Each slot keeps its velocity, and the transformer says how the command changes it."""
        commands, absent = _split_absent(actions)
        nobody = torch.zeros_like(absent[..., 0])
        return EncodedAction(F.pad(commands, (0, 1)), past.change[..., tokenizer.centre], nobody, past.change)


ACTIONS: dict[str, type[ActionEncoder]] = {
    "position": BottleneckAction,
    "slot": BottleneckAction,
    "centre": CentreAction,
    "command": CommandAction,
}
