"""What all our environments share: a new MuJoCo scene at each reset, seen as pixels beside a goal image."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict

from worldmodel.envs.rendering import Renderer, mujoco
from worldmodel.envs.scenes.builder import SceneBuilder

STEPS_PER_SECOND = 10
MIN_SIZE = 64
MAX_SIZE = 1024

Observation = dict[str, np.ndarray]
StepResult = tuple[Observation, float, bool, bool, dict[str, Any]]


class GoalImageEnv(gymnasium.Env[Any, np.ndarray], ABC):
    """An environment that observes `{"pixels", "goal"}` and takes actions from -1 to 1.

    Args:
        action_size: The length of an action.
        size: The side of the square images, in pixels.
        render_mode: With "rgb_array", `render` returns the current image.
    """

    metadata: ClassVar[dict[str, Any]] = {  # type: ignore[misc]
        "render_modes": ["rgb_array"],
        "render_fps": STEPS_PER_SECOND,
    }

    def __init__(self, action_size: int, size: int, render_mode: str | None) -> None:
        if not MIN_SIZE <= size <= MAX_SIZE:
            raise ValueError(f"size must be from {MIN_SIZE} to {MAX_SIZE} pixels, not {size}")
        self.size = size
        self.render_mode = render_mode
        image_space = Box(0, 255, (size, size, 3), np.uint8)
        self.observation_space = Dict({"pixels": image_space, "goal": image_space})
        self.action_space = Box(-1, 1, (action_size,), np.float32)
        self._action_size = action_size
        self._renderer: Renderer | None = None

    @abstractmethod
    def _build_scene(self, builder: SceneBuilder) -> None:
        """Add a new episode's camera, light, table and bodies."""

    @abstractmethod
    def _start_episode(self) -> np.ndarray:
        """Put the bodies at their starts, and return the goal image."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Build a new scene and task, and return the first observation and info."""
        super().reset(seed=seed)
        builder = SceneBuilder(self.np_random)
        self._build_scene(builder)
        self._model = builder.compile(self.size, self.size)
        self._data = mujoco.MjData(self._model)
        if self._renderer is None:
            self._renderer = Renderer(self._model)
        else:
            self._renderer.load(self._model)

        self._steps = 0
        self._goal_image = self._start_episode()
        return self._observe(), {"is_success": False}

    def render(self) -> Any:
        """The current image (size, size, 3) if the render mode is "rgb_array", and otherwise None."""
        return self._draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Free the renderer. A later `reset` opens another."""
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def _checked_action(self, action: np.ndarray) -> np.ndarray:
        """The action, clipped to its bounds."""
        if np.shape(action) != self.action_space.shape or not np.isfinite(action).all():
            raise ValueError(f"an action must be {self._action_size} finite numbers, not {action!r}")
        return np.clip(action, -1, 1)

    def _require_renderer(self) -> Renderer:
        if self._renderer is None:
            raise gymnasium.error.ResetNeeded("call reset() first")
        return self._renderer

    def _update_scene(self) -> None:
        """Bring the poses of what is drawn up to date with the joints."""
        mujoco.mj_forward(self._model, self._data)

    def _draw(self, hidden_group: int | None = None) -> np.ndarray:
        """The camera's image of the current state, perhaps without one group of geoms."""
        renderer = self._require_renderer()
        self._update_scene()
        return renderer.image(self._data, hidden_group)

    def _observe(self) -> Observation:
        return {"pixels": self._draw(), "goal": self._goal_image.copy()}
