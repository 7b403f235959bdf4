"""Random solids. A shape is a list of meshes whose union fits in a sphere of about unit radius."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

SEGMENTS = 16
KINDS = ["box", "prism", "blob", "bottle", "bowl", "ring"]


class Mesh(NamedTuple):
    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    kind: int = -1  # Its place in `KINDS`, for a part of a compound.


def _revolve(radius: np.ndarray, height: np.ndarray, squareness: float = 1.0, sides: int = SEGMENTS) -> Mesh:
    """Sweep a profile around the z axis. `squareness` below 1 turns the circle into a rounded square."""
    angle = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    ring = np.stack([np.cos(angle), np.sin(angle)], -1)
    ring = np.sign(ring) * np.abs(ring) ** squareness
    plane = np.maximum(radius, 1e-3)[:, None, None] * ring
    vertices = np.concatenate([plane, np.broadcast_to(height[:, None, None], (*plane.shape[:2], 1))], -1)
    here = np.arange((len(radius) - 1) * sides).reshape(-1, sides)
    beside = np.roll(here, -1, axis=1)
    faces = np.stack([here, beside, beside + sides, here, beside + sides, here + sides], -1)
    return Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))


def prism(sides: int, taper: float = 1.0) -> Mesh:
    """A box (4 sides), a cylinder (many) or, tapered, a cone or pyramid."""
    return _revolve(np.array([0, 1, taper, 0]), np.array([-1.0, -1, 1, 1]), sides=sides)


def blob(roundness: float = 1.0, squareness: float = 1.0) -> Mesh:
    """A superellipsoid; the defaults give a sphere."""
    angle = np.linspace(-np.pi / 2, np.pi / 2, 9)
    height = np.sign(angle) * np.abs(np.sin(angle)) ** roundness
    return _revolve(np.abs(np.cos(angle)) ** roundness, height, squareness)


def _ring(thickness: float) -> Mesh:
    angle = np.linspace(-np.pi, np.pi, 9)
    return _revolve(1 + thickness * np.cos(angle), thickness * np.sin(angle))


def _bottle(rng: Generator) -> Mesh:
    neck, shoulder = rng.uniform(0.3, 0.8), rng.uniform(0, 0.6)
    radius = np.array([0, rng.uniform(0.7, 1), 1, 1, neck, neck, 0])
    return _revolve(radius, np.array([-1, -1, -0.6, shoulder, shoulder + 0.25, 1, 1]), rng.choice([1, 0.5]))


def _bowl(rng: Generator) -> Mesh:
    foot = rng.uniform(0.4, 1)
    radius = np.array([0, foot, (foot + 2) / 3, 1, 0.9, foot - 0.1, 0])
    return _revolve(radius, np.array([-1, -1, 0, 1, 1, -0.8, -0.8]), rng.choice([1, 1, 0.3]))


def _part(rng: Generator) -> Mesh:
    kind = rng.choice(KINDS, p=[0.34, 0.14, 0.22, 0.12, 0.12, 0.06])
    width, depth, height = rng.uniform(0.3, 1, 3)
    if kind == "box":
        mesh, scale = prism(4), (1.4 * width, 1.4 * depth, 0.8 * height)
    elif kind == "prism":
        mesh, scale = prism(rng.choice([3, 6, SEGMENTS, SEGMENTS]), rng.choice([1, 1, 0.6, 0])), (width, width, height)
    elif kind == "blob":
        mesh, scale = blob(*rng.uniform(0.4, 1.2, 2)), (width, depth, height)
    elif kind == "bottle":
        mesh, scale = _bottle(rng), (0.2 + 0.4 * width, 0.2 + 0.4 * width, 1)
    elif kind == "bowl":
        mesh, scale = _bowl(rng), (0.8, 0.8, 0.8 * height)
    else:
        mesh, scale = _ring(rng.uniform(0.25, 0.5)), (0.6, 0.6, 0.6)
    return Mesh(mesh.vertices * scale, mesh.faces, KINDS.index(kind))


def compound(rng: Generator) -> list[Mesh]:
    """One to five joined parts."""
    parts = [_part(rng)]
    for _ in range(rng.choice(5, p=[0.5, 0.2, 0.14, 0.1, 0.06])):
        host, part = parts[rng.integers(len(parts))].vertices, _part(rng)
        joint = host.mean(0) + rng.uniform(0.7, 1) * (host[rng.integers(len(host))] - host.mean(0))
        turned = Rotation.from_quat(rng.standard_normal(4)).apply(part.vertices * rng.uniform(0.4, 0.9))
        parts.append(Mesh(turned + joint, part.faces))
    return fitted(parts)


def fitted(parts: list[Mesh]) -> list[Mesh]:
    """Centred, and scaled to a longest side of 2."""
    points = np.concatenate([part.vertices for part in parts])
    middle, half = (points.max(0) + points.min(0)) / 2, np.ptp(points, axis=0).max() / 2
    return [part._replace(vertices=(part.vertices - middle) / half) for part in parts]


def simple(rng: Generator) -> list[Mesh]:
    """One squat solid that slides without toppling: a sphere, box, cylinder, prism or cone."""
    mesh = [blob(), prism(4), prism(SEGMENTS), prism(3), prism(6), prism(SEGMENTS, 0.1)][rng.integers(6)]
    return [Mesh(mesh.vertices * (1, 1, 0.7), mesh.faces)]
