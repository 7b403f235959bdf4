"""Arrange and Push: flat, plainly coloured objects on a table seen from above. Lengths are in object widths.

There is no gravity. Drag on the objects' joints stands in for friction, and stops them within a step.
"""

import colorsys

import numpy as np

from worldmodel.envs import layouts
from worldmodel.envs.rearrangement import (
    CONTACT_SOLREF,
    PHYSICS_TIMESTEP,
    PUSHER_GROUP,
    PUSHER_SPEED,
    RearrangementEnv,
    add_slide_joints,
    add_velocity_actuators,
)
from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes.builder import NO_COLLISIONS, GeomAttributes, SceneBuilder
from worldmodel.envs.scenes.shapes import prism
from worldmodel.envs.scenes.textures import random_hsv
from worldmodel.envs.top_down import HALF_HEIGHT, PUSHER_COLOUR, ROUND, add_top_down_table

SLIDING_DRAG = 30
TURNING_DRAG = 5
ACTUATOR_GAIN = 200
HARD_SOLID: GeomAttributes = {
    "density": 3,
    "friction": [0.3, 0, 0],
    "solref": CONTACT_SOLREF,
    "solimp": [0.99, 0.999, 0.001, 0.5, 2],
}


class _FlatTableEnv(RearrangementEnv):
    """The scene that Arrange and Push share."""

    tolerance = 1.0
    qpos_per_object = 3  # x, y and an angle.

    def _build_scene(self, builder: SceneBuilder) -> None:
        builder.spec.option.timestep = PHYSICS_TIMESTEP
        builder.spec.option.gravity = [0, 0, 0]
        add_top_down_table(builder)
        if self.occluder:
            _add_roof(builder)

        # An object that has its own actuators needs no drag to stop it.
        drag = SLIDING_DRAG if self.has_pusher else 0
        hues = _distinct_hues(builder.rng, self.num_objects)
        object_joints = [_add_object(builder, hue, drag) for hue in hues]
        if self.has_pusher:
            _add_pusher(builder)
        else:
            for index in builder.rng.permutation(self.num_objects):
                add_velocity_actuators(builder, object_joints[index], ACTUATOR_GAIN)

    def _turn_objects(self, angles: np.ndarray) -> None:
        self._object_qpos[:, 2] = angles


class ArrangeEnv(_FlatTableEnv):
    """Every object has its own x, y velocity in the action. Their order is shuffled at each reset.

    `RearrangementEnv` describes the arguments.
    """

    has_pusher = False
    speed = 0.4


class PushEnv(_FlatTableEnv):
    """The action is the pusher's x, y velocity. Objects move only by contact. The goal image omits the pusher.

    `RearrangementEnv` describes the arguments.
    """

    has_pusher = True
    speed = PUSHER_SPEED


def _distinct_hues(rng: np.random.Generator, count: int) -> np.ndarray:
    """Hues (count,) spread round the colour wheel, in a random order."""
    first_hue = rng.random()
    order = rng.permutation(count)
    jitter = rng.uniform(0, 0.4, count)
    return (first_hue + (order + jitter) / count) % 1


def _add_roof(builder: SceneBuilder) -> None:
    brown = random_hsv(builder.rng, hue=(0.05, 0.15), saturation=(0.1, 0.3), value=(0.35, 0.45))
    half_size = (layouts.TABLE_HALF_WIDTH, layouts.ROOF_HALF_DEPTH)
    builder.add_plane(half_size, pos=[0, 0, 1.5 * HALF_HEIGHT], rgba=[*brown, 1], **NO_COLLISIONS)


def _add_object(builder: SceneBuilder, hue: float, drag: float) -> list[str]:
    """Add a regular polygon or a disc, and return the names of its x and y joints."""
    rng = builder.rng
    sides = int(rng.choice([3, 4, 5, 6, ROUND]))
    colour = colorsys.hsv_to_rgb(hue, rng.uniform(0.65, 1), rng.uniform(0.7, 1))
    radius = np.pi / (2 * sides * np.sin(np.pi / sides))  # Its width, averaged over directions, is then 1.
    body = _add_prism(builder, sides, radius, {"rgba": [*colour, 1]})
    joints = add_slide_joints(builder, body, layouts.OBJECT_REACH, drag)
    body.add_joint(type=mujoco.mjtJoint.mjJNT_HINGE, axis=[0, 0, 1], damping=TURNING_DRAG)
    return joints


def _add_pusher(builder: SceneBuilder) -> None:
    body = _add_prism(builder, ROUND, layouts.PUSHER_RADIUS, {"rgba": [*PUSHER_COLOUR, 1], "group": PUSHER_GROUP})
    joints = add_slide_joints(builder, body, layouts.PUSHER_REACH, damping=0)
    add_velocity_actuators(builder, joints, ACTUATOR_GAIN)


def _add_prism(builder: SceneBuilder, sides: int, radius: float, appearance: GeomAttributes) -> mujoco.MjsBody:
    mesh = prism(sides).scaled((radius, radius, HALF_HEIGHT))
    return builder.add_body([mesh], [appearance | HARD_SOLID])
