"""A Gymnasium environment behind one interface, whichever conventions it follows."""

import random
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from worldmodel.environment.actions import check_actions
from worldmodel.environment.observations import (
    GOALS,
    NoCameraError,
    ObservationReader,
    goal_images,
)
from worldmodel.environment.pixels import as_pixels
from worldmodel.errors import WorldModelError

FIRST_SEEDS = {"test": 0, "tune": 2 * 10**9, "train": 3 * 10**9}
SEEDS_PER_SPLIT = 10**9
RENDER = "render"  # The name of the camera that `env.render()` gives.
SUCCESS_KEYS = ("is_success", "success")


def episode_seed(split: str, index: int) -> int:
    """Return the seed of an episode of "train", "tune" or "test". No two splits share a seed."""
    return FIRST_SEEDS[split] + index % SEEDS_PER_SPLIT


def describe_error(error: BaseException) -> str:
    """Return an error of someone else's code in one line: its type, its message, where it arose and what caused it."""
    cause = error.__cause__
    if cause is not None and str(cause) in str(error):  # Gymnasium raises errors again, with more words.
        return describe_error(cause)
    place = traceback.extract_tb(error.__traceback__)[-1:]
    message = str(error) or "".join(frame.line or "" for frame in place)
    where = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in place)
    because = "" if cause is None else f", caused by {describe_error(cause)}"
    return f"{type(error).__name__}: {message}{where}{because}"


@contextmanager
def _reported_as(failure: str) -> Iterator[None]:
    """Turn whatever an environment raises into one line that keeps its cause."""
    try:
        yield
    except Exception as error:
        raise WorldModelError(f"{failure}: {describe_error(error)}") from error


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """Seed NumPy's and Python's global generators for a while. Some resets, such as OGBench's, draw from them."""
    numpy_state = np.random.get_state()
    python_state = random.getstate()
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)


class View(NamedTuple):
    """What an environment shows at one step.

    Attributes:
        pixels: The camera's image, uint8 RGB (H, W, 3).
        goal: The environment's goal image in the same form, if it has one.
        over: Whether the episode has ended.
        info: The environment's `info`. It is for scoring only.
    """

    pixels: np.ndarray
    goal: np.ndarray | None
    over: bool
    info: dict[str, Any]

    @property
    def success(self) -> bool | None:
        """The environment's verdict on its own goal, or None if it gives none."""
        verdicts = [self.info[key] for key in SUCCESS_KEYS if self.info.get(key) is not None]
        return bool(np.all(np.asarray(verdicts[0]) >= 1)) if verdicts else None


class World:
    """An environment that shows RGB images.

    The image is the observed one. If the observation holds no single image in colour, and there is no goal image for
    it to match, it is what the environment renders.

    Args:
        env: A Gymnasium environment. It is reset once here.
        camera: The name of the observed image to use, such as "front" or "pixels/0", or "render".

    Attributes:
        name: The environment's id.
        actions: Its action space.
        has_goal: Whether it gives a goal image, in its observations or in `info`.
        unseen_goal: The name of its goal if that is not an image, and so of no use to an agent.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], camera: str | None = None) -> None:
        self.env = env
        self.name = env.spec.id if env.spec else type(env.unwrapped).__name__
        self.actions = deepcopy(check_actions(env.action_space, self.name))
        self._stack_size = env.get_wrapper_attr("stack_size") if env.has_wrapper_attr("stack_size") else None

        # Gymnasium's MuJoCo cameras aim at the first state that they see, so it is always the same one.
        observation, info = self._reset_env(0)
        self._camera = camera or (RENDER if self._needs_rendering(observation, info) else None)
        self.has_goal = self._first_view(observation, info).goal is not None
        named = [*info, *(observation if isinstance(observation, dict) else ())]
        self.unseen_goal = None if self.has_goal else next((name for name in GOALS if name in named), None)

    def reset(self, seed: int) -> View:
        """Start an episode."""
        return self._first_view(*self._reset_env(seed))

    def step(self, action: np.ndarray) -> View:
        """Send an action from `self.actions`."""
        with _reported_as(f"{self.name} failed in a step"):
            observation, _, terminated, truncated, info = self.env.step(action)
        return self._view(observation, info, over=bool(terminated or truncated))

    def _reset_env(self, seed: int) -> tuple[Any, dict[str, Any]]:
        with _reported_as(f"cannot reset {self.name}"), _global_seed(seed):
            self.env.action_space.seed(seed)  # Some resets take random steps.
            observation, info = self.env.reset(seed=seed)
        return observation, info

    def _observation_reader(self, camera: str | None) -> ObservationReader:
        return ObservationReader(camera, getattr(self.env, "observation_space", None), self._stack_size)

    def _needs_rendering(self, observation: Any, info: dict[str, Any]) -> bool:
        """Whether to take `render()` in place of the observation."""
        has_goal = bool(goal_images(observation) or goal_images(info))
        prefers_rendering = self.env.render_mode == "rgb_array" and not has_goal
        reader = self._observation_reader(None)
        try:
            reader.image(observation)
        except NoCameraError:
            return True
        except WorldModelError:  # If it is read all the same, it is refused with this error.
            return prefers_rendering
        return prefers_rendering and not reader.in_colour

    def _first_view(self, observation: Any, info: dict[str, Any]) -> View:
        self._reader = self._observation_reader(self._camera)
        self._goal: np.ndarray | None = None
        return self._view(observation, info, over=False)

    def _view(self, observation: Any, info: dict[str, Any], over: bool) -> View:
        pixels = self._reader.image({RENDER: self._render()} if self._camera == RENDER else observation)
        for source in (observation, info):
            goal = self._reader.goal(source)
            if goal is not None:
                self._goal = goal  # It is kept, since some environments give their goal only at the reset.
                break
        return View(pixels, self._goal, over, info)

    def _render(self) -> np.ndarray:
        with _reported_as(f"{self.name} cannot render"):
            image = as_pixels(self.env.render()) if self.env.render_mode == "rgb_array" else None
        if image is None:
            raise WorldModelError(f"{self.name} neither observes nor renders RGB images (render_mode='rgb_array')")
        return image
