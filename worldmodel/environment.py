"""A Gymnasium environment as an agent meets it: images out, and a flat command from -1 to 1 in."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeGuard

import gymnasium
import numpy as np

from worldmodel.errors import WorldModelError

FIRST_SEEDS = {"test": 0, "tune": 2 * 10**9, "train": 3 * 10**9}


def episode_seed(split: str, index: int) -> int:
    """No two splits share a seed."""
    return FIRST_SEEDS[split] + index % 10**9


def is_image(value: object) -> TypeGuard[np.ndarray]:
    return isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[-1] == 3 and value.dtype == np.uint8


def check_actions(space: gymnasium.Space[Any], owner: object) -> gymnasium.spaces.Box:
    if not isinstance(space, gymnasium.spaces.Box) or space.dtype is None or space.dtype.kind != "f":
        raise WorldModelError(f"{owner} has the action space {space}; an agent needs a Box of real numbers")
    if not space.is_bounded():
        raise WorldModelError(f"{owner} has unbounded actions; an agent needs a Box with finite bounds")
    return space


def to_action(command: np.ndarray, space: gymnasium.spaces.Box) -> np.ndarray:
    action = space.low + (command.reshape(space.shape) + 1) / 2 * (space.high - space.low)
    return action.astype(space.dtype).clip(space.low, space.high)


def to_commands(actions: np.ndarray, space: gymnasium.spaces.Box) -> np.ndarray:
    """Actions (T, ...) -> commands (T, A)."""
    commands = 2 * (actions - space.low) / np.maximum(space.high - space.low, 1e-12) - 1
    return commands.reshape(len(actions), -1).clip(-1, 1).astype(np.float32)


class View(NamedTuple):
    pixels: np.ndarray
    goal: np.ndarray | None
    over: bool
    info: dict[str, Any]  # For scoring only.


class World:
    """The image is the observation, its "pixels" entry or, failing those, what the environment renders."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self.env, self.name = env, env.spec.id if env.spec else type(env.unwrapped).__name__
        self.actions = check_actions(env.action_space, self.name)
        # Gymnasium's MuJoCo cameras aim at the first state that they see, so it is always the same one.
        self.has_goal = self.reset(0).goal is not None

    def _view(self, observation: Any, over: bool, info: dict[str, Any]) -> View:
        entries = observation if isinstance(observation, Mapping) else {"pixels": observation}
        pixels, goal = entries.get("pixels"), entries.get("goal")
        if not is_image(pixels):
            try:
                pixels = self.env.render() if self.env.render_mode == "rgb_array" else None
            except Exception as error:  # Each environment's renderer fails in its own way.
                raise WorldModelError(f"{self.name} cannot render: {error or type(error).__name__}") from error
            if not is_image(pixels):
                raise WorldModelError(f"{self.name} neither observes nor renders RGB images (render_mode='rgb_array')")
        return View(np.array(pixels), np.array(goal) if is_image(goal) else None, over, info)

    def reset(self, seed: int) -> View:
        observation, info = self.env.reset(seed=seed)
        return self._view(observation, False, info)

    def step(self, action: np.ndarray) -> View:
        observation, _, terminated, truncated, info = self.env.step(action)
        return self._view(observation, terminated or truncated, info)
