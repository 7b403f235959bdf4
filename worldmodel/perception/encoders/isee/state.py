"""What the encoder carries from one frame to the next.

A slot is its appearance followed by the position stream: centre x, y and log standard deviation x, y, in coordinates
that run from -1 to 1 across the image. Slot 0 is the background.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from worldmodel.slots import WHOLE_IMAGE, either

NEVER_SEEN = 1e4  # The `idle` count with which a slot starts.


class State(NamedTuple):
    """K slots for each of B clips, with the history that their birth and merging depend on."""

    appearance: Tensor  # (B, K, A)
    pose: Tensor  # (B, K, 4)
    velocity: Tensor  # (B, K, 2), the centre's last change
    alive: Tensor  # (B, K): the slot stands for an object, seen or not
    visible: Tensor  # (B, K): it owns cells of this frame
    held: Tensor  # (B, K): TEN takes its object to be hidden, and its appearance is kept as it was
    seen: Tensor  # (B, K): frames on which it was visible
    idle: Tensor  # (B, K): frames since it was last visible
    away: Tensor  # (B, K): frames since it was last visible and not held
    apart: Tensor  # (B, K, K): frames on which two slots were seen apart
    merge_evidence: Tensor  # (B, K, K): that two slots share an object, from the frames on which they touched
    color_model: Tensor  # (B, K, 4, 4), the moments of its colours

    @classmethod
    def empty(cls, batch: int, slots: int, width: int, device: torch.device) -> "State":
        """The state before the first frame: the background and no objects. `width` is the appearance's."""
        zeros = torch.zeros(batch, slots, device=device)
        background = (torch.arange(slots, device=device) == 0).expand(batch, -1)
        return cls(
            appearance=zeros.new_zeros(batch, slots, width),
            pose=torch.tensor(WHOLE_IMAGE, device=device).expand(batch, slots, -1),
            velocity=zeros.new_zeros(batch, slots, 2),
            alive=background,
            visible=background,
            held=zeros.bool(),
            seen=zeros,
            idle=zeros + NEVER_SEEN,
            away=zeros,
            apart=zeros.new_zeros(batch, slots, slots),
            merge_evidence=zeros.new_zeros(batch, slots, slots),
            color_model=zeros.new_zeros(batch, slots, 4, 4),
        )

    @property
    def slots(self) -> Tensor:
        """Both streams (B, K, A + 4)."""
        return torch.cat([self.appearance, self.pose], -1)

    @property
    def is_background(self) -> Tensor:
        """(1, K): true for slot 0."""
        return torch.arange(self.alive.shape[1], device=self.alive.device)[None] == 0

    def reborn(self, born: Tensor, color_model: Tensor) -> "State":
        """The state in which the slots `born` (B, K) are alive, with no history and their rows of `color_model`."""
        old_pairs = ~born[:, :, None] & ~born[:, None]
        return self._replace(
            alive=self.alive | born,
            seen=self.seen * ~born,
            apart=self.apart * old_pairs,
            merge_evidence=self.merge_evidence * old_pairs,
            color_model=either(born, color_model, self.color_model),
        )

    def turned(self) -> "State":
        """The detached start of a stream that runs the other way in time."""
        return State(*(part.detach() for part in self._replace(velocity=-self.velocity)))
