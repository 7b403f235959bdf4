"""Tabletop's robot: a SCARA arm behind the table, which carries an upright rod.

Only the rod is simulated, by velocity actuators along x and y. The arm's two links pass above the objects, so they
touch nothing, and are posed to follow the rod by inverse kinematics. They hide things and cast shadows.
"""

import numpy as np

from worldmodel.envs.layouts import PUSHER_RADIUS, PUSHER_REACH
from worldmodel.envs.rearrangement import PUSHER_GROUP, add_slide_joints, add_velocity_actuators
from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes.builder import NO_COLLISIONS, GeomAttributes, SceneBuilder
from worldmodel.envs.scenes.shapes import ROUND, Mesh, box, prism
from worldmodel.envs.tabletop.bench import RIM_HEIGHT, TOUCHES_ONLY_OBJECTS

SHOULDER = np.array([0, 8.0])
LINK_LENGTH = 8.0  # Of each link. Together they reach the table's near corners.
LINK_HALF_WIDTH = 0.28
JOINT_RADIUS = 0.5
# From bottom to top, all between the tallest object and the roof.
ROD_HEIGHTS = (RIM_HEIGHT + 0.02, 1.3)
FOREARM_HEIGHTS = (1.0, 1.2)
UPPER_ARM_HEIGHTS = (1.25, 1.45)
ELBOW_HEIGHTS = (0.95, 1.5)
BASE_HEIGHTS = (0, 1.5)

ROD_MASS = 0.5
ACTUATOR_GAIN = 180  # Above twice the rod's mass over the physics step, the limited force would chatter.
MAX_FORCE = 200  # Enough to push three objects at once, but not to shoot one out when it jams against the rim.

LINK_FINISH: GeomAttributes = {"rgba": [0.8, 0.81, 0.84, 1], "group": PUSHER_GROUP, **NO_COLLISIONS}
JOINT_FINISH: GeomAttributes = LINK_FINISH | {"rgba": [0.25, 0.45, 0.7, 1]}
ROD_FINISH: GeomAttributes = {"rgba": [0.12, 0.12, 0.14, 1], "group": PUSHER_GROUP}


class Arm:
    """Adds the rod and the arm to a scene, and poses the arm."""

    def __init__(self, builder: SceneBuilder) -> None:
        attributes = {"mass": ROD_MASS, "friction": [0.3, 0, 0], **ROD_FINISH, **TOUCHES_ONLY_OBJECTS}
        rod = builder.add_body([_cylinder(PUSHER_RADIUS, ROD_HEIGHTS)], [attributes])
        joints = add_slide_joints(builder, rod, PUSHER_REACH, damping=0)
        add_velocity_actuators(builder, joints, ACTUATOR_GAIN)
        for actuator in builder.spec.actuators:
            actuator.forcerange = [-MAX_FORCE, MAX_FORCE]

        for link_heights, joint_heights in [(UPPER_ARM_HEIGHTS, BASE_HEIGHTS), (FOREARM_HEIGHTS, ELBOW_HEIGHTS)]:
            parts = [_link(link_heights), _cylinder(JOINT_RADIUS, joint_heights)]
            builder.add_body(parts, [LINK_FINISH, JOINT_FINISH]).mocap = True

    def follow(self, data: mujoco.MjData, rod_position: np.ndarray) -> None:
        """Pose the two links so that they join the shoulder to the rod at `rod_position` (2,)."""
        elbow = elbow_position(rod_position)
        origins = np.stack([SHOULDER, elbow])
        spans = np.stack([elbow, rod_position]) - origins
        half_angles = np.arctan2(spans[:, 1], spans[:, 0]) / 2
        data.mocap_pos[:, :2] = origins
        data.mocap_quat[:, 0] = np.cos(half_angles)
        data.mocap_quat[:, 3] = np.sin(half_angles)


def elbow_position(rod_position: np.ndarray) -> np.ndarray:
    """The point (2,) that is one link from both the shoulder and the rod, on the image's right."""
    reach = rod_position - SHOULDER
    distance = np.linalg.norm(reach)
    sideways = np.array([-reach[1], reach[0]]) / distance
    return SHOULDER + reach / 2 + sideways * np.sqrt(LINK_LENGTH**2 - (distance / 2) ** 2)


def _cylinder(radius: float, heights: tuple[float, float]) -> Mesh:
    bottom, top = heights
    return prism(ROUND).scaled((radius, radius, (top - bottom) / 2)).moved(z=(bottom + top) / 2)


def _link(heights: tuple[float, float]) -> Mesh:
    """A bar that runs from the origin along the x axis."""
    bottom, top = heights
    return box(LINK_LENGTH / 2, LINK_HALF_WIDTH, (top - bottom) / 2).moved(x=LINK_LENGTH / 2, z=(bottom + top) / 2)
