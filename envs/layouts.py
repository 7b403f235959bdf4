"""Where objects start and where they should go, as x, y in object widths from the middle of the table, y up."""

import math

import numpy as np
from numpy.random import Generator

VIEW = 6.7  # Half the image's side.
PIXEL = VIEW / 64  # Of the 128 px frame in which named shapes are defined.
SHAPES = ("star", "circle", "line", "grid")
SPREAD, SPACING, LEAST_JOURNEY = 4.4, 1.7, 3.0


def shape(name: str, count: int) -> np.ndarray:
    """The vertices (count, 2) of a named shape."""
    index = np.arange(count)
    if name in ("star", "circle"):
        tips = 1j * np.exp(-2j * np.pi * index / count) * (40 if name == "star" else 44)
        return PIXEL * np.stack([tips.real, tips.imag], -1)
    columns = count if name == "line" else math.ceil(math.sqrt(count))
    cells = np.stack([index % columns, -(index // columns)], -1)
    return PIXEL * min(36, 96 / max(columns - 1, 1)) * (cells - (cells.min(0) + cells.max(0)) / 2)


def scatter(rng: Generator, count: int, away_from: np.ndarray | None = None, clear: float = 0) -> np.ndarray:
    """Spaced points (count, 2), each of them at least three widths from its row of `away_from`.

    None is nearer than `clear` to the line y = 0.
    """
    points = np.empty((0, 2))
    while len(points) < count:
        point = rng.uniform(-SPREAD, SPREAD, 2)
        far = away_from is None or np.linalg.norm(point - away_from[len(points)]) >= LEAST_JOURNEY
        if far and abs(point[1]) >= clear and (np.linalg.norm(points - point, axis=1) >= SPACING).all():
            points = np.vstack([points, point])
    return points
