"""The one goal matcher: which object goes where, for a plan in imagination and for an agent alike."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from worldmodel.control.goals import NO_OUTLINE, Goal
from worldmodel.errors import NoObjectError
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.slots import Slots, from_pixels, to_pixels

# Weights, beside 1 for the distance between two descriptors. At 1 in all, two slots are different objects.
SIZE_WEIGHT = 0.4  # Of the difference between their log radii.
DISTANCE_WEIGHT = 0.04  # Of the squared distance between their centres, which only settles ties between look-alikes.
IN_PLACE_BONUS = 0.2  # For an object that is already there, so that look-alikes are not swapped back and forth.


class Targets(NamedTuple):
    """What a goal asks of M objects."""

    ids: Tensor  # (M,), their slots
    points: Tensor  # (M, 2), in pixels of the stretched 128 px frame
    poses: Tensor | None  # (M, P), if the goal is an image
    outline: np.ndarray  # (L, 2), the goal's shape, for drawing

    @property
    def centres(self) -> Tensor:
        """(M, 2): the points in the slots' coordinates."""
        return from_pixels(self.points, MASK_SIZE, MASK_SIZE)

    def only(self, kept: Tensor) -> "Targets":
        """Return the targets of the objects that `kept` (M,) marks."""
        poses = None if self.poses is None else self.poses[kept]
        return Targets(self.ids[kept], self.points[kept], poses, self.outline)

    def applied_to(self, slots: Slots) -> tuple[Slots, Tensor]:
        """Return slots (K,) as the goal would have them, and which (K,) of them have a target."""
        has_target = torch.zeros_like(slots.visible).index_fill(0, self.ids, True)
        if self.poses is not None:
            slots = slots.replace(pose=slots.pose.index_copy(0, self.ids, self.poses))
        return slots.with_centres(slots.centres.index_copy(0, self.ids, self.centres)), has_target


def pair_with_points(centres: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair objects with points for the least total squared distance, under which straight paths do not meet.

    Returns:
        The rows of `centres` (M, 2) that are paired, and the row of `points` (P, 2) for each.
    """
    return linear_sum_assignment(np.square(centres[:, None] - points).sum(-1))


def pair_by_appearance(objects: Slots, shown: Slots) -> tuple[np.ndarray, np.ndarray]:
    """Pair objects (M,) with those that an image shows (P,). Both have descriptors as their appearance.

    Returns:
        The indices of the objects that the image shows, and of their counterparts.
    """
    size_change = (objects.radii[:, None] / shown.radii).log().abs()
    unlike = (objects.appearance[:, None] - shown.appearance).norm(dim=-1) + SIZE_WEIGHT * size_change
    travel = (objects.centres[:, None] - shown.centres).square().sum(-1)
    in_place = travel < shown.radii.square()
    costs = unlike.clamp(max=1) + DISTANCE_WEIGHT * travel - IN_PLACE_BONUS * in_place
    rows, columns = linear_sum_assignment(costs.cpu().numpy())
    same = unlike.cpu().numpy()[rows, columns] < 1
    return rows[same], columns[same]


def objects_in_goal(tracker: Tracker, seen: Observation, image: np.ndarray) -> Observation:
    """Return the slots (K,) of a goal image, or refuse it if it is not of the scene that has been seen."""
    pixels = torch.tensor(np.ascontiguousarray(image))
    if seen.last_frame is not None and not tracker.encoder.same_scene(seen.last_frame, pixels):
        raise NoObjectError("the goal image shows another scene than the one to be arranged")
    return tracker.elsewhere(pixels)


def match_goal(
    goal: Goal, objects: Slots, ids: Tensor, input_size: tuple[int, int], look: Callable[[np.ndarray], Slots]
) -> Targets:
    """Give objects their targets. Spare objects get none, and spare points stay empty.

    Args:
        goal: A function that gives a layout, or an image.
        objects: (M,), with descriptors as their appearance.
        ids: (M,), their slots' numbers.
        input_size: The width and height of the picture that they were seen in.
        look: Gives the objects (P,) of an image, with descriptors as their appearance.
    """
    if not len(objects):
        raise NoObjectError("there is no object to arrange")
    if isinstance(goal, np.ndarray):
        shown = look(goal)
        rows, columns = pair_by_appearance(objects, shown)
        if not len(rows):
            raise NoObjectError("the goal image shows none of the objects that have been seen")
        matched = shown[columns]
        return Targets(ids[rows], to_pixels(matched.centres, MASK_SIZE, MASK_SIZE), matched.pose, NO_OUTLINE)

    layout = goal(len(objects)).stretched(input_size)
    rows, columns = pair_with_points(to_pixels(objects.centres, MASK_SIZE, MASK_SIZE).cpu().numpy(), layout.points)
    return Targets(ids[rows], objects.pose.new_tensor(layout.points[columns]), None, layout.outline)
