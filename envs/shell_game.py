"""The shell game, seen from above. Lengths are those of `top_down.py`."""

import colorsys
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from worldmodel.envs.scenes.shapes import prism
from worldmodel.envs.scenes.stage import Stage
from worldmodel.envs.top_down import HEIGHT, PUSHER_COLOUR, PUSHER_RADIUS, RIM, Observation, TopDownEnv

CUP, TARGET = 0.85, 0.42  # Radii.
LINE, SPEED = -3.2, 0.6  # The hand stays below this until the cups are at rest; its step at a command of 1.
SHOW, COVER, SWAP, CHOOSE = 3, 4, 7, 30  # Steps.
MOST_SWAPS = 100


def _ease(steps: int) -> np.ndarray:
    return (1 - np.cos(np.pi * np.arange(1, steps + 1) / steps)) / 2


def shuffle(rng: Generator, swaps: int) -> np.ndarray:
    """The places (T, 4, 2) of the three cups and the target. Cup 0 fetches the target, and pairs then swap."""
    sites = rng.uniform([-0.8, 0.6], [0.8, 2.2]) + rng.uniform(2.8, 3.6) * np.array([[-1, 0], [0, 0], [1, 0]])
    order = rng.permutation(3)  # Each cup's site.
    target = sites[order[0]] + rng.uniform([-0.8, -2.6], [0.8, -1.9])
    places = [np.vstack([sites[order], target])] * SHOW
    for part in _ease(COVER):
        places.append(np.vstack([sites[order[0]] + part * (target - sites[order[0]]), sites[order[1:]], target]))
    for part in _ease(COVER):
        cup = target + part * (sites[order[0]] - target)
        places.append(np.vstack([cup, sites[order[1:]], cup]))
    for _ in range(swaps):
        pair = rng.choice(3, 2, replace=False)
        ends, berth = sites[order[pair]], (1.15 if np.ptp(order[pair]) == 1 else 2.2) * CUP
        for angle in np.pi * _ease(SWAP):
            cups, arm = sites[order], (ends[0] - ends[1]) / 2 * np.cos(angle) + (0, berth * np.sin(angle))
            cups[pair] = ends.mean(0) + np.stack([arm, -arm])
            places.append(np.vstack([cups, cups[0]]))
        order[pair] = order[pair[::-1]]
    return np.stack(places)


class ShellGameEnv(TopDownEnv):
    """A cup covers the target, and the cups are shuffled. The first cup that the hand then reaches is its choice.

    The command is the hand's x, y velocity. The goal image shows the target alone. `swaps` is 3 to 5 by default.
    """

    def __init__(self, swaps: int | None = None, size: int = 224, render_mode: str | None = None) -> None:
        if swaps is not None and not (isinstance(swaps, int | np.integer) and 0 <= swaps <= MOST_SWAPS):
            raise ValueError(f"swaps must be a whole number from 0 to {MOST_SWAPS}, not {swaps!r}")
        super().__init__(2, size, render_mode)
        self.swaps = swaps

    def _furnish(self, stage: Stage) -> None:
        """Three cups, the target and the hand, each on its own level."""
        rng = self.np_random
        hue = rng.random()
        cup = colorsys.hsv_to_rgb(hue, rng.uniform(0.6, 1), rng.uniform(0.6, 0.9))
        target = colorsys.hsv_to_rgb((hue + rng.uniform(0.2, 0.8)) % 1, rng.uniform(0.7, 1), rng.uniform(0.8, 1))
        for radius, taper, level, colour in [
            *[(CUP, 0.7, 1, cup)] * 3,
            (TARGET, 1, -1, target),
            (PUSHER_RADIUS, 1, 3, PUSHER_COLOUR),
        ]:
            mesh = prism(24, taper)
            mesh = mesh._replace(vertices=(mesh.vertices + np.array([0, 0, level + 1])) * (radius, radius, HEIGHT / 2))
            stage.body([mesh], 1, np.zeros(3), Rotation.identity(), [{"rgba": [*colour, 1]}]).mocap = True

    @property
    def positions(self) -> np.ndarray:
        """The centres (5, 2) of the cups, the target and the hand. Cup 0 holds the target. For scoring only."""
        return self._data.mocap_pos[:, :2]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        self._begin(seed)
        rng = self.np_random
        self._script = shuffle(rng, int(rng.integers(3, 6)) if self.swaps is None else self.swaps)
        self.positions[:] = 100
        self.positions[3] = 0
        self._goal_image = self._look()
        self.positions[:] = [*self._script[0], rng.uniform(-RIM, [RIM, LINE])]
        return self._observe(), {"is_success": False}

    def step(self, action: np.ndarray) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        move = SPEED * self._command(action)
        resting = self._steps >= len(self._script)
        self.positions[:4] = self._script[min(self._steps, len(self._script) - 1)]
        self.positions[4] = (self.positions[4] + move).clip(-RIM, [RIM, RIM if resting else LINE])
        reached = np.linalg.norm(self.positions[:3] - self.positions[4], axis=1) < CUP
        won, late = bool(reached[0]), self._steps >= len(self._script) + CHOOSE
        return self._observe(), float(won), bool(reached.any()), late, {"is_success": won}
