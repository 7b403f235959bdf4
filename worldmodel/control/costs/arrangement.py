"""The cost of a plan in imagination, in pixels of the 128 px frame. Decoding is left out of this inner loop."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from worldmodel.control.costs.base import COSTS, Cost, Task
from worldmodel.frames import MASK_SIZE
from worldmodel.slots import Slots

PIXELS = MASK_SIZE / 2  # Per unit of the slots' coordinates.
RADIUS = 2.3  # An object's radius is taken as this many standard deviations,
MARGIN = 1.0  # plus this many pixels.
OVERLAP_WEIGHT = 1.0
EFFORT_WEIGHT = 0.02


def gaps(centres: Tensor, extents: Tensor) -> Tensor:
    """Return the clearance (..., M, M) in pixels between ellipses. It is negative where they overlap."""
    offsets = PIXELS * (centres[..., :, None, :] - centres[..., None, :, :])
    radii = RADIUS * PIXELS * extents + MARGIN
    joint_radii = radii[..., :, None, :] + radii[..., None, :, :]
    distances = (offsets.square().sum(-1) + 1e-6).sqrt()
    in_joint_radii = ((offsets / joint_radii).square().sum(-1) + 1e-9).sqrt()
    return distances - distances / in_joint_radii


@dataclass(frozen=True, kw_only=True)
class ArrangementTask(Task):
    """A task with the overlaps (M, M) that its start and its goal force, as negative gaps."""

    extents: Tensor
    first_gaps: Tensor
    last_gaps: Tensor


@COSTS.register("arrangement")
class ArrangementCost(Cost):
    """Distance from the goal at the last step, plus overlap on the way, plus a little for the path's length."""

    def subgoal(self, task: Task, memory: Any) -> ArrangementTask:
        """Overlap that the start or the goal forces is not charged, or it would pull objects off their targets."""
        extents = task.start.extents
        return ArrangementTask(
            **vars(task),
            extents=extents,
            first_gaps=gaps(task.start.centres, extents).clamp(max=0),
            last_gaps=gaps(task.goal.centres, extents).clamp(max=0),
        )

    def forward(self, trajectory: Slots, actions: Tensor, task: ArrangementTask) -> Tensor:
        """An object with no target should stay where it is."""
        path = trajectory.centres
        horizon = path.shape[1]
        miss = ((PIXELS * (path[:, -1] - task.goal.centres)).square().sum(-1) + 0.25).sqrt()

        progress = torch.arange(1, horizon + 1, device=path.device)[:, None, None] / horizon
        excused = torch.minimum(task.first_gaps * (1 - progress), task.last_gaps * progress)
        overlap = (excused - gaps(path, task.extents)).clamp(min=0).triu(1)

        steps = PIXELS * path.diff(dim=1, prepend=task.start.centres.expand_as(path[:, :1]))
        effort = steps.square().mean(1).sum((1, 2))
        return miss.sum(-1) + OVERLAP_WEIGHT * overlap.sum((2, 3)).mean(1) + EFFORT_WEIGHT * effort
