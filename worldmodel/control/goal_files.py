"""A goal as a user gives it: by name, as points or an image, or in a file."""

import json
from pathlib import Path

import numpy as np

from worldmodel.control.goals import SHAPES, Goal, Layout
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json
from worldmodel.frames import MASK_SIZE
from worldmodel.images import SUFFIXES, read_image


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
