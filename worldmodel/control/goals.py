"""Goals: where the objects should go, as x, y in pixels of the 128 px frame that plans are scored in."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from worldmodel.frames import MASK_SIZE

CENTRE, STAR_RADIUS, CIRCLE_RADIUS, SPAN = (MASK_SIZE - 1) / 2, 40.0, 44.0, 96.0


class Layout(NamedTuple):
    points: np.ndarray  # (P, 2)
    outline: np.ndarray  # (L, 2), a path to draw through them


def _ring(count: int, radius: float | np.ndarray) -> np.ndarray:
    """Evenly spaced points, the first straight up."""
    angles = 2 * np.pi * np.arange(count) / count
    return CENTRE + (radius * np.stack([np.sin(angles), -np.cos(angles)])).T


def star(count: int) -> Layout:
    """One tip per object."""
    outline = _ring(2 * count, np.tile([STAR_RADIUS, STAR_RADIUS * (0.382 if count > 3 else 0.25)], count))
    return Layout(outline[::2], np.vstack([outline, outline[:1]]))


def circle(count: int) -> Layout:
    outline = _ring(48, CIRCLE_RADIUS)
    return Layout(_ring(count, CIRCLE_RADIUS), np.vstack([outline, outline[:1]]))


def _rows(count: int, columns: int) -> np.ndarray:
    row, column = np.divmod(np.arange(count), columns)
    spacing = min(36.0, SPAN / max(columns - 1, 1))
    return CENTRE + spacing * np.stack([column - (columns - 1) / 2, row - row[-1] / 2], -1)


def line(count: int) -> Layout:
    points = _rows(count, count)
    return Layout(points, points[[0, -1]])


def grid(count: int) -> Layout:
    points = _rows(count, math.ceil(math.sqrt(count)))
    (left, top), (right, bottom) = points.min(0), points.max(0)
    return Layout(points, np.array([[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]))


SHAPES = {"star": star, "circle": circle, "line": line, "grid": grid}

Goal = Callable[[int], Layout] | np.ndarray  # A layout for a number of objects, or an image (H, W, 3).


def assign(positions: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair objects with points for the least total squared distance, under which straight paths do not meet."""
    return linear_sum_assignment(np.square(positions[:, None] - points).sum(-1))
