"""Goals: where the objects should go, as x, y in pixels.

The model stretches every frame to a square, and plans are scored in that square at 128 px. A layout says in which
frame its points are given, so that a circle can be round in the user's own picture.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from worldmodel.errors import WorldModelError
from worldmodel.frames import MASK_SIZE

CENTRE = (MASK_SIZE - 1) / 2
STAR_RADIUS = 40.0
CIRCLE_RADIUS = 44.0
SPAN = 96.0  # The most that a row of objects takes up,
SPACING = 36.0  # and the most room between two of them.
NO_OUTLINE = np.empty((0, 2))


class Layout(NamedTuple):
    """Points for objects to go to.

    `frame` says what their pixels are:

        "stretched"  the whole picture, stretched to 128 x 128
        "square"     the largest square in the middle of the picture, at 128 x 128, so that shapes stay true
        "input"      the picture's own
    """

    points: np.ndarray  # (P, 2)
    outline: np.ndarray  # (L, 2), a path to draw through them
    frame: str = "stretched"

    def stretched(self, input_size: tuple[int, int]) -> "Layout":
        """Return this layout in the stretched frame, for a picture of this width and height."""
        size = np.array(input_size)
        if self.frame == "square":
            scale = size.min() / size
            return Layout(CENTRE + scale * (self.points - CENTRE), CENTRE + scale * (self.outline - CENTRE))
        if self.frame == "input":
            check_inside(self.points, input_size, "the goal")
            return Layout(from_input(self.points, input_size), from_input(self.outline, input_size))
        return self


Goal = Callable[[int], Layout] | np.ndarray  # A layout for a number of objects, or an image (H, W, 3).


def from_input(points: np.ndarray, input_size: tuple[int, int]) -> np.ndarray:
    """Convert x, y in a picture of this width and height into the stretched frame."""
    return (points + 0.5) * MASK_SIZE / np.array(input_size) - 0.5


def to_input(points: np.ndarray, input_size: tuple[int, int]) -> np.ndarray:
    """Convert x, y in the stretched frame into a picture of this width and height."""
    return (points + 0.5) * np.array(input_size) / MASK_SIZE - 0.5


def check_inside(points: np.ndarray, size: tuple[int, int], source: object) -> None:
    """Refuse points (P, 2) that lie outside a frame of this width and height."""
    outside = ~((points >= 0) & (points <= size)).all(1)
    if outside.any():
        raise WorldModelError(f"{source}: {points[outside][0].tolist()} is outside the {size[0]} x {size[1]} px frame")


def _ring(count: int, radius: float | np.ndarray) -> np.ndarray:
    """Evenly spaced points, the first straight up."""
    angles = 2 * np.pi * np.arange(count) / count
    return CENTRE + (radius * np.stack([np.sin(angles), -np.cos(angles)])).T


def _closed(path: np.ndarray) -> np.ndarray:
    return np.vstack([path, path[:1]])


def _rows(count: int, columns: int) -> np.ndarray:
    row, column = np.divmod(np.arange(count), columns)
    spacing = min(SPACING, SPAN / max(columns - 1, 1))
    return CENTRE + spacing * np.stack([column - (columns - 1) / 2, row - row[-1] / 2], -1)


def star(count: int) -> Layout:
    """A star with one tip for each object."""
    inner_radius = STAR_RADIUS * (0.382 if count > 3 else 0.25)
    corners = _ring(2 * count, np.tile([STAR_RADIUS, inner_radius], count))
    return Layout(corners[::2], _closed(corners), "square")


def circle(count: int) -> Layout:
    """Evenly spaced points on a circle."""
    return Layout(_ring(count, CIRCLE_RADIUS), _closed(_ring(48, CIRCLE_RADIUS)), "square")


def line(count: int) -> Layout:
    """A centred row."""
    points = _rows(count, count)
    return Layout(points, points[[0, -1]], "square")


def grid(count: int) -> Layout:
    """A centred grid that is as nearly square as it can be."""
    points = _rows(count, math.ceil(math.sqrt(count)))
    left, top = points.min(0)
    right, bottom = points.max(0)
    return Layout(points, _closed(np.array([[left, top], [right, top], [right, bottom], [left, bottom]])), "square")


SHAPES = {"star": star, "circle": circle, "line": line, "grid": grid}
