"""Scenes in which plain solids slide on a table, and bounce off one another and off its unseen rim."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes import shapes, surfaces, textures
from worldmodel.envs.scenes.builder import (
    FLOOR_HALF_SIZE,
    INVISIBLE_GROUP,
    NO_COLLISIONS,
    GeomAttributes,
    SceneBuilder,
    direction,
    facing,
    scatter_spheres,
)

TABLE_HALF_WIDTH = 4.0
FOV_DEGREES = 36
OVERHEAD_DEGREES = 89.9  # At 90, an upright camera's orientation is undefined.
BOUNCY_CONTACT: GeomAttributes = {"condim": 1, "solref": [0.03, 0.15]}  # No friction, and little damping.
DRAG_PER_VOLUME = 400  # A solid loses a little of its speed each second.
MIN_COLOUR_CONTRAST = 0.25  # Between an object of `tabletop` and its table, in at least one channel.


def tabletop(builder: SceneBuilder) -> None:
    """Add 3 to 6 solids on a plain table that is seen from above."""
    rng = builder.rng
    azimuth = rng.uniform(-0.15, 0.15) - np.pi / 2
    distance = rng.uniform(14.5, 16)
    elevation = rng.uniform(55, 89)
    builder.add_camera(distance * direction(azimuth, elevation), np.zeros(3), FOV_DEGREES)
    builder.add_sun(min_elevation_degrees=45, shadow_probability=0.7)

    table_colour = textures.colour(rng, saturation=(0, 0.3), value=(0.25, 0.95))
    builder.add_plane(FLOOR_HALF_SIZE, rgba=[*table_colour, 1], **NO_COLLISIONS)
    _add_rim(builder)

    count = rng.integers(3, 7)
    radii = rng.uniform(0.45, 0.72, count)
    reach = np.full(2, TABLE_HALF_WIDTH - 0.8)
    centres = scatter_spheres(rng, radii * 1.1, -reach, reach)
    for radius, centre in zip(radii, centres, strict=True):
        colour = _contrasting_colour(rng, table_colour)
        _add_slider(builder, radius, centre, colour, speed_range=(1, 4.5))


def assorted(builder: SceneBuilder) -> None:
    """Add solids as other simulators show them: of any size and colour, from any angle, on chequers and tables."""
    rng = builder.rng
    _add_assorted_camera_and_light(builder)

    table_half_width = rng.uniform(4, 6)
    has_table = rng.choice([False, True], p=[0.65, 0.35])
    _add_simulator_surface(builder, half_width=FLOOR_HALF_SIZE[0], height=-0.02)
    if has_table:
        _add_simulator_surface(builder, table_half_width, height=0)
    _add_rim(builder)

    max_radius = np.exp(rng.uniform(np.log(0.25), np.log(1.2)))
    count = rng.integers(2, 5 if max_radius > 0.8 else 10)
    radii = max_radius * rng.uniform(0.6, 1, count)
    reach = np.full(2, TABLE_HALF_WIDTH - max_radius)
    centres = scatter_spheres(rng, radii, -reach, reach)
    for radius, centre in zip(radii, centres, strict=True):
        is_everyday = rng.random() < 0.6
        colour = textures.paint(rng) if is_everyday else textures.colour(rng, saturation=(0.7, 1), value=(0.7, 1))
        _add_slider(builder, radius, centre, colour, speed_range=(4, 9))


def _add_assorted_camera_and_light(builder: SceneBuilder) -> None:
    """Some scenes look like a 2D game: seen from overhead, with no shading and no shadows."""
    rng = builder.rng
    looks_2d = rng.random() < 0.3
    azimuth = rng.uniform(0, 2 * np.pi) if rng.random() < 0.4 else -np.pi / 2
    is_overhead = looks_2d or rng.random() < 0.2
    elevation = OVERHEAD_DEGREES if is_overhead else rng.uniform(25, 85)
    distance = rng.uniform(11, 19)
    builder.add_camera(distance * direction(azimuth, elevation), np.zeros(3), FOV_DEGREES)
    if looks_2d:
        builder.set_headlight(ambient=1)
    else:
        builder.add_sun(min_elevation_degrees=30, shadow_probability=0.7)


def _add_simulator_surface(builder: SceneBuilder, half_width: float, height: float) -> None:
    texture = surfaces.simulator_floor(builder.rng)
    material = builder.add_surface_material(texture, repeat=half_width * builder.rng.uniform(0.15, 1))
    builder.add_plane((half_width, half_width), material=material, pos=(0, 0, height), **NO_COLLISIONS)


def _add_rim(builder: SceneBuilder) -> None:
    for side in range(4):
        inwards = direction(side * np.pi / 2, 0)
        position = -TABLE_HALF_WIDTH * inwards
        builder.add_plane((1, 1), pos=position, quat=facing(inwards), group=INVISIBLE_GROUP, **BOUNCY_CONTACT)


def _contrasting_colour(rng: Generator, background: np.ndarray) -> np.ndarray:
    """A colour, usually a vivid one, that stands out from `background`."""
    while True:
        saturation = (0.5, 1) if rng.random() < 0.85 else (0, 0.3)
        colour = textures.colour(rng, saturation, value=(0.3, 1))
        if np.abs(colour - background).max() >= MIN_COLOUR_CONTRAST:
            return colour


def _add_slider(
    builder: SceneBuilder, radius: float, centre: np.ndarray, colour: np.ndarray, speed_range: tuple[float, float]
) -> None:
    """Add a plain solid at `centre` (2,) that slides and spins."""
    rng = builder.rng
    rotation = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
    position = np.array([*centre, shapes.SLIDER_HALF_HEIGHT * radius])
    attributes = {"rgba": [*colour, 1], **BOUNCY_CONTACT}
    body = builder.add_body(shapes.simple(rng), [attributes], radius, position, rotation)

    drag = DRAG_PER_VOLUME * radius**3
    table_axes_in_body = rotation.inv().apply(np.eye(3)[:2])
    for axis in table_axes_in_body:
        body.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, damping=drag)
    body.add_joint(type=mujoco.mjtJoint.mjJNT_HINGE, axis=[0, 0, 1], damping=drag)

    speed = rng.uniform(*speed_range)
    heading = direction(rng.uniform(0, 2 * np.pi), 0)
    spin = rng.normal(0, 1)
    builder.set_initial_velocity([*(speed * heading[:2]), spin])
