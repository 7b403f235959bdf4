"""The cost of an imagined trajectory, in pixels of the 128 px frame. Decoding is left out of this inner loop."""

import torch
from torch import Tensor

from worldmodel.frames import MASK_SIZE
from worldmodel.slots import centres, extents

PIXELS = MASK_SIZE / 2  # Per unit of the slots' coordinates.
BODY, MARGIN = 2.3, 1.0  # An object's radius is taken as this many standard deviations, plus this many pixels.
OVERLAP_WEIGHT, EFFORT_WEIGHT = 1.0, 0.02


def gaps(positions: Tensor, sizes: Tensor) -> Tensor:
    """The clearance (..., M, M) between ellipses, negative where they overlap."""
    offset = PIXELS * (positions[..., :, None, :] - positions[..., None, :, :])
    radii = BODY * PIXELS * sizes + MARGIN
    distance = (offset.square().sum(-1) + 1e-6).sqrt()
    reach = ((offset / (radii[..., :, None, :] + radii[..., None, :, :])).square().sum(-1) + 1e-9).sqrt()
    return distance - distance / reach


class ArrangementCost:
    """Distance from the aims at the last step, plus overlap on the way, plus a little for the path's length."""

    def __init__(self, start: Tensor, aims: Tensor) -> None:
        """`start` (M, 64) holds the objects and `aims` (M, 2) where their centres should end."""
        self.start, self.aims = centres(start), aims
        # Overlap that the start or the goal itself forces is not charged, or it would pull objects off their aims.
        self.first_gap, self.last_gap = (gaps(at, extents(start)).clamp(max=0) for at in (self.start, aims))
        self.sizes = extents(start)

    def __call__(self, slots: Tensor) -> Tensor:
        """Imagined objects (N, H, M, 64) -> costs (N,)."""
        path, horizon = centres(slots), slots.shape[1]
        miss = ((PIXELS * (path[:, -1] - self.aims)).square().sum(-1) + 0.25).sqrt()
        progress = torch.arange(1, horizon + 1, device=path.device)[:, None, None] / horizon
        excused = torch.minimum(self.first_gap * (1 - progress), self.last_gap * progress)
        overlap = (excused - gaps(path, self.sizes)).clamp(min=0).triu(1)
        steps = PIXELS * path.diff(dim=1, prepend=self.start.expand_as(path[:, :1]))
        return (
            miss.sum(-1)
            + OVERLAP_WEIGHT * overlap.sum((2, 3)).mean(1)
            + EFFORT_WEIGHT * steps.square().mean(1).sum((1, 2))
        )
