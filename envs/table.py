"""Objects on a table seen from above, which actuators or a pusher must bring to a goal. Lengths are object widths."""

import colorsys
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation

from envs import layouts
from envs.rendering import mujoco, open_renderer
from envs.scenes.shapes import prism
from envs.scenes.stage import Stage

RATE, SUBSTEPS = 10, 20
RIM, PUSHER_REACH, PUSHER_RADIUS = 5.0, 6.2, 0.4  # The pusher, like an arm from above, can pass outside the rim.
HEIGHT, CAMERA_HEIGHT = 0.2, 30.0
MOST_OBJECTS = 8
HARD = {"solref": [0.01, 1], "solimp": [0.99, 0.999, 0.001, 0.5, 2]}
Observation = dict[str, np.ndarray]


class TableEnv(gymnasium.Env[Any, np.ndarray]):
    """`goal` is "random" or a shape's name. There are 3 objects by default, and 5 for a shape."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": RATE}  # type: ignore[misc]
    has_pusher: bool
    speed: float  # Widths per step along each axis, at a command of 1.

    def __init__(
        self,
        num_objects: int | None = None,
        goal: str = "random",
        size: int = 224,
        max_steps: int | None = None,
        stop_at_goal: bool = True,
        render_mode: str | None = None,
    ) -> None:
        count = (3 if goal == "random" else 5) if num_objects is None else num_objects
        if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_OBJECTS:
            raise ValueError(f"num_objects must be a whole number from 1 to {MOST_OBJECTS}, not {count!r}")
        if goal not in ("random", *layouts.SHAPES):
            raise ValueError(f"unknown goal {goal!r}; use random, {', '.join(layouts.SHAPES)}")
        if not 64 <= size <= 1024:
            raise ValueError(f"size must be from 64 to 1024 pixels, not {size}")
        self.num_objects, self.goal, self.size, self.render_mode = int(count), goal, size, render_mode
        self.max_steps = max_steps or (max(100, 50 * (self.num_objects - 1)) if self.has_pusher else 100)
        self.stop_at_goal = stop_at_goal
        image = Box(0, 255, (size, size, 3), np.uint8)
        self.observation_space = Dict({"pixels": image, "goal": image})
        self.action_space = Box(-1, 1, (2 if self.has_pusher else 2 * self.num_objects,), np.float32)
        self._renderer: mujoco.Renderer | None = None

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

    def _build(self) -> mujoco.MjModel:
        """Objects come first, with x, y and an angle each. Drag stops them within a step."""
        rng, stage = self.np_random, Stage(self.np_random)
        spec = stage.spec
        spec.option.timestep, spec.option.gravity = 1 / (RATE * SUBSTEPS), [0, 0, 0]
        spec.visual.global_.offwidth = spec.visual.global_.offheight = self.size
        spec.worldbody.add_camera(
            pos=[0, 0, CAMERA_HEIGHT], fovy=2 * np.degrees(np.arctan(layouts.VIEW / CAMERA_HEIGHT))
        )
        light = spec.visual.headlight
        light.ambient, light.diffuse, light.specular = [0.45] * 3, [0.55] * 3, [0] * 3
        table = np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, 0.15), rng.uniform(0.7, 0.95)))
        for half, depth, shade in ((2 * layouts.VIEW, 1.5, 0.8), (RIM + 0.5, 1, 1)):
            stage.plane((half, half), pos=[0, 0, -depth * HEIGHT], rgba=[*shade * table, 1], contype=0, conaffinity=0)

        count = self.num_objects
        hues = rng.random() + (rng.permutation(count) + rng.uniform(0, 0.4, count)) / count
        for hue in hues:
            sides = int(rng.choice([3, 4, 5, 6, 24]))
            colour = colorsys.hsv_to_rgb(hue % 1, rng.uniform(0.65, 1), rng.uniform(0.7, 1))
            radius = np.pi / (2 * sides * np.sin(np.pi / sides))  # Its width, averaged over directions, is 1.
            self._solid(stage, sides, radius, colour, RIM).add_joint(axis=[0, 0, 1], damping=5)
        if self.has_pusher:
            self._solid(stage, 24, PUSHER_RADIUS, (0.12, 0.12, 0.14), PUSHER_REACH)
        for body in [count] if self.has_pusher else rng.permutation(count):
            for joint in spec.joints[3 * body : 3 * body + 2]:
                joint.damping[0] = 0
                spec.add_actuator(target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT).set_to_velocity(kv=200)
        return spec.compile()

    @property
    def positions(self) -> np.ndarray:
        """The objects' centres (N, 2). For scoring only, as is `targets`."""
        return self._data.qpos[: 3 * self.num_objects].reshape(-1, 3)[:, :2]

    def _solved(self) -> bool:
        far = np.linalg.norm(self.positions[:, None] - self.targets, axis=-1) > 1
        return not (far.diagonal() if self.goal == "random" else far[linear_sum_assignment(far)]).any()

    def _look(self, hide_pusher: bool = False) -> np.ndarray:
        if self._renderer is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        mujoco.mj_forward(self._model, self._data)
        self._renderer.update_scene(self._data, camera=0)
        self._renderer.scene.ngeom -= hide_pusher  # It is the last one drawn.
        return self._renderer.render()

    def _observe(self) -> Observation:
        return {"pixels": self._look(), "goal": self._goal_image.copy()}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self.close()
        rng, count = self.np_random, self.num_objects
        self._model, self._steps = self._build(), 0
        self._data, self._renderer = mujoco.MjData(self._model), open_renderer(self._model, self.size)
        self._data.qpos[2 : 3 * count : 3] = rng.uniform(-np.pi, np.pi, count)
        while True:
            starts = layouts.scatter(rng, count + 1)
            named = self.goal != "random"
            self.targets = (
                rng.permutation(layouts.shape(self.goal, count)) if named else layouts.scatter(rng, count, starts)
            )
            self.positions[:] = starts[:count]
            if not self._solved():
                break
        self.positions[:] = self.targets
        self._goal_image = self._look(hide_pusher=self.has_pusher)
        self.positions[:] = starts[:count]
        if self.has_pusher:
            self._data.qpos[-2:] = starts[-1]
        return self._observe(), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if np.shape(action) != self.action_space.shape or not np.isfinite(action).all():
            raise ValueError(f"an action must be {self._model.nu} finite numbers, not {action!r}")
        self._data.ctrl[:] = np.clip(action, -1, 1) * self.speed * RATE
        mujoco.mj_step(self._model, self._data, SUBSTEPS)
        self._steps += 1
        solved, late = self._solved(), self._steps >= self.max_steps
        return self._observe(), float(solved), solved and self.stop_at_goal, late, {"is_success": solved}

    def render(self) -> Any:
        return self._look() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None


class ArrangeEnv(TableEnv):
    """Every object has its own x, y velocity command. Their order is shuffled at each reset."""

    has_pusher, speed = False, 0.4


class PushEnv(TableEnv):
    """The command is the pusher's x, y velocity. Objects move only by contact. The goal image omits the pusher."""

    has_pusher, speed = True, 0.6
