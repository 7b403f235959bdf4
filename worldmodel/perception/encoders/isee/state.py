"""Slots, and what the encoder carries from one frame to the next.

A slot is 60 appearance values followed by the position stream: centre x, y and log standard deviation x, y, in
coordinates that run from -1 to 1 across the image. Slot 0 is the background.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from worldmodel.slots import WHOLE_IMAGE, either


class State(NamedTuple):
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
    bond: Tensor  # (B, K, K): the evidence, from the frames on which two slots touched, that they share an object
    color_model: Tensor  # (B, K, 4, 4), the moments of its colours

    @classmethod
    def empty(cls, batch: int, slots: int, width: int, device: torch.device) -> "State":
        """Before the first frame: the background and no objects."""
        zeros = torch.zeros(batch, slots, device=device)
        background = (torch.arange(slots, device=device) == 0).expand(batch, -1)
        pose = torch.tensor(WHOLE_IMAGE, device=device).expand(batch, slots, -1)
        appearance, velocity, apart = (zeros.new_zeros(batch, slots, size) for size in (width, 2, slots))
        return cls(
            appearance,
            pose,
            velocity,
            background,
            background,
            zeros.bool(),
            zeros,
            zeros + 1e4,
            zeros,
            apart,
            apart,
            zeros.new_zeros(batch, slots, 4, 4),
        )

    @property
    def slots(self) -> Tensor:
        return torch.cat([self.appearance, self.pose], -1)

    def reborn(self, born: Tensor, color_model: Tensor) -> "State":
        """The slots `born` (B, K) lose their history, and get this color_model."""
        old = ~born[:, :, None] & ~born[:, None]
        history = {"seen": self.seen * ~born, "apart": self.apart * old, "bond": self.bond * old}
        return self._replace(**history, color_model=either(born, color_model, self.color_model))

    def turned(self) -> "State":
        """The detached start of a stream that runs the other way in time."""
        return State(*(part.detach() for part in self._replace(velocity=-self.velocity)))
