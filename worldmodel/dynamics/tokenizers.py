"""From slots to the transformer's tokens, and from its output to the next slots.

A tokenizer also holds the model's units, which training sets from a sample of the data. Its *motion state* is the
part of a slot whose change since the frame before is shown to the transformer.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel import ranks
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.transformer import Past
from worldmodel.slots import POSE, Slots, moving_part

FASTEST = 6  # In usual steps. Faster motion is a slot that changed objects.


class Tokenizer(nn.Module):
    """Reads `inputs` values of each slot, and predicts the change of `outputs` values.

    Attributes:
        mean, spread: (inputs,), which standardise what is read.
        step_size: (outputs,), the usual size of one step's change.
        centre: Where the centre lies in the motion state, counted from its end.
    """

    mean: Tensor
    spread: Tensor
    step_size: Tensor
    centre: slice

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.register_buffer("step_size", torch.ones(outputs))

    def motion_state(self, slots: Slots) -> Tensor:
        """Return the motion state (..., K, S)."""
        raise NotImplementedError

    def forward(self, slots: Slots, past: Past, code: Tensor, push: Tensor | None) -> Tensor:
        """Return tokens (B, T, K, W), given the action's code and the contact head's push, if there is one."""
        raise NotImplementedError

    def advance(self, slots: Slots, output: Tensor, expected: Tensor | None) -> Slots:
        """Move the visible slots by the head's `output`, in usual steps, and by an `expected` motion (..., K, S)."""
        raise NotImplementedError


class WholeSlotTokenizer(Tokenizer):
    """As in OCVP: linear embeddings, and a prediction for every value of the slot."""

    centre = slice(-POSE, -2)

    def __init__(self, config: DynamicsConfig) -> None:
        super().__init__(config.slot_width, config.slot_width)
        self.embed_appearance = nn.Linear(config.slot_width - POSE, config.width)
        self.embed_motion = nn.Linear(2 * POSE + 1, config.width)

    def motion_state(self, slots: Slots) -> Tensor:
        """The position stream."""
        return slots.pose[..., -POSE:]

    def velocity(self, past: Past) -> Tensor:
        """The position stream's last change (B, T, K, 4), in usual steps."""
        return (past.change / self.step_size[-POSE:]).clamp(-FASTEST, FASTEST)

    def forward(self, slots: Slots, past: Past, code: Tensor, push: Tensor | None) -> Tensor:
        """Embed position, velocity and appearance. The last is damped and dropped out, or clips are learnt by heart."""
        standard = (slots.vectors - self.mean) / self.spread
        appearance = 0.3 * ranks.dropout(standard[..., :-POSE], 0.5 * self.training)
        motion = torch.cat([standard[..., -POSE:], self.velocity(past), past.seen_before], -1)
        return self.embed_motion(motion) + self.embed_appearance(appearance)

    def advance(self, slots: Slots, output: Tensor, expected: Tensor | None) -> Slots:
        """Change appearance and pose."""
        visible = slots.visible[..., None]
        vectors = torch.addcmul(slots.vectors, output, self.step_size * visible)
        if expected is not None:
            vectors = vectors + F.pad(expected * visible, (vectors.shape[-1] - POSE, 0))
        return slots.with_vectors(vectors)


class RigidTokenizer(Tokenizer):
    """For control: objects keep their appearance and size, and only their shape moments and centre change."""

    centre = slice(-2, None)

    def __init__(self, config: DynamicsConfig, code_width: int) -> None:
        moving = len(range(config.pose_width)[moving_part(config.pose_width)])
        inputs = config.slot_width - config.pose_width + moving + 1
        super().__init__(inputs, moving)
        self.moving = moving_part(config.pose_width)
        cues = inputs + moving + 1 + code_width + 2
        self.embed = nn.Sequential(nn.Linear(cues, config.hidden), nn.SiLU(), nn.Linear(config.hidden, config.width))

    def motion_state(self, slots: Slots) -> Tensor:
        """The pose without its orientation and its extents."""
        return slots.pose[..., self.moving]

    def forward(self, slots: Slots, past: Past, code: Tensor, push: Tensor | None) -> Tensor:
        """Embed the slot with its last change, its action and the push that it is about to get."""
        push = torch.zeros_like(slots.centres) if push is None else push
        standard = (slots.rigid_vectors - self.mean) / self.spread
        cues = [standard, past.change / self.step_size, past.seen_before, code, push / self.step_size[self.centre]]
        return self.embed(torch.cat(cues, -1))

    def advance(self, slots: Slots, output: Tensor, expected: Tensor | None) -> Slots:
        """Change the motion state."""
        change = output * self.step_size
        if expected is not None:
            change = expected + change
        return slots.replace(pose=slots.pose + F.pad(change * slots.visible[..., None], (self.moving.start, 2)))


def build_tokenizer(config: DynamicsConfig, code_width: int) -> Tokenizer:
    """Build the tokenizer that these settings ask for."""
    return RigidTokenizer(config, code_width) if config.rigid else WholeSlotTokenizer(config)
