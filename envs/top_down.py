"""The plain look that Arrange, Push and the shell game share: a flat table, seen from above in even light."""

import numpy as np

from worldmodel.envs.layouts import TABLE_HALF_WIDTH, VIEW
from worldmodel.envs.scenes.builder import NO_COLLISIONS, SceneBuilder
from worldmodel.envs.scenes.textures import random_hsv

CAMERA_HEIGHT = 30.0
HALF_HEIGHT = 0.2  # Of an object. Objects are centred on z = 0.
ROUND = 24  # A prism with this many sides passes for a disc.
PUSHER_COLOUR = (0.12, 0.12, 0.14)
SURROUND_SHADE = 0.8


def add_top_down_table(builder: SceneBuilder) -> None:
    """Add the camera, the light, and a pale table of random tint on a darker surround."""
    fov_degrees = 2 * np.degrees(np.arctan(VIEW / CAMERA_HEIGHT))
    builder.spec.worldbody.add_camera(pos=[0, 0, CAMERA_HEIGHT], fovy=fov_degrees)
    builder.set_headlight(ambient=0.45, diffuse=0.55)

    colour = random_hsv(builder.rng, hue=(0, 1), saturation=(0, 0.15), value=(0.7, 0.95))
    _add_square(builder, half_width=2 * VIEW, height=-1.5 * HALF_HEIGHT, colour=SURROUND_SHADE * colour)
    _add_square(builder, half_width=TABLE_HALF_WIDTH, height=-HALF_HEIGHT, colour=colour)


def _add_square(builder: SceneBuilder, half_width: float, height: float, colour: np.ndarray) -> None:
    builder.add_plane((half_width, half_width), pos=[0, 0, height], rgba=[*colour, 1], **NO_COLLISIONS)
