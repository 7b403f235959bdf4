"""A goal as a user gives it: by name, as points or an image, or in a file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from worldmodel.control.goals import NO_OUTLINE, SHAPES, Goal, Layout, check_inside
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json
from worldmodel.frames import MASK_SIZE, check_frames
from worldmodel.images import SUFFIXES, read_image


@dataclass(frozen=True)
class FixedPoints:
    """A goal whose layout is the same for any number of objects."""

    layout: Layout

    def __call__(self, count: int) -> Layout:
        return self.layout


def _read_points(values: object, source: object) -> Goal:
    """A list of points at 128 px, or `{"input": points}` in the input's own pixels."""
    frame = "stretched"
    if isinstance(values, Mapping) and set(values) == {"input"}:
        frame = "input"
        values = values["input"]
    try:
        points = np.array(values, float)
    except (TypeError, ValueError):
        points = np.empty(0)

    if points.ndim != 2 or points.shape[1] != 2 or not len(points):
        raise WorldModelError(
            f"{source} must be a list of [x, y] points at {MASK_SIZE} px, such as [[32, 64], [96, 64]], "
            'or {"input": [[x, y], ...]} in the input\'s own pixels'
        )
    if frame == "stretched":
        check_inside(points, (MASK_SIZE, MASK_SIZE), source)
    if len(np.unique(points, axis=0)) < len(points):
        raise WorldModelError(f"{source} names a point twice")
    return FixedPoints(Layout(points, NO_OUTLINE, frame))


def _read_text(text: str) -> Goal:
    if text.lower() in SHAPES:
        return SHAPES[text.lower()]
    if text[:1] + text[-1:] in ("[]", "{}"):
        try:
            return _read_points(json.loads(text), "the goal")
        except ValueError as error:
            raise WorldModelError(f"the goal is not valid JSON: {error}") from error

    path = Path(text)
    if path.suffix.lower() == ".json":
        return _read_points(read_json(path), text)
    if path.suffix.lower() in SUFFIXES:
        return read_image(path, f"the goal image {text}")
    raise WorldModelError(f"unknown goal {text!r}; use {', '.join(SHAPES)}, a .json list of points or an image")


def read_goal(goal: object) -> Goal:
    """Read a goal: a shape's name, points, an image or a function that gives a layout; or a path or JSON text."""
    if callable(goal):
        return goal
    if isinstance(goal, np.ndarray) and goal.ndim == 3:
        return check_frames(goal[None], "the goal image")[0]
    if isinstance(goal, str | Path):
        return _read_text(str(goal).strip())
    return _read_points(goal, "the goal")
