"""Goals: where the objects should go, as x, y in pixels of the 128 px frame that plans are scored in."""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from worldmodel.data.readers.images import SUFFIXES, read_image
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json
from worldmodel.perception.figure import MASK_SIZE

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


def _points(values: object, source: object) -> Goal:
    try:
        points = np.array(values, float)
    except (TypeError, ValueError):
        points = np.empty(0)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise WorldModelError(f"{source} must be a list of [x, y] points, such as [[32, 64], [96, 64]]")
    if (outside := ~((points >= 0) & (points <= MASK_SIZE)).all(1)).any():
        raise WorldModelError(f"{source}: {points[outside][0].tolist()} is outside the {MASK_SIZE} px frame")
    if len(np.unique(points, axis=0)) < len(points):
        raise WorldModelError(f"{source} names a point twice")
    return lambda _: Layout(points, np.empty((0, 2)))


def read_goal(goal: object) -> Goal:
    """A shape's name, points or an image, or the path or JSON text of one of those."""
    if callable(goal) or (isinstance(goal, np.ndarray) and goal.ndim == 3):
        return goal
    if not isinstance(goal, str | Path):
        return _points(goal, "the goal")
    text, suffix = str(goal).strip(), Path(goal).suffix.lower()
    if text.lower() in SHAPES:
        return SHAPES[text.lower()]
    if text.startswith("[") and text.endswith("]"):
        try:
            return _points(json.loads(text), "the goal")
        except ValueError as error:
            raise WorldModelError(f"the goal is not valid JSON: {error}") from error
    if suffix == ".json":
        return _points(read_json(Path(goal)), goal)
    if suffix in SUFFIXES:
        return read_image(Path(goal), f"the goal image {goal}")
    raise WorldModelError(f"unknown goal {text!r}; use {', '.join(SHAPES)}, a .json list of points or an image")


def assign(positions: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair objects with points for the least total squared distance, under which straight paths do not meet."""
    return linear_sum_assignment(np.square(positions[:, None] - points).sum(-1))
