"""Scenes after MOVi-C: textured objects are thrown across a textured floor, in front of a backdrop."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from worldmodel.envs.scenes import novel, shapes, skins, surfaces
from worldmodel.envs.scenes.builder import (
    FLOOR_HALF_SIZE,
    NO_COLLISIONS,
    GeomAttributes,
    SceneBuilder,
    direction,
    facing,
    scatter_spheres,
)

SPAWN_LOW = np.array([-4, -4, 1.5])
SPAWN_HIGH = np.array([4, 4, 4.5])
BACKDROP_PANEL_ANGLE = 0.6  # Radians between neighbouring panels.


class Assets(NamedTuple):
    """The generators of a scene's shapes and textures."""

    shape: Callable[[Generator], list[shapes.Mesh]]
    skin: Callable[[Generator], np.ndarray]
    floor: Callable[[Generator], np.ndarray]
    backdrop: Callable[[Generator], np.ndarray]
    same_skin_probability: float  # That a further part of an object has the skin of its first.


USUAL_ASSETS = Assets(shapes.compound, skins.skin, surfaces.floor, surfaces.backdrop, same_skin_probability=0.6)
NOVEL_ASSETS = Assets(novel.shape, novel.skin, novel.ground, novel.ground, same_skin_probability=1)


def scenery(builder: SceneBuilder, assets: Assets = USUAL_ASSETS) -> None:
    """Add a camera, a light, a textured floor and a backdrop, with no objects."""
    rng = builder.rng
    azimuth = rng.uniform(0, 2 * np.pi)
    elevation = rng.uniform(12, 35) if rng.random() < 0.6 else rng.uniform(35, 75)
    target = np.array([0, 0, rng.uniform(0, 1)])
    distance = rng.uniform(8, 12)
    builder.add_camera(target + distance * direction(azimuth, elevation), target, fov_degrees=rng.uniform(42, 54))
    builder.add_sun(min_elevation_degrees=30, shadow_probability=0.85)

    half_yaw = rng.uniform(0, np.pi)
    material = builder.add_surface_material(assets.floor(rng), repeat=rng.uniform(3, 16))
    builder.add_plane(FLOOR_HALF_SIZE, material=material, quat=[np.cos(half_yaw), 0, 0, np.sin(half_yaw)])

    _add_backdrop(builder, assets, azimuth)


def _add_backdrop(builder: SceneBuilder, assets: Assets, camera_azimuth: float) -> None:
    """Add three upright panels across from the camera. Each usually repeats its neighbour's texture."""
    rng = builder.rng
    distance = rng.uniform(8, 20)
    half_width = 0.7 * distance
    half_height = 0.3 * distance
    material = builder.add_surface_material(assets.backdrop(rng))
    for side in (-1, 0, 1):
        inwards = direction(camera_azimuth + side * BACKDROP_PANEL_ANGLE, 0)
        centre = -distance * inwards + (0, 0, half_height)
        builder.add_plane(
            (half_width, half_height), material=material, pos=centre, quat=facing(inwards), **NO_COLLISIONS
        )
        if rng.random() < 0.3:
            material = builder.add_surface_material(assets.backdrop(rng))


def thrown(builder: SceneBuilder, assets: Assets = USUAL_ASSETS) -> None:
    """Add scenery, and 3 to 10 textured objects that are thrown towards the middle of the floor."""
    rng = builder.rng
    scenery(builder, assets)

    count = rng.integers(3, 11)
    radii = rng.uniform(0.45, 1.35, count)
    friction = rng.uniform(0.35, 0.8)
    damping_ratio = rng.uniform(0.25, 0.7)  # Below 1, contacts bounce.
    contact = {"friction": [friction, 0.01, 0.01], "solref": [0.02, damping_ratio], "priority": 1}

    centres = scatter_spheres(rng, radii, SPAWN_LOW, SPAWN_HIGH)
    for radius, centre in zip(radii, centres, strict=True):
        _add_thrown_object(builder, assets, radius, centre, contact)


def _add_thrown_object(
    builder: SceneBuilder, assets: Assets, radius: float, centre: np.ndarray, contact: GeomAttributes
) -> None:
    rng = builder.rng
    parts = assets.shape(rng)
    materials = [builder.add_object_material(assets.skin(rng))]
    for _ in parts[1:]:
        if rng.random() < assets.same_skin_probability:
            materials.append(materials[0])
        else:
            materials.append(builder.add_object_material(assets.skin(rng)))

    attributes = [{"material": material, **contact} for material in materials]
    body = builder.add_body(parts, attributes, radius, centre, shapes.random_rotation(rng))
    body.add_freejoint()

    level_velocity = rng.uniform(-3.5, 3.5, 2) - 0.8 * centre[:2]
    angular_velocity = rng.normal(0, 1, 3)
    builder.set_initial_velocity([*level_velocity, 0, *angular_velocity])
