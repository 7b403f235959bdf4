"""A goal as an aim for each slot: slot values (K, 20), with NaN for whatever the goal leaves open."""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from worldmodel.control.goals import Layout, assign
from worldmodel.errors import NoObjectError
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.shape import COLOUR, PLACE, SIZE, Sight
from worldmodel.slots import from_pixels

LIKENESS = 0.25  # Objects whose mean colours are further apart are not the same object.


def from_image(slots: np.ndarray, known: np.ndarray, goal: Sight) -> np.ndarray:
    """Pair the `known` slots with a goal image's by appearance. Distance only settles ties between look-alikes."""
    here, there = np.flatnonzero(known), goal.slots[goal.active]
    difference = slots[here, None] - there
    unlike = np.linalg.norm(difference[..., COLOUR], axis=-1) + 0.1 * np.abs(difference[..., SIZE])
    rows, columns = linear_sum_assignment(unlike.clip(max=LIKENESS) + 0.01 * np.square(difference[..., PLACE]).sum(-1))
    kept = unlike[rows, columns] < LIKENESS
    if not kept.any():
        raise NoObjectError("the goal image shows none of the objects that the agent has seen")
    aims = np.full_like(slots, np.nan)
    aims[here[rows[kept]]] = there[columns[kept]]
    return aims


def from_layout(slots: np.ndarray, objects: np.ndarray, layout: Callable[[int], Layout]) -> np.ndarray:
    """Pair the slots marked as `objects` with a layout's points, for the shortest ways."""
    if not len(ids := np.flatnonzero(objects)):
        raise NoObjectError("the agent sees no object to arrange")
    points = from_pixels(torch.tensor(layout(len(ids)).points), MASK_SIZE, MASK_SIZE).numpy()
    chosen, vertices = assign(slots[ids, PLACE], points)
    aims = np.full_like(slots, np.nan)
    aims[ids[chosen], PLACE] = points[vertices]
    return aims
