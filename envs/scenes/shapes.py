"""Random solids. A shape is a list of meshes whose union fits in a sphere of about unit radius."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

ROUND = 16  # A prism with this many sides passes for a cylinder.
PROFILE_POINTS = 9  # Along a curved profile.
MIN_RADIUS = 1e-3  # Keeps the faces at a pole from having no area.
KINDS = ["box", "prism", "blob", "bottle", "bowl", "ring"]
KIND_PROBABILITIES = [0.34, 0.14, 0.22, 0.12, 0.12, 0.06]
NO_KIND = -1
SLIDER_HALF_HEIGHT = 0.7


class Mesh(NamedTuple):
    """A closed triangle mesh."""

    vertices: np.ndarray  # (V, 3)
    faces: np.ndarray  # (F, 3)
    kind: int = NO_KIND  # Its index in `KINDS`, for the main part of a compound.

    def scaled(self, factors: float | tuple[float, float, float] | np.ndarray) -> "Mesh":
        """This mesh, scaled about the origin by one factor, or by one for each axis."""
        return self._replace(vertices=self.vertices * factors)

    def moved(self, x: float = 0, y: float = 0, z: float = 0) -> "Mesh":
        """This mesh, translated."""
        return self._replace(vertices=self.vertices + np.array([x, y, z]))


def _revolve(radii: np.ndarray, heights: np.ndarray, squareness: float = 1.0, sides: int = ROUND) -> Mesh:
    """Sweep a profile of P points around the z axis. `squareness` below 1 turns the circle into a rounded square."""
    angles = (np.arange(sides) + 0.5) * 2 * np.pi / sides
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=-1)
    outline = np.sign(circle) * np.abs(circle) ** squareness

    vertices = np.empty((len(radii), sides, 3))
    vertices[..., :2] = np.maximum(radii, MIN_RADIUS)[:, None, None] * outline
    vertices[..., 2] = heights[:, None]

    # Two triangles fill each quad between one ring of vertices and the next.
    lower_left = np.arange((len(radii) - 1) * sides).reshape(-1, sides)
    lower_right = np.roll(lower_left, -1, axis=1)
    upper_left = lower_left + sides
    upper_right = lower_right + sides
    faces = np.stack([lower_left, lower_right, upper_right, lower_left, upper_right, upper_left], axis=-1)
    return Mesh(vertices.reshape(-1, 3), faces.reshape(-1, 3))


def prism(sides: int, taper: float = 1.0) -> Mesh:
    """A box (4 sides) or a cylinder (many) from z = -1 to 1. Its radius is 1 at the base and `taper` at the top."""
    return _revolve(np.array([0, 1, taper, 0]), np.array([-1.0, -1, 1, 1]), sides=sides)


def box(half_x: float, half_y: float, half_z: float) -> Mesh:
    """A box with these half sides, centred on the origin."""
    return prism(4).scaled((np.sqrt(2) * half_x, np.sqrt(2) * half_y, half_z))  # The prism's corners are at radius 1.


def blob(roundness: float = 1.0, squareness: float = 1.0) -> Mesh:
    """A superellipsoid with these exponents in latitude and longitude. The defaults give the unit sphere."""
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, PROFILE_POINTS)
    radii = np.abs(np.cos(latitudes)) ** roundness
    heights = np.sign(latitudes) * np.abs(np.sin(latitudes)) ** roundness
    return _revolve(radii, heights, squareness)


def _ring(thickness: float) -> Mesh:
    angles = np.linspace(-np.pi, np.pi, PROFILE_POINTS)
    return _revolve(1 + thickness * np.cos(angles), thickness * np.sin(angles))


def _bottle(rng: Generator) -> Mesh:
    neck_radius = rng.uniform(0.3, 0.8)
    shoulder_height = rng.uniform(0, 0.6)
    foot_radius = rng.uniform(0.7, 1)
    radii = np.array([0, foot_radius, 1, 1, neck_radius, neck_radius, 0])
    heights = np.array([-1, -1, -0.6, shoulder_height, shoulder_height + 0.25, 1, 1])
    return _revolve(radii, heights, squareness=rng.choice([1, 0.5]))


def _bowl(rng: Generator) -> Mesh:
    foot_radius = rng.uniform(0.4, 1)
    radii = np.array([0, foot_radius, (foot_radius + 2) / 3, 1, 0.9, foot_radius - 0.1, 0])
    heights = np.array([-1, -1, 0, 1, 1, -0.8, -0.8])
    return _revolve(radii, heights, squareness=rng.choice([1, 1, 0.3]))


def _random_part(rng: Generator) -> Mesh:
    kind = rng.choice(KINDS, p=KIND_PROBABILITIES)
    width, depth, height = rng.uniform(0.3, 1, 3)
    if kind == "box":
        mesh = prism(4).scaled((1.4 * width, 1.4 * depth, 0.8 * height))
    elif kind == "prism":
        sides = rng.choice([3, 6, ROUND, ROUND])
        taper = rng.choice([1, 1, 0.6, 0])
        mesh = prism(sides, taper).scaled((width, width, height))
    elif kind == "blob":
        roundness, squareness = rng.uniform(0.4, 1.2, 2)
        mesh = blob(roundness, squareness).scaled((width, depth, height))
    elif kind == "bottle":
        radius = 0.2 + 0.4 * width
        mesh = _bottle(rng).scaled((radius, radius, 1))
    elif kind == "bowl":
        mesh = _bowl(rng).scaled((0.8, 0.8, 0.8 * height))
    else:
        mesh = _ring(thickness=rng.uniform(0.25, 0.5)).scaled(0.6)
    return mesh._replace(kind=KINDS.index(kind))


def compound(rng: Generator) -> list[Mesh]:
    """A shape of one to five joined parts. The first is its main part."""
    parts = [_random_part(rng)]
    extra_parts = rng.choice(5, p=[0.5, 0.2, 0.14, 0.1, 0.06])
    for _ in range(extra_parts):
        host = parts[rng.integers(len(parts))].vertices
        part = _random_part(rng)

        # The new part is centred just inside a random vertex of its host.
        host_centre = host.mean(0)
        reach = rng.uniform(0.7, 1)
        vertex = host[rng.integers(len(host))]
        part_centre = host_centre + reach * (vertex - host_centre)

        rotation = random_rotation(rng)
        part = part.scaled(rng.uniform(0.4, 0.9))
        parts.append(Mesh(rotation.apply(part.vertices) + part_centre, part.faces))
    return normalised(parts)


def random_rotation(rng: Generator) -> Rotation:
    """A rotation drawn uniformly."""
    return Rotation.from_quat(rng.standard_normal(4))


def normalised(parts: list[Mesh]) -> list[Mesh]:
    """The shape, centred and scaled so that the longest side of its bounding box is 2."""
    points = np.concatenate([part.vertices for part in parts])
    centre = (points.max(0) + points.min(0)) / 2
    half_side = np.ptp(points, axis=0).max() / 2
    return [part._replace(vertices=(part.vertices - centre) / half_side) for part in parts]


def simple(rng: Generator) -> list[Mesh]:
    """A shape of one squat solid that slides without toppling: a sphere, box, cylinder, prism or cone."""
    solids = [blob(), prism(4), prism(ROUND), prism(3), prism(6), prism(ROUND, taper=0.1)]
    solid = solids[rng.integers(len(solids))]
    return [solid.scaled((1, 1, SLIDER_HALF_HEIGHT))]
