"""Objects on a table seen from above, which actuators or a pusher must bring to a goal. Lengths are object widths."""

import colorsys
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from worldmodel.envs import layouts
from worldmodel.envs.rendering import mujoco
from worldmodel.envs.scenes.shapes import prism
from worldmodel.envs.scenes.stage import Stage
from worldmodel.envs.top_down import HEIGHT, PUSHER_COLOUR, PUSHER_RADIUS, RATE, RIM, Observation, TopDownEnv

SUBSTEPS = 20
PUSHER_REACH = 6.2  # The pusher, like an arm from above, can pass outside the rim.
ROOF = (RIM + 0.5) / 5  # Half its depth. It runs across the table, and covers a fifth of it.
MOST_OBJECTS = 8
HARD = {"solref": [0.01, 1], "solimp": [0.99, 0.999, 0.001, 0.5, 2]}


class TableEnv(TopDownEnv):
    """`goal` is "random" or a shape's name. There are 3 objects by default, and 5 for a shape.

    `occluder` adds a roof. Nothing starts under it, and at least one object's goal lies on its other side.
    """

    has_pusher: bool
    speed: float  # Widths per step along each axis, at a command of 1.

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
        count = (3 if goal == "random" else 5) if num_objects is None else num_objects
        if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_OBJECTS:
            raise ValueError(f"num_objects must be a whole number from 1 to {MOST_OBJECTS}, not {count!r}")
        if goal not in ("random", *layouts.SHAPES):
            raise ValueError(f"unknown goal {goal!r}; use random, {', '.join(layouts.SHAPES)}")
        if not isinstance(occluder, bool):
            raise ValueError(f"occluder must be True or False, not {occluder!r}")
        super().__init__(2 if self.has_pusher else 2 * int(count), size, render_mode)
        self.num_objects, self.goal, self.stop_at_goal, self.occluder = int(count), goal, stop_at_goal, occluder
        self.max_steps = max_steps or (max(100, 50 * (self.num_objects - 1)) if self.has_pusher else 100)

    def _solid(
        self, stage: Stage, sides: int, radius: float, colour: tuple[float, ...], reach: float
    ) -> mujoco.MjsBody:
        mesh = prism(sides)
        mesh = mesh._replace(vertices=mesh.vertices * (radius, radius, HEIGHT))
        look = {"rgba": [*colour, 1], "friction": [0.3, 0, 0], "density": 3, **HARD}
        body = stage.body([mesh], 1, np.zeros(3), Rotation.identity(), [look])
        for axis in np.eye(3)[:2]:
            name = f"slide{len(stage.spec.joints)}"
            limits = {"range": [-reach, reach], "solref_limit": [0.01, 1]}
            body.add_joint(name=name, type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis, damping=30, **limits)
        return body

    def _furnish(self, stage: Stage) -> None:
        """Objects come first, with x, y and an angle each. Drag stops them within a step."""
        rng, spec, count = self.np_random, stage.spec, self.num_objects
        spec.option.timestep, spec.option.gravity = 1 / (RATE * SUBSTEPS), [0, 0, 0]
        if self.occluder:
            brown = colorsys.hsv_to_rgb(rng.uniform(0.05, 0.15), rng.uniform(0.1, 0.3), rng.uniform(0.35, 0.45))
            stage.plane((RIM + 0.5, ROOF), pos=[0, 0, 1.5 * HEIGHT], rgba=[*brown, 1], contype=0, conaffinity=0)
        hues = rng.random() + (rng.permutation(count) + rng.uniform(0, 0.4, count)) / count
        for hue in hues:
            sides = int(rng.choice([3, 4, 5, 6, 24]))
            colour = colorsys.hsv_to_rgb(hue % 1, rng.uniform(0.65, 1), rng.uniform(0.7, 1))
            radius = np.pi / (2 * sides * np.sin(np.pi / sides))  # Its width, averaged over directions, is 1.
            self._solid(stage, sides, radius, colour, RIM).add_joint(axis=[0, 0, 1], damping=5)
        if self.has_pusher:
            self._solid(stage, 24, PUSHER_RADIUS, PUSHER_COLOUR, PUSHER_REACH).geoms[0].group = 1
        for body in [count] if self.has_pusher else rng.permutation(count):
            for joint in spec.joints[3 * body : 3 * body + 2]:
                joint.damping[0] = 0
                spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_velocity(kv=200)

    @property
    def positions(self) -> np.ndarray:
        """The objects' centres (N, 2). For scoring only, as is `targets`."""
        return self._data.qpos[: 3 * self.num_objects].reshape(-1, 3)[:, :2]

    def _solved(self) -> bool:
        far = np.linalg.norm(self.positions[:, None] - self.targets, axis=-1) > 1
        return not (far.diagonal() if self.goal == "random" else far[linear_sum_assignment(far)]).any()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        self._begin(seed)
        rng, count = self.np_random, self.num_objects
        self._data.qpos[2 : 3 * count : 3] = rng.uniform(-np.pi, np.pi, count)
        clear = self.occluder * (ROOF + 1)
        while True:
            starts = layouts.scatter(rng, count + 1, clear=clear)
            named = self.goal != "random"
            self.targets = (
                rng.permutation(layouts.shape(self.goal, count))
                if named
                else layouts.scatter(rng, count, starts, clear)
            )
            self.positions[:] = starts[:count]
            sides = [points[:count, 1] > 0 for points in (starts, self.targets)]
            crosses = sides[0].sum() != sides[1].sum() if named else (sides[0] != sides[1]).any()
            if not self._solved() and (crosses or not self.occluder):
                break
        self.positions[:] = self.targets
        self._goal_image = self._look(hidden_group=1)
        self.positions[:] = starts[:count]
        if self.has_pusher:
            self._data.qpos[-2:] = starts[-1]
        return self._observe(), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        self._data.ctrl[:] = self._command(action) * self.speed * RATE
        mujoco.mj_step(self._model, self._data, SUBSTEPS)
        solved, late = self._solved(), self._steps >= self.max_steps
        return self._observe(), float(solved), solved and self.stop_at_goal, late, {"is_success": solved}


class ArrangeEnv(TableEnv):
    """Every object has its own x, y velocity command. Their order is shuffled at each reset."""

    has_pusher, speed = False, 0.4


class PushEnv(TableEnv):
    """The command is the pusher's x, y velocity. Objects move only by contact. The goal image omits the pusher."""

    has_pusher, speed = True, 0.6
