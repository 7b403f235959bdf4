"""What our environments share: a table seen from above, with a goal image. Lengths are object widths."""

import colorsys
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from worldmodel.envs.layouts import VIEW
from worldmodel.envs.rendering import Renderer, mujoco
from worldmodel.envs.scenes.stage import Stage

RATE = 10
RIM, PUSHER_RADIUS, HEIGHT, CAMERA_HEIGHT = 5.0, 0.4, 0.2, 30.0
PUSHER_COLOUR = (0.12, 0.12, 0.14)
Observation = dict[str, np.ndarray]


class TopDownEnv(gymnasium.Env[Any, np.ndarray]):
    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": RATE}  # type: ignore[misc]
    _goal_image: np.ndarray

    def __init__(self, commands: int, size: int, render_mode: str | None) -> None:
        if not 64 <= size <= 1024:
            raise ValueError(f"size must be from 64 to 1024 pixels, not {size}")
        self.size, self.render_mode, self._commands = size, render_mode, commands
        image = Box(0, 255, (size, size, 3), np.uint8)
        self.observation_space = Dict({"pixels": image, "goal": image})
        self.action_space = Box(-1, 1, (commands,), np.float32)
        self._renderer: Renderer | None = None

    def _furnish(self, stage: Stage) -> None:
        raise NotImplementedError

    def _begin(self, seed: int | None) -> None:
        """Build a new scene."""
        super().reset(seed=seed)
        rng, stage = self.np_random, Stage(self.np_random)
        spec = stage.spec
        spec.visual.global_.offwidth = spec.visual.global_.offheight = self.size
        spec.worldbody.add_camera(pos=[0, 0, CAMERA_HEIGHT], fovy=2 * np.degrees(np.arctan(VIEW / CAMERA_HEIGHT)))
        light = spec.visual.headlight
        light.ambient, light.diffuse, light.specular = [0.45] * 3, [0.55] * 3, [0] * 3
        table = np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(0, 0.15), rng.uniform(0.7, 0.95)))
        for half, depth, shade in ((2 * VIEW, 1.5, 0.8), (RIM + 0.5, 1, 1)):
            stage.plane((half, half), pos=[0, 0, -depth * HEIGHT], rgba=[*shade * table, 1], contype=0, conaffinity=0)
        self._furnish(stage)
        self._model, self._steps = spec.compile(), 0
        self._data = mujoco.MjData(self._model)
        if self._renderer is None:
            self._renderer = Renderer(self._model)
        else:
            self._renderer.load(self._model)

    def _command(self, action: np.ndarray) -> np.ndarray:
        """Count a step, and return its action within bounds."""
        if np.shape(action) != self.action_space.shape or not np.isfinite(action).all():
            raise ValueError(f"an action must be {self._commands} finite numbers, not {action!r}")
        self._steps += 1
        return np.clip(action, -1, 1)

    def _look(self, hidden_group: int | None = None) -> np.ndarray:
        if self._renderer is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        mujoco.mj_forward(self._model, self._data)
        return self._renderer.image(self._data, hidden_group)

    def _observe(self) -> Observation:
        return {"pixels": self._look(), "goal": self._goal_image.copy()}

    def render(self) -> Any:
        return self._look() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None
