"""What an agent wants now, as the cost of an imagined future.

Costs say where things should be. How a push gets them there is left to the dynamics model.
"""

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.subgoals import FAR, Focus, Route
from worldmodel.control.waypoints import Waypoints
from worldmodel.perception.shape import (
    PLACE,
    SIZE,
    WIDTH,
    best_turn,
    form_distance,
    length,
    slot_distance,
)

IN_REACH = 1.3  # In radii: an aim this close needs no waypoint.
# Weights, beside 1 for an object's distance from its aim.
LEVERAGE = 1.3  # Its angle from the aim's, times its radius.
APPROACH = 0.25  # The body's distance from the object being worked on.
CLEARANCE = 1.0  # Overlap between driven slots.
EFFORT = 0.02


class Task:
    """One step's cost, for slots (K, 20) that all show, their aims (K, 20) and the mask (K,) of driven ones."""

    def __init__(self, slots: Tensor, aims: Tensor, driven: Tensor) -> None:
        self.slots, self.driven, self.wanted = slots, driven, ~aims[:, PLACE.start].isnan()
        self.radii, self.shaped = slots[:, SIZE].exp(), ~aims[:, 0].isnan()  # A named shape asks for places only.
        self.aims = torch.where(aims.isnan(), slots, aims)
        self.weights, self.focus = self.wanted.float(), -1
        self.angles = self.leverage = torch.zeros_like(self.radii)

    def _behind(self, places: Tensor, index: Tensor | int) -> Tensor:
        """Where the body would stand clear of an object, on the side away from its aim."""
        away = places - self.aims[index, PLACE]
        return places + away * (1.7 * (self.radii[index] + self.radii[self.driven].mean()) / length(away))[..., None]

    def attend(self, focus: Focus, ids: np.ndarray) -> None:
        """Choose the object to push. The body's own aim waits until there is none. `ids` (K,) name the slots."""
        objects = (self.wanted & ~self.driven).nonzero()[:, 0]
        if not len(objects):
            return
        angles, plainness = best_turn(self.slots, self.aims)
        places, widths = self.slots[:, PLACE], WIDTH * self.radii
        misses, leverage = length(places - self.aims[:, PLACE]), LEVERAGE * self.radii * plainness * ~self.driven
        detours = torch.cdist(self._behind(places[objects], objects), places[self.driven]).amin(1)
        taken = (
            (torch.cdist(self.aims[objects][:, PLACE], places[objects]) < widths[objects]).fill_diagonal_(False).any(1)
        )
        errors = (misses + leverage * angles.abs()) / widths
        index = focus.choose(
            ids[objects.numpy()], (misses / widths)[objects].numpy(), errors[objects].numpy(), (detours + taken).numpy()
        )
        if index >= 0:
            self.focus, self.weights = int(objects[index]), self.weights * ~self.driven
            others_far = (misses / widths)[objects[objects != self.focus]] > FAR
            self.angles, self.leverage = angles, leverage * (not others_far.any())

    def head_for(self, route: Route, waypoints: Waypoints) -> None:
        """A slot that is far from its aim in a goal image heads for a waypoint first."""
        distances = slot_distance(self.slots, self.aims) / self.radii
        far = self.shaped & (distances > IN_REACH)
        if far.any() and route.by_waypoints(float(distances[far].max()) / WIDTH):
            self.aims = torch.where(far[:, None], waypoints(self.slots, self.aims), self.aims)

    def of_steps(self, slots: Tensor, turns: Tensor, steps: Tensor) -> Tensor:
        """Imagined slots (N, H, K, 20) and turns (N, H, K), and the body's steps (N, H, M, 2) -> costs (N,)."""
        places = slots[..., PLACE]
        errors = length(places - self.aims[:, PLACE]) + self.leverage * (self.angles - turns.cumsum(1)).abs()
        costs = errors @ self.weights + EFFORT * length(steps).sum(-1)
        own, radii = places[:, :, self.driven], self.radii[self.driven]
        if self.focus >= 0:
            pushed = places[:, :, self.focus]
            # The more of its error is angle, the less it matters from which side the body comes.
            sidedness = (length(pushed - self.aims[self.focus, PLACE]) / errors[..., self.focus]).square()[..., None]
            spot = pushed.lerp(self._behind(pushed, self.focus), sidedness)[:, :, None]
            slack = self.radii[self.focus] * (2.5 - 2 * sidedness)
            costs = costs + APPROACH * (length(own - spot) - slack).relu().amin(-1)
        if len(radii) > 1:
            room = length(own[..., None, :] - own[..., None, :, :]) - 1.6 * (radii + radii[:, None])
            costs = costs + CLEARANCE * (-room).relu().triu(1).sum((-1, -2))
        return _over_time(costs)

    def of_commands(self, slots: Tensor, commands: Tensor) -> Tensor:
        """Imagined slots (N, H, K, 20) and commands (N, H, A) -> costs (N,)."""
        errors = length(slots[..., PLACE] - self.aims[:, PLACE]) + self.shaped * form_distance(slots, self.aims)
        return _over_time(errors @ self.weights + EFFORT * self.radii.mean() * commands.square().sum(-1))


def _over_time(costs: Tensor) -> Tensor:
    """Costs (N, H) -> (N,). Later steps count for more, so that a plan may lose ground first."""
    weights = torch.arange(1, costs.shape[1] + 1, dtype=costs.dtype)
    return costs @ weights / weights.sum()
