"""Shapes and textures that no other family has. They are for testing: nothing bundled is trained on them."""

import itertools

import numpy as np
from numpy.random import Generator
from scipy.spatial import ConvexHull, KDTree

from worldmodel.envs.scenes import shapes, textures
from worldmodel.envs.scenes.shapes import Mesh

INKS = 4  # The most colours in one pattern.
HORN_RINGS = 7
HORN_SIDES = 8


def shape(rng: Generator) -> list[Mesh]:
    """A gem, a star, a horn or a polycube, as convex parts."""
    makers = [_gem, _star, _horn, _polycube]
    make = makers[rng.integers(len(makers))]
    return shapes.normalised(make(rng))


def skin(rng: Generator) -> np.ndarray:
    """An object's cube map (6 * 64, 64, 3), patterned in unrelated colours."""
    inks = np.stack([textures.paint(rng) for _ in range(INKS)])
    return textures.on_every_face(inks[_pattern(rng, 64)])


def ground(rng: Generator) -> np.ndarray:
    """A floor or backdrop (256, 256, 3), patterned in shades of one colour."""
    base = textures.colour(rng, saturation=(0, 0.5), value=(0.3, 0.9))
    shades = rng.normal(0, 0.12, (INKS, 1))
    tints = rng.normal(0, 0.03, (INKS, 3))
    inks = base * (1 + shades + tints)
    return inks[_pattern(rng, 256)]


def _convex_hull(points: np.ndarray) -> Mesh:
    """The hull of points (N, 3), with every face wound anticlockwise as seen from outside."""
    hull = ConvexHull(points)
    first, second, third = points[hull.simplices].swapaxes(0, 1)
    winding_normals = np.cross(second - first, third - first)
    outward_normals = hull.equations[:, :3]
    is_anticlockwise = (winding_normals * outward_normals).sum(-1, keepdims=True) > 0
    return Mesh(points, np.where(is_anticlockwise, hull.simplices, hull.simplices[:, ::-1]))


def _gem(rng: Generator) -> list[Mesh]:
    """The hull of random points on an ellipsoid."""
    corners = rng.integers(10, 24)
    points = rng.standard_normal((corners, 3))
    on_sphere = points / np.linalg.norm(points, axis=1, keepdims=True)
    semi_axes = rng.uniform(0.5, 1, 3)
    return [_convex_hull(on_sphere * semi_axes)]


def _star(rng: Generator) -> list[Mesh]:
    """A flat star. Each arm is a kite through the centre, a notch, the tip and the next notch."""
    arms = rng.integers(3, 8)
    notch_radius = rng.uniform(0.4, 0.65)
    half_depth = rng.uniform(0.2, 0.45)
    corner_radii = np.array([0, notch_radius, 1, notch_radius])
    corner_offsets = np.array([0, -0.5, 0, 0.5])  # In arms.

    parts = []
    for arm in range(arms):
        kite = np.exp(2j * np.pi * (arm + corner_offsets) / arms) * corner_radii
        points = [[corner.real, corner.imag, z] for corner in kite for z in (-half_depth, half_depth)]
        parts.append(_convex_hull(np.array(points)))
    return parts


def _horn(rng: Generator) -> list[Mesh]:
    """A tapering tube along a helix. Each part joins one of its cross-sections to the next."""
    bend_angles = np.linspace(0, rng.uniform(2, 4.5), HORN_RINGS)
    pitch = rng.uniform(0, 0.3)
    mouth_radius = rng.uniform(0.45, 0.7)
    tube_radii = mouth_radius * np.linspace(1, rng.uniform(0.3, 1), HORN_RINGS)
    around_tube = np.linspace(0, 2 * np.pi, HORN_SIDES, endpoint=False)

    rings = []
    for angle, radius in zip(bend_angles, tube_radii, strict=True):
        from_axis = 1 + radius * np.cos(around_tube)
        z = radius * np.sin(around_tube) + pitch * angle
        rings.append(np.column_stack([from_axis * np.cos(angle), from_axis * np.sin(angle), z]))
    return [_convex_hull(np.concatenate(pair)) for pair in itertools.pairwise(rings)]


def _polycube(rng: Generator) -> list[Mesh]:
    """Up to seven cubes, joined face to face."""
    cells = {(0, 0, 0)}
    for _ in range(rng.integers(3, 7)):
        neighbour = rng.choice(sorted(cells))
        sign = rng.choice([-1, 1])
        axis = rng.integers(3)
        neighbour[axis] += sign
        cells.add(tuple(neighbour))
    unit_cube = np.array(list(itertools.product([0.0, 1.0], repeat=3)))
    return [_convex_hull(unit_cube + cell) for cell in sorted(cells)]


def _pattern(rng: Generator, size: int) -> np.ndarray:
    """The index (size, size) of each pixel's ink in a mosaic, dots, a tartan, rings or zigzags."""
    repeats = rng.integers(2, 7)
    y, x = np.mgrid[:size, :size] / size
    x_in_cell = x * repeats % 1
    y_in_cell = y * repeats % 1

    kind = rng.choice(["mosaic", "dots", "tartan", "rings", "zigzags"])
    if kind == "mosaic":
        sites = KDTree(rng.random((repeats**2, 2)), boxsize=1)
        _, nearest_site = sites.query(np.stack([x, y], axis=-1))
        ink = nearest_site % INKS
    elif kind == "dots":
        ink = np.hypot(x_in_cell - 0.5, y_in_cell - 0.5) < rng.uniform(0.2, 0.4)
    elif kind == "tartan":
        ink = (x_in_cell < 0.35).astype(int) + (y_in_cell < 0.35)
    elif kind == "rings":
        ink = np.hypot(x - 0.5, y - 0.5) * 3 * repeats % 3
    else:
        ink = (y * repeats + abs(x_in_cell - 0.5)) % 1 < 0.4
    return ink.astype(int)
