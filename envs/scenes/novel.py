"""Shapes and textures that no other family has. They are for testing: nothing bundled is trained on them."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull, KDTree

from worldmodel.envs.scenes import shapes, textures
from worldmodel.envs.scenes.shapes import Mesh


def _hull(points: np.ndarray) -> Mesh:
    hull = ConvexHull(points)
    a, b, c = points[hull.simplices].swapaxes(0, 1)
    outwards = (np.cross(b - a, c - a) * hull.equations[:, :3]).sum(-1, keepdims=True) > 0
    return Mesh(points, np.where(outwards, hull.simplices, hull.simplices[:, ::-1]))


def _gem(rng: Generator) -> list[Mesh]:
    points = rng.standard_normal((rng.integers(10, 24), 3))
    return [_hull(points / np.linalg.norm(points, axis=1, keepdims=True) * rng.uniform(0.5, 1, 3))]


def _star(rng: Generator) -> list[Mesh]:
    arms, inner, depth = rng.integers(3, 8), rng.uniform(0.4, 0.65), rng.uniform(0.2, 0.45)
    kites = np.exp(2j * np.pi * (np.arange(arms)[:, None] + [0, -0.5, 0, 0.5]) / arms) * [0, inner, 1, inner]
    return [_hull(np.array([[p.real, p.imag, z] for p in kite for z in (-depth, depth)])) for kite in kites]


def _horn(rng: Generator) -> list[Mesh]:
    """A bent, tapering tube."""
    angles, rise = np.linspace(0, rng.uniform(2, 4.5), 7), rng.uniform(0, 0.3)
    radii = rng.uniform(0.45, 0.7) * np.linspace(1, rng.uniform(0.3, 1), 7)
    around = np.linspace(0, 2 * np.pi, 8, endpoint=False)
    rings = [
        np.column_stack([np.outer(1 + r * np.cos(around), [np.cos(a), np.sin(a)]), r * np.sin(around) + rise * a])
        for a, r in zip(angles, radii, strict=True)
    ]
    return [_hull(np.concatenate(rings[index : index + 2])) for index in range(6)]


def _polycube(rng: Generator) -> list[Mesh]:
    corners, cubes = np.indices((2, 2, 2)).reshape(3, -1).T, {(0, 0, 0)}
    for _ in range(rng.integers(3, 7)):
        cubes.add(tuple(rng.choice(sorted(cubes)) + rng.choice([-1, 1]) * np.eye(3, dtype=int)[rng.integers(3)]))
    return [_hull((corners + cube).astype(float)) for cube in sorted(cubes)]


def shape(rng: Generator) -> list[Mesh]:
    return shapes.fitted([_gem, _star, _horn, _polycube][rng.integers(4)](rng))


def _pattern(rng: Generator, size: int, inks: np.ndarray) -> np.ndarray:
    """A mosaic, dots, a tartan, rings or zigzags, in up to four inks (4, 3)."""
    (y, x), count = np.mgrid[:size, :size] / size, rng.integers(2, 7)
    if (kind := rng.integers(5)) == 0:
        index = KDTree(rng.random((count**2, 2)), boxsize=1).query(np.stack([x, y], -1))[1] % 4
    elif kind == 1:
        index = np.hypot(x * count % 1 - 0.5, y * count % 1 - 0.5) < rng.uniform(0.2, 0.4)
    elif kind == 2:
        index = (x * count % 1 < 0.35) * 1 + (y * count % 1 < 0.35)
    elif kind == 3:
        index = np.hypot(x - 0.5, y - 0.5) * 3 * count % 3
    else:
        index = (y * count + abs(x * count % 1 - 0.5)) % 1 < 0.4
    return inks[index.astype(int)]


def skin(rng: Generator) -> np.ndarray:
    return np.tile(_pattern(rng, 64, np.stack([textures.paint(rng) for _ in range(4)])), (6, 1, 1))


def ground(rng: Generator) -> np.ndarray:
    base = textures.colour(rng, (0, 0.5), (0.3, 0.9))
    return _pattern(rng, 256, base * (1 + rng.normal(0, 0.12, (4, 1)) + rng.normal(0, 0.03, (4, 3))))
