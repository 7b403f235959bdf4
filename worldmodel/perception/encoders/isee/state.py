"""What the encoder carries from one frame to the next.

A slot is its appearance followed by the position stream: centre x, y and log standard deviation x, y, in coordinates
that run from -1 to 1 across the image. Slot 0 is the background.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from worldmodel.perception.encoders.base import SETTLING_FRAMES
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
    retired: Tensor  # (B, K): its object is no longer expected, and only a close likeness brings the slot back
    reuses: Tensor  # (B, K): how often it has been taken from one object for another, for want of free slots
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
            retired=zeros.bool(),
            reuses=zeros.long(),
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

    @property
    def in_scene(self) -> Tensor:
        """The slots (B, K) whose object is taken to be there, seen or not."""
        return self.alive & ~self.retired

    @property
    def established(self) -> Tensor:
        """The slots (B, K) that stand for an object, and not for a flicker."""
        return self.alive & (self.seen >= SETTLING_FRAMES)

    def grown(self, count: int) -> "State":
        """The state with unused slots added, to make this many."""
        batch, old_count, width = self.appearance.shape
        if count == old_count:
            return self
        unused = State.empty(batch, count, width, self.appearance.device)
        parts = [part.clone() for part in unused]
        for part, old in zip(parts, self, strict=True):
            part[tuple(map(slice, old.shape))] = old
        return State(*parts)

    def reordered(self, order: Tensor) -> "State":
        """The state of the slots with these indices (B, K')."""
        clips = torch.arange(len(order), device=order.device)[:, None]
        state = State(*(part[clips, order] for part in self))
        columns = order[:, None].expand(-1, order.shape[1], -1)
        return state._replace(
            apart=state.apart.gather(2, columns), merge_evidence=state.merge_evidence.gather(2, columns)
        )

    def retiring(self, slots: Tensor) -> "State":
        """The state in which these slots (B, K), other than the background, are retired."""
        slots = slots & self.alive & ~self.is_background
        return self._replace(retired=self.retired | slots, visible=self.visible & ~slots, held=self.held & ~slots)

    def reborn(self, born: Tensor, color_model: Tensor) -> "State":
        """The state in which the slots `born` (B, K) are alive, with no history and their rows of `color_model`."""
        old_pairs = ~born[:, :, None] & ~born[:, None]
        return self._replace(
            alive=self.alive | born,
            reuses=self.reuses + (born & self.established),
            seen=self.seen * ~born,
            apart=self.apart * old_pairs,
            merge_evidence=self.merge_evidence * old_pairs,
            color_model=either(born, color_model, self.color_model),
        )

    def turned(self) -> "State":
        """The detached start of a stream that runs the other way in time."""
        return State(*(part.detach() for part in self._replace(velocity=-self.velocity)))
