"""Push's task in a scene that looks real. Lengths are in the object widths of `layouts.py`."""

import numpy as np

from worldmodel.envs.rearrangement import PHYSICS_TIMESTEP, PUSHER_SPEED, RearrangementEnv
from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes.builder import SceneBuilder
from worldmodel.envs.tabletop import bench, objects
from worldmodel.envs.tabletop.arm import Arm
from worldmodel.envs.tabletop.camera import Sensor, add_oblique_camera
from worldmodel.envs.tabletop.lighting import DriftingLight

WIDTH_IN_METRES = 0.05
GRAVITY = 9.81 / WIDTH_IN_METRES


class TabletopEnv(RearrangementEnv):
    """An arm pushes textured objects across a table, seen obliquely through a noisy camera in drifting light.

    The action is the x, y velocity of the rod at the arm's tip. The goal image omits the arm. Objects that look the
    same may take each other's goals. `RearrangementEnv` describes the arguments.
    """

    has_pusher = True
    speed = PUSHER_SPEED
    tolerance = 0.5
    top_down = False
    qpos_per_object = 7  # A free joint: x, y, z and a quaternion.

    @property
    def appearances(self) -> np.ndarray:
        """A label (N,) that is equal for objects that look the same. For scoring only."""
        return self._appearances

    def object_masks(self) -> np.ndarray:
        """The true masks (size, size) of the current image. For scoring only.

        The background is 0, object i is i + 1, and the whole arm is `num_objects + 1`.
        """
        renderer = self._require_renderer()
        self._update_scene()
        return np.minimum(renderer.body_ids(self._data), self.num_objects + 1)

    def _build_scene(self, builder: SceneBuilder) -> None:
        builder.spec.option.timestep = PHYSICS_TIMESTEP
        builder.spec.option.gravity = [0, 0, -GRAVITY]

        camera_position = add_oblique_camera(builder)
        self._sensor = Sensor(builder.rng, self.size)
        self._light = DriftingLight(builder)
        table_colour = bench.add_table(builder)
        if self.occluder:
            bench.add_roof(builder, camera_position)
        self._appearances = objects.add_objects(builder, self.num_objects, table_colour)
        self._arm = Arm(builder)

    def _turn_objects(self, angles: np.ndarray) -> None:
        quaternions = self._object_qpos[:, 3:]
        quaternions[:, 0] = np.cos(angles / 2)
        quaternions[:, 3] = np.sin(angles / 2)

    def _update_scene(self) -> None:
        self._arm.follow(self._data, self.pusher_position)
        self._light.update(self._model, self._steps)
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_camlight(self._model, self._data)

    def _draw(self, hidden_group: int | None = None) -> np.ndarray:
        clean_image = super()._draw(hidden_group)
        is_goal_image = hidden_group is not None
        return self._sensor.capture(clean_image, exposure=0 if is_goal_image else 1 + self._steps)
