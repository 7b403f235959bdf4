"""The table's dimensions, and where objects start and should go.

Lengths are in object widths. Points are x, y from the middle of the table, with y up in the image.
"""

import math

import numpy as np
from numpy.random import Generator

TABLE_HALF_WIDTH = 5.5
OBJECT_REACH = 5.0  # How far an object's centre can go along each axis.
PUSHER_REACH = 6.2  # The pusher, like an arm from above, can pass outside the table's rim.
PUSHER_RADIUS = 0.4
ROOF_HALF_DEPTH = TABLE_HALF_WIDTH / 5  # The roof runs across the table along y = 0, and covers a fifth of it.
VIEW = 6.7  # Half the side of the square that the top-down camera sees.

SPAWN_REACH = 4.4  # Of starts and random goals, along each axis.
MIN_SPACING = 1.7  # Between two starts, or two random goals.
MIN_GOAL_DISTANCE = 3.0  # Between an object's start and its random goal.

# Named shapes are defined in the pixels of a 128 px top-down image.
SHAPES = ("star", "circle", "line", "grid")
PIXEL = VIEW / 64
RING_RADIUS_PX = {"star": 40, "circle": 44}
MAX_CELL_PX = 36
MAX_SPAN_PX = 96


def shape(name: str, count: int) -> np.ndarray:
    """The vertices (count, 2) of one of `SHAPES`, centred on the table."""
    if name in RING_RADIUS_PX:
        return _ring(count, RING_RADIUS_PX[name])
    columns = count if name == "line" else math.ceil(math.sqrt(count))
    return _grid(count, columns)


def _ring(count: int, radius_px: float) -> np.ndarray:
    """Evenly spaced points on a circle, clockwise from the top."""
    points = 1j * np.exp(-2j * np.pi * np.arange(count) / count) * radius_px
    return PIXEL * np.stack([points.real, points.imag], axis=-1)


def _grid(count: int, columns: int) -> np.ndarray:
    """Points that fill rows from the top left."""
    row, column = np.divmod(np.arange(count), columns)
    cells = np.stack([column, -row], axis=-1)
    centre = (cells.min(0) + cells.max(0)) / 2
    cell_px = min(MAX_CELL_PX, MAX_SPAN_PX / max(columns - 1, 1))
    return PIXEL * cell_px * (cells - centre)


def scatter(rng: Generator, count: int, away_from: np.ndarray | None = None, min_abs_y: float = 0) -> np.ndarray:
    """Draw well-spaced points on the table.

    Args:
        rng: The random stream.
        count: The number of points.
        away_from: (count or more, 2). Point i lies at least `MIN_GOAL_DISTANCE` from row i.
        min_abs_y: No point is nearer than this to the line y = 0.

    Returns:
        (count, 2).
    """
    points = np.empty((0, 2))
    while len(points) < count:
        candidate = rng.uniform(-SPAWN_REACH, SPAWN_REACH, 2)
        is_far = away_from is None or np.linalg.norm(candidate - away_from[len(points)]) >= MIN_GOAL_DISTANCE
        is_spaced = (np.linalg.norm(points - candidate, axis=1) >= MIN_SPACING).all()
        if is_far and is_spaced and abs(candidate[1]) >= min_abs_y:
            points = np.vstack([points, candidate])
    return points
