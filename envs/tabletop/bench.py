"""Tabletop's fixed parts: the table, the rim that keeps objects on it, and the roof. The table's top is at z = 0."""

import numpy as np

from worldmodel.envs.layouts import ROOF_HALF_DEPTH, TABLE_HALF_WIDTH
from worldmodel.envs.rearrangement import CONTACT_SOLREF
from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes.builder import (
    INVISIBLE_GROUP,
    NO_COLLISIONS,
    GeomAttributes,
    SceneBuilder,
    direction,
    facing,
)
from worldmodel.envs.scenes.textures import colour, random_hsv
from worldmodel.envs.tabletop.finishes import table_finish

# Objects collide with everything. The table, the rim and the rod collide only with objects.
TOUCHES_ONLY_OBJECTS: GeomAttributes = {"contype": 0, "conaffinity": 1, "solref": CONTACT_SOLREF}

SURFACE_HALF_WIDTH = 20  # The table goes on past the rim, to fill the view.
FRICTION = (0.4, 0.6)
RIM_HEIGHT = 0.12
RIM_THICKNESS = 0.2

ROOF_HEIGHT = 1.6  # The arm passes under it.
ROOF_THICKNESS = 0.06
ROOF_SIGHT_HEIGHT = 0.3  # The roof hides its strip of the table as measured at this height, about an object's middle.


def add_table(builder: SceneBuilder) -> np.ndarray:
    """Add a textured table with a low rim, and return its mean colour (3,)."""
    rng = builder.rng
    texture = table_finish(rng)
    material = builder.add_surface_material(texture, repeat=rng.uniform(2.2, 3.2))
    friction = [rng.uniform(*FRICTION), 0, 0]
    half_size = (SURFACE_HALF_WIDTH, SURFACE_HALF_WIDTH)
    builder.add_plane(half_size, material=material, friction=friction, priority=1, **TOUCHES_ONLY_OBJECTS)
    _add_rim(builder)
    return texture.mean((0, 1))


def _add_rim(builder: SceneBuilder) -> None:
    """Add four low rails, which the rod passes over. An unseen wall at each stops objects from being forced over it."""
    rail_colour = colour(builder.rng, saturation=(0, 0.2), value=(0.25, 0.5))
    for side in range(4):
        inwards = direction(side * np.pi / 2, 0)
        orientation = facing(inwards)
        builder.add_plane(
            (1, 1),
            pos=-TABLE_HALF_WIDTH * inwards,
            quat=orientation,
            group=INVISIBLE_GROUP,
            condim=1,
            priority=1,
            **TOUCHES_ONLY_OBJECTS,
        )
        centre = -(TABLE_HALF_WIDTH + RIM_THICKNESS / 2) * inwards + (0, 0, RIM_HEIGHT / 2)
        half_size = (TABLE_HALF_WIDTH + RIM_THICKNESS, RIM_HEIGHT / 2, RIM_THICKNESS / 2)
        _add_box(builder, half_size, centre, rail_colour, quat=orientation)


def add_roof(builder: SceneBuilder, camera_position: np.ndarray) -> None:
    """Add a board above the table, placed so that it hides from this camera the strip that Push's roof hides."""
    strip_centre = np.array([0, 0, ROOF_SIGHT_HEIGHT])
    share_of_way_to_camera = (ROOF_HEIGHT - ROOF_SIGHT_HEIGHT) / (camera_position[2] - ROOF_SIGHT_HEIGHT)
    centre = strip_centre + share_of_way_to_camera * (camera_position - strip_centre)
    half_depth = (1 - share_of_way_to_camera) * ROOF_HALF_DEPTH
    brown = random_hsv(builder.rng, hue=(0.05, 0.15), saturation=(0.1, 0.4), value=(0.35, 0.6))
    # It reaches out of the picture on both sides, like a shelf.
    _add_box(builder, (SURFACE_HALF_WIDTH / 2, half_depth, ROOF_THICKNESS / 2), centre, brown)


def _add_box(
    builder: SceneBuilder, half_size: tuple[float, ...], centre: np.ndarray, rgb: np.ndarray, **attributes: object
) -> None:
    builder.spec.worldbody.add_geom(
        type=mujoco.mjtGeom.mjGEOM_BOX, size=half_size, pos=centre, rgba=[*rgb, 1], **NO_COLLISIONS, **attributes
    )
