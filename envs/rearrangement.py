"""The task of Arrange, Push and Tabletop: bring every object on a table to its goal, within a budget of steps."""

from abc import abstractmethod

import numpy as np
from scipy.optimize import linear_sum_assignment

from worldmodel.envs import layouts
from worldmodel.envs.base import STEPS_PER_SECOND, GoalImageEnv, StepResult
from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes.builder import SceneBuilder

MAX_OBJECTS = 8
OBJECTS_FOR_RANDOM_GOAL = 3
OBJECTS_FOR_SHAPE = 5
MIN_BUDGET = 100
PUSHING_STEPS_PER_OBJECT = 50
ROOF_CLEARANCE = 1  # Between the roof and the centre of any start or random goal.

PUSHER_SPEED = 0.6  # Widths per step along each axis, at an action of 1.
PUSHER_GROUP = 1  # Geoms of this group are left out of the goal image.
PHYSICS_SUBSTEPS = 20
PHYSICS_TIMESTEP = 1 / (STEPS_PER_SECOND * PHYSICS_SUBSTEPS)
CONTACT_SOLREF = [0.01, 1]  # A time constant of two physics steps, critically damped.


class RearrangementEnv(GoalImageEnv):
    """Objects on a table that must all be at their goals at once. A subclass builds the scene.

    The objects' joints come first in the scene, each object's starting with x and y. A pusher's x and y come last.

    Args:
        num_objects: From 1 to 8. By default 3, or 5 for a named shape.
        goal: "random", which gives each object its own place, or the name of a shape, which any object may help form.
        size: The side of the square images, in pixels.
        max_steps: When an episode is truncated. By default 100, and with a pusher 50 more for each object past three.
        stop_at_goal: Whether success ends the episode.
        occluder: Whether a roof lies across the table. Nothing starts under it, and at least one object must cross.
        render_mode: With "rgb_array", `render` returns the current image.

    Attributes:
        targets: The objects' goals (N, 2). For scoring only.
    """

    has_pusher: bool  # If not, each object has its own two actuators.
    speed: float  # Widths per step along each axis, at an action of 1.
    top_down = True  # A shape on the table is the same shape in the image.
    tolerance: float  # How far from its goal an object may be, in widths.
    qpos_per_object: int

    def __init__(
        self,
        num_objects: int | None = None,
        goal: str = "random",
        size: int = 224,
        max_steps: int | None = None,
        stop_at_goal: bool = True,
        occluder: bool = False,
        render_mode: str | None = None,
    ) -> None:
        if num_objects is None:
            num_objects = OBJECTS_FOR_RANDOM_GOAL if goal == "random" else OBJECTS_FOR_SHAPE
        if not isinstance(num_objects, int | np.integer) or not 1 <= num_objects <= MAX_OBJECTS:
            raise ValueError(f"num_objects must be a whole number from 1 to {MAX_OBJECTS}, not {num_objects!r}")
        if goal not in ("random", *layouts.SHAPES):
            raise ValueError(f"unknown goal {goal!r}; use random, {', '.join(layouts.SHAPES)}")
        if not isinstance(occluder, bool):
            raise ValueError(f"occluder must be True or False, not {occluder!r}")

        self.num_objects = int(num_objects)
        self.goal = goal
        self.max_steps = max_steps or self._default_budget()
        self.stop_at_goal = stop_at_goal
        self.occluder = occluder
        super().__init__(2 if self.has_pusher else 2 * self.num_objects, size, render_mode)

    @property
    def positions(self) -> np.ndarray:
        """The objects' centres (N, 2). For scoring only."""
        return self._object_qpos[:, :2]

    @property
    def pusher_position(self) -> np.ndarray:
        """The pusher's centre (2,), in an environment that has one. For scoring only."""
        return self._data.qpos[self.num_objects * self.qpos_per_object :]

    @property
    def appearances(self) -> np.ndarray:
        """A label (N,) that is equal for objects that look the same. For scoring only."""
        return np.arange(self.num_objects)

    def step(self, action: np.ndarray) -> StepResult:
        """Apply the velocities in `action` for one step. The reward is 1 while every object is at its goal."""
        self._data.ctrl[:] = self._checked_action(action) * self.speed * STEPS_PER_SECOND
        mujoco.mj_step(self._model, self._data, PHYSICS_SUBSTEPS)
        self._steps += 1

        solved = self._is_solved(self.positions, self.targets)
        terminated = solved and self.stop_at_goal
        truncated = self._steps >= self.max_steps
        return self._observe(), float(solved), terminated, truncated, {"is_success": solved}

    @abstractmethod
    def _turn_objects(self, angles: np.ndarray) -> None:
        """Set each object's angle (N,) about the vertical."""

    @property
    def _object_qpos(self) -> np.ndarray:
        """A view (N, qpos_per_object) of the objects' joint positions."""
        return self._data.qpos[: self.num_objects * self.qpos_per_object].reshape(self.num_objects, -1)

    def _default_budget(self) -> int:
        if not self.has_pusher:
            return MIN_BUDGET
        return max(MIN_BUDGET, PUSHING_STEPS_PER_OBJECT * (self.num_objects - 1))

    def _start_episode(self) -> np.ndarray:
        self._turn_objects(self.np_random.uniform(-np.pi, np.pi, self.num_objects))
        starts, pusher_start, self.targets = self._sample_task()

        self.positions[:] = self.targets
        goal_image = self._draw(hidden_group=PUSHER_GROUP)

        self.positions[:] = starts
        if self.has_pusher:
            self.pusher_position[:] = pusher_start
        return goal_image

    def _sample_task(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The objects' starts (N, 2), the pusher's start (2,) and the targets (N, 2) of an unsolved task."""
        rng = self.np_random
        min_abs_y = layouts.ROOF_HALF_DEPTH + ROOF_CLEARANCE if self.occluder else 0
        while True:
            points = layouts.scatter(rng, self.num_objects + 1, min_abs_y=min_abs_y)
            starts = points[:-1]
            if self.goal == "random":
                targets = layouts.scatter(rng, self.num_objects, away_from=starts, min_abs_y=min_abs_y)
            else:
                targets = rng.permutation(layouts.shape(self.goal, self.num_objects))

            avoids_roof = self.occluder and not self._needs_crossing(starts, targets)
            if not avoids_roof and not self._is_solved(starts, targets):
                return starts, points[-1], targets

    def _interchangeable(self) -> np.ndarray:
        """Whether object i may stand in for object j, (N, N). In a named shape all may, and otherwise look-alikes."""
        if self.goal != "random":
            return np.ones((self.num_objects, self.num_objects), bool)
        return self.appearances[:, None] == self.appearances

    def _is_solved(self, positions: np.ndarray, targets: np.ndarray) -> bool:
        """Whether the objects can be paired with the targets so that each is within tolerance of one it may take."""
        distances = np.linalg.norm(positions[:, None] - targets, axis=-1)
        return _has_perfect_matching((distances <= self.tolerance) & self._interchangeable())

    def _needs_crossing(self, starts: np.ndarray, targets: np.ndarray) -> bool:
        """Whether some object must cross the line y = 0, however they are paired with the targets."""
        on_same_side = (starts[:, None, 1] > 0) == (targets[:, 1] > 0)
        return not _has_perfect_matching(on_same_side & self._interchangeable())


def _has_perfect_matching(allowed: np.ndarray) -> bool:
    """Whether each row of a square boolean matrix can have a true column of its own."""
    rows, columns = linear_sum_assignment(allowed, maximize=True)
    return bool(allowed[rows, columns].all())


def add_slide_joints(builder: SceneBuilder, body: mujoco.MjsBody, reach: float, damping: float) -> list[str]:
    """Let a body slide up to `reach` from the table's middle along x and y, and return the two joints' names."""
    names = []
    for axis in ([1, 0, 0], [0, 1, 0]):
        name = f"slide{len(builder.spec.joints)}"
        body.add_joint(
            name=name,
            type=mujoco.mjtJoint.mjJNT_SLIDE,
            axis=axis,
            damping=damping,
            range=[-reach, reach],
            solref_limit=CONTACT_SOLREF,
        )
        names.append(name)
    return names


def add_velocity_actuators(builder: SceneBuilder, joints: list[str], gain: float) -> None:
    """Drive the named joints by the action's next entries, with a force of `gain` times the error in velocity."""
    for joint in joints:
        actuator = builder.spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        actuator.set_to_velocity(kv=gain)
