"""One frame as the walker sees it, whichever encoder made it."""

from typing import NamedTuple

from torch import Tensor


class WalkerInput(NamedTuple):
    """A frame's N patches and K slots. Positions run from -1 to 1 across the image."""

    features: Tensor  # (B, N, C), the appearance of each patch
    points: Tensor  # (B, N, 2), P*: where a slot would be that attended to this patch alone
    masks: Tensor  # (B, K, 4 N), each slot's share of each cell; none for the background
    centres: Tensor  # (B, K, 2), the slots' centres; for a hidden slot, where it was last taken to be
    extents: Tensor  # (B, K, 2), their standard deviations, as last seen whole
    visible: Tensor  # (B, K): the slot sees enough of its object to know where it is
    updated: Tensor  # (B, K): and it is not held
    new: Tensor  # (B, K): it is new on this frame, or stands for nothing

    def centres_of(self, slots: Tensor) -> Tensor:
        """Return the centres (B, W, 2) of the slots with these indices (B, W)."""
        return self.centres.take_along_dim(slots[..., None], 1)
