"""The geometric cost for a body that moves by steps, and that may push objects to their targets, one at a time."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from worldmodel.control.costs.base import COSTS, EFFORT, Cost, Task, late_steps_first
from worldmodel.control.costs.progress import Progress
from worldmodel.perception.shape import DIAMETER, best_rotation, safe_norm
from worldmodel.slots import Slots

THERE = 0.04  # In an object's widths: the distance from its target at which it is done.
PATIENCE = 14  # Steps.

# Weights, beside 1 for an object's distance from its target.
LEVERAGE = 1.3  # Its angle from the target's, times its radius.
APPROACH = 0.25  # The body's distance from the object being worked on.
CLEARANCE = 1.0  # Overlap between driven slots.


@dataclass
class PushingConfig:
    """Distances from an object's target, in its widths."""

    far: float = 0.7  # Beyond this, it needs work.
    near: float = 0.35  # Within this, it can wait for the others.
    approach: float = 0.0  # The weight of the body's own way to it, in judging whether work on it has stalled.


class Focus:
    """Chooses the object to work on: first roughly, the nearest first, and then each in turn more exactly."""

    def __init__(self, config: PushingConfig) -> None:
        self.config = config
        self.slot: int | None = None
        self._progress = Progress(PATIENCE)

    def choose(
        self, slots: np.ndarray, misses: np.ndarray, errors: np.ndarray, ways: np.ndarray, detours: np.ndarray
    ) -> int | None:
        """Return an index into `slots`, or None if all are done.

        Args:
            slots: The numbers of the objects that have targets.
            misses: Their distances from those, in widths.
            errors: The same, with their angles counted too.
            ways: The body's distance from each, in widths.
            detours: What it costs to begin on each.
        """
        rough = (misses > self.config.far).any()
        current = slots == self.slot
        if current.any():
            error = errors[current].item()
            way = ways[current].item()
            unfinished = misses[current].item() > self.config.near if rough else error > max(THERE, errors.max() / 2)
            if unfinished and not self._progress.stalled(error + self.config.approach * way):
                return int(current.argmax())

        # The object that was just worked on comes last.
        if rough:
            rank = np.where(misses > self.config.far, detours + 1e3 * current, np.inf)
        else:
            rank = -errors * np.where(current, 0.3, 1)
        index = int(rank.argmin()) if errors.max() > THERE else None
        self.slot = None if index is None else slots[index]
        self._progress.restart()
        return index


@dataclass(frozen=True, kw_only=True)
class PushingTask(Task):
    """A task with one object in focus, or none."""

    focus: int | None  # An index into the M slots.
    radii: Tensor  # (M,)
    weights: Tensor  # (M,), of each slot's error
    orientations: Tensor  # (M,), those that the slots should reach
    leverage: Tensor  # (M,), the weight of an angle


def _behind(centres: Tensor, targets: Tensor, joint_radii: Tensor) -> Tensor:
    """Where the body would stand clear of objects (..., 2), on the side away from their targets."""
    away = centres - targets
    return centres + away * (1.7 * joint_radii / safe_norm(away))[..., None]


@COSTS.register("pushing", PushingConfig)
class PushingCost(Cost):
    """Each slot's distance from its target, and the body's distance from the far side of the object in focus."""

    def __init__(self, config: PushingConfig | None = None) -> None:
        super().__init__(config or PushingConfig())

    def initial_state(self) -> Focus:
        """No object is in focus."""
        return Focus(self.config)

    @staticmethod
    def _detours(task: Task, objects: Tensor, radii: Tensor) -> Tensor:
        """The body's way to each object. One whose target is occupied by another should wait."""
        centres = task.start.centres[objects]
        targets = task.goal.centres[objects]
        spots = _behind(centres, targets, radii[objects] + radii[task.driven].mean())
        ways = torch.cdist(spots, task.start.centres[task.driven]).amin(1)
        occupied = (torch.cdist(targets, centres) < DIAMETER * radii[objects]).fill_diagonal_(False).any(1)
        return ways + occupied

    def subgoal(self, task: Task, memory: Focus | None) -> PushingTask:
        """Choose the object to push. The body's own target waits until there is none."""
        radii = task.start.radii
        zeros = torch.zeros_like(radii)
        unfocused = PushingTask(
            **vars(task), focus=None, radii=radii, weights=task.has_target.float(), orientations=zeros, leverage=zeros
        )
        objects = (task.has_target & ~task.driven).nonzero()[:, 0]
        if not len(objects):
            return replace(unfocused, straight=True)

        angles, clarity = best_rotation(task.start, task.goal)
        leverage = LEVERAGE * radii * clarity * ~task.driven
        distances = safe_norm(task.start.centres - task.goal.centres)
        widths = DIAMETER * radii
        misses = (distances / widths)[objects]
        errors = ((distances + leverage * angles.abs()) / widths)[objects]
        detours = self._detours(task, objects, radii)
        ways = torch.cdist(task.start.centres[objects], task.start.centres[task.driven]).amin(1) / widths[objects]
        figures = (task.ids[objects], misses, errors, ways, detours)
        index = (memory or Focus(self.config)).choose(*(figure.numpy() for figure in figures))
        if index is None:
            return replace(unfocused, straight=True)

        focus = int(objects[index])
        others_are_near = not (misses[objects != focus] > self.config.far).any()  # Until then, angles do not count.
        return replace(
            unfocused,
            focus=focus,
            weights=unfocused.weights * ~task.driven,
            orientations=task.start.orientation + angles,
            leverage=leverage * others_are_near,
        )

    @staticmethod
    def _approach(centres: Tensor, errors: Tensor, task: PushingTask) -> Tensor:
        """The body's distance (N, H) from where it can push the object in focus."""
        pushed = centres[:, :, task.focus]
        target = task.goal.centres[task.focus]
        radius = task.radii[task.focus]
        # The more of its error is angle, the less it matters from which side the body comes.
        sidedness = (safe_norm(pushed - target) / errors[..., task.focus]).square()[..., None]
        spot = pushed.lerp(_behind(pushed, target, radius + task.radii[task.driven].mean()), sidedness)
        slack = radius * (2.5 - 2 * sidedness)
        return (safe_norm(centres[:, :, task.driven] - spot[:, :, None]) - slack).relu().amin(-1)

    @staticmethod
    def _overlap(body: Tensor, radii: Tensor) -> Tensor:
        """The overlap (N, H) between driven slots with the centres (N, H, M, 2)."""
        room = safe_norm(body[..., None, :] - body[..., None, :, :]) - 1.6 * (radii + radii[:, None])
        return (-room).relu().triu(1).sum((-1, -2))

    def forward(self, trajectory: Slots, actions: Tensor, task: PushingTask) -> Tensor:
        """Every step counts, and later ones more."""
        centres = trajectory.centres
        misturned = (task.orientations - trajectory.orientation).abs()
        errors = safe_norm(centres - task.goal.centres) + task.leverage * misturned
        costs = errors @ task.weights + EFFORT * safe_norm(actions[:, :, task.driven]).sum(-1)
        if task.focus is not None:
            costs = costs + APPROACH * self._approach(centres, errors, task)
        if task.driven.sum() > 1:
            costs = costs + CLEARANCE * self._overlap(centres[:, :, task.driven], task.radii[task.driven])
        return late_steps_first(costs)
