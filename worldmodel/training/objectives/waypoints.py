"""The objective of the waypoint network: the likelihood of the state that play passed halfway between two others."""

import torch
from torch import Tensor

from worldmodel.control.costs.waypoints import Waypoints
from worldmodel.perception.shape import pose_distance
from worldmodel.slots import Slots
from worldmodel.training.loop import Objective
from worldmodel.training.objectives.agent_dynamics import batch_slots

MOVED = 0.3  # In radii.
SCATTER = 0.2  # Of a waypoint, as a share of the way's length plus the object's radius.


def journeys(slots: Slots) -> Slots:
    """Return the paths (N, T) of the slots (B, T, K) that show throughout and move, forwards and then backwards."""
    paths = slots.map(lambda tensor: tensor.transpose(1, 2))[slots.visible.all(1)]
    paths = paths[pose_distance(paths[:, 0], paths[:, -1]) > MOVED * paths[:, 0].radii]
    return Slots.cat([paths, paths.map(lambda tensor: tensor.flip(1))])


class WaypointObjective(Objective):
    """The negative log-likelihood of the halfway state under the network's mixture."""

    def __init__(self, waypoints: Waypoints) -> None:
        super().__init__()
        self.waypoints = waypoints

    def forward(self, appearance: Tensor, pose: Tensor, visible: Tensor, actions: Tensor) -> dict[str, Tensor]:
        """Each journey ends on a random frame of its second half."""
        paths = journeys(batch_slots(appearance, pose, visible))
        count, length = paths.shape
        rows = torch.arange(count, device=pose.device)
        last_steps = torch.randint_like(rows, length // 2, length - 1)
        travelled = pose_distance(paths[:, 1:], paths[:, :-1]).cumsum(1)
        way = travelled[rows, last_steps, None]
        halfway = paths[rows, 1 + (travelled - way / 2).abs().argmin(1)][:, None]

        waypoints, logits = self.waypoints.candidates(paths[:, 0], paths[rows, last_steps + 1])
        scatter = SCATTER * (way + halfway.radii)
        likelihood = (logits.log_softmax(1) - pose_distance(waypoints, halfway) / scatter).logsumexp(1)
        return {"waypoint": -likelihood.sum() / max(count, 1)}
