"""The shell game, seen from above. Lengths are in the object widths of `layouts.py`."""

import colorsys

import numpy as np
from numpy.random import Generator

from worldmodel.envs.base import GoalImageEnv, StepResult
from worldmodel.envs.layouts import OBJECT_REACH, PUSHER_RADIUS
from worldmodel.envs.scenes.builder import SceneBuilder
from worldmodel.envs.scenes.shapes import prism
from worldmodel.envs.top_down import HALF_HEIGHT, PUSHER_COLOUR, ROUND, add_top_down_table

# The rows of `ShellGameEnv.positions`. The cups come first, and cup 0 holds the target.
CUPS = 3
TARGET = 3
HAND = 4

CUP_RADIUS = 0.85
TARGET_RADIUS = 0.42
HAND_SPEED = 0.6  # Per step along each axis, at an action of 1.
WAITING_LINE = -3.2  # The hand stays below this y until the cups are at rest.
OUT_OF_VIEW = 100

SHOW_STEPS = 3
COVER_STEPS = 4  # For the cup to reach the target, and again to bring it back.
SWAP_STEPS = 7
CHOICE_STEPS = 30
MAX_SWAPS = 100


def shuffle(rng: Generator, swaps: int) -> np.ndarray:
    """Script the shuffle: the target is shown, cup 0 fetches it, and then pairs of cups change places.

    Returns:
        The centres (T, 4, 2) of the three cups and the target.
    """
    row_centre = rng.uniform([-0.8, 0.6], [0.8, 2.2])
    spacing = rng.uniform(2.8, 3.6)
    sites = row_centre + spacing * np.array([[-1, 0], [0, 0], [1, 0]])
    site_of_cup = rng.permutation(CUPS)
    cups = sites[site_of_cup]
    target = cups[0] + rng.uniform([-0.8, -2.6], [0.8, -1.9])

    steps = [np.vstack([cups, target])] * SHOW_STEPS
    for first_cup in _slide(cups[0], target):
        steps.append(np.vstack([first_cup, cups[1:], target]))
    for first_cup in _slide(target, cups[0]):
        steps.append(np.vstack([first_cup, cups[1:], first_cup]))

    for _ in range(swaps):
        pair = rng.choice(CUPS, 2, replace=False)
        are_neighbours = np.ptp(site_of_cup[pair]) == 1
        for moving_cups in _swap(sites[site_of_cup], pair, are_neighbours):
            steps.append(np.vstack([moving_cups, moving_cups[0]]))
        site_of_cup[pair] = site_of_cup[pair[::-1]]
    return np.stack(steps)


def _eased_progress(steps: int) -> np.ndarray:
    """Progress (steps,) that rises smoothly to 1."""
    return (1 - np.cos(np.pi * np.arange(1, steps + 1) / steps)) / 2


def _slide(origin: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """The points (COVER_STEPS, 2) of a straight move."""
    return origin + _eased_progress(COVER_STEPS)[:, None] * (goal - origin)


def _swap(cups: np.ndarray, pair: np.ndarray, are_neighbours: bool) -> list[np.ndarray]:
    """All cups' centres (3, 2) at each step in which a pair goes half way round an ellipse, clear of the third."""
    first, second = cups[pair]
    midpoint = (first + second) / 2
    major_axis = (first - second) / 2
    minor_axis = np.array([0, (1.15 if are_neighbours else 2.2) * CUP_RADIUS])

    steps = []
    for angle in np.pi * _eased_progress(SWAP_STEPS):
        offset = major_axis * np.cos(angle) + minor_axis * np.sin(angle)
        moved = cups.copy()
        moved[pair] = [midpoint + offset, midpoint - offset]
        steps.append(moved)
    return steps


class ShellGameEnv(GoalImageEnv):
    """A cup covers the target, and the cups are shuffled. The first cup that the hand then reaches is its choice.

    The action is the hand's x, y velocity. The goal image shows the target alone.

    Args:
        swaps: How many times two cups change places. By default 3 to 5, drawn at each reset.
        size: The side of the square images, in pixels.
        render_mode: With "rgb_array", `render` returns the current image.
    """

    def __init__(self, swaps: int | None = None, size: int = 224, render_mode: str | None = None) -> None:
        if swaps is not None and not (isinstance(swaps, int | np.integer) and 0 <= swaps <= MAX_SWAPS):
            raise ValueError(f"swaps must be a whole number from 0 to {MAX_SWAPS}, not {swaps!r}")
        super().__init__(action_size=2, size=size, render_mode=render_mode)
        self.swaps = swaps

    @property
    def positions(self) -> np.ndarray:
        """The centres (5, 2) of the cups, the target and the hand. Cup 0 holds the target. For scoring only."""
        return self._data.mocap_pos[:, :2]

    def step(self, action: np.ndarray) -> StepResult:
        """Advance the shuffle and move the hand. Reaching a cup ends the episode, with a reward of 1 if it is right."""
        hand_move = HAND_SPEED * self._checked_action(action)
        self._steps += 1
        shuffle_steps = len(self._shuffle)
        self.positions[:HAND] = self._shuffle[min(self._steps, shuffle_steps - 1)]

        max_y = OBJECT_REACH if self._steps >= shuffle_steps else WAITING_LINE
        self.positions[HAND] = np.clip(self.positions[HAND] + hand_move, -OBJECT_REACH, [OBJECT_REACH, max_y])

        reached = np.linalg.norm(self.positions[:CUPS] - self.positions[HAND], axis=1) < CUP_RADIUS
        won = bool(reached[0])
        truncated = self._steps >= shuffle_steps + CHOICE_STEPS
        return self._observe(), float(won), bool(reached.any()), truncated, {"is_success": won}

    def _build_scene(self, builder: SceneBuilder) -> None:
        add_top_down_table(builder)
        rng = builder.rng
        cup_hue = rng.random()
        cup_colour = colorsys.hsv_to_rgb(cup_hue, rng.uniform(0.6, 1), rng.uniform(0.6, 0.9))
        target_hue = (cup_hue + rng.uniform(0.2, 0.8)) % 1
        target_colour = colorsys.hsv_to_rgb(target_hue, rng.uniform(0.7, 1), rng.uniform(0.8, 1))

        for _ in range(CUPS):
            _add_disc(builder, CUP_RADIUS, cup_colour, layer=1, taper=0.7)
        _add_disc(builder, TARGET_RADIUS, target_colour, layer=0)
        _add_disc(builder, PUSHER_RADIUS, PUSHER_COLOUR, layer=2)

    def _start_episode(self) -> np.ndarray:
        rng = self.np_random
        swaps = int(rng.integers(3, 6)) if self.swaps is None else self.swaps
        self._shuffle = shuffle(rng, swaps)

        self.positions[:] = OUT_OF_VIEW
        self.positions[TARGET] = 0
        goal_image = self._draw()

        self.positions[:HAND] = self._shuffle[0]
        self.positions[HAND] = rng.uniform(-OBJECT_REACH, [OBJECT_REACH, WAITING_LINE])
        return goal_image


def _add_disc(builder: SceneBuilder, radius: float, colour: tuple[float, ...], layer: int, taper: float = 1) -> None:
    """Add a disc that is placed by hand, not by physics. It hides those in lower layers."""
    mesh = prism(ROUND, taper).moved(z=2 * layer).scaled((radius, radius, HALF_HEIGHT / 2))
    body = builder.add_body([mesh], [{"rgba": [*colour, 1]}])
    body.mocap = True
