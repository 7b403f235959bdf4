"""Where an agent takes each object to be, seen or not.

An object that is hidden by another goes where the walker takes it. Under scenery nothing moves for the walker to
follow, so there the dynamics model's prediction stands in, corrected by whatever part of the object sticks out.
"""

from collections.abc import Callable

import numpy as np

from worldmodel.perception.encoders.color.encoder import PixelTracker
from worldmodel.perception.encoders.color.slot_module import SMALLEST
from worldmodel.perception.shape import PLACE, Sight
from worldmodel.perception.tracker import SETTLING_FRAMES

MARGIN = np.array([(0, 0), (2, 0), (-2, 0), (0, 2), (0, -2)])  # Pixels this near to scenery touch it.
NUDGES = np.array(sorted(np.ndindex(33, 33), key=lambda step: np.hypot(step[0] - 16, step[1] - 16))) - 16


class Belief:
    def __init__(self, tracker: PixelTracker) -> None:
        self.tracker, count = tracker, tracker.encoder.count
        self.slots, self.held = tracker.encoder.slots, np.zeros(count, bool)
        self._seen = np.zeros(count, int)
        self._shapes: dict[int, np.ndarray] = {}  # Each slot's pixels about its centre, when it last showed whole.

    def _under(self, points: np.ndarray) -> np.ndarray:
        """Which pixels (..., 2) the scenery hides."""
        fixture = self.tracker.encoder.fixture
        x, y = np.moveaxis(points.round().astype(int).clip(0, len(fixture) - 1), -1, 0)
        return fixture[y, x]

    def _fit(self, shape: np.ndarray, guess: np.ndarray, shown: np.ndarray) -> np.ndarray:
        """The centre near a guess, in pixels, at which the scenery leaves of a shape what shows."""
        if len(shown):
            reach = np.abs(shape).max()
            guess = guess.clip(shown.max(0) - reach, shown.min(0) + reach)
        showing = (~self._under((guess + NUDGES)[:, None] + shape[::3])).mean(1) * len(shape)
        misfit = (np.abs(showing - len(shown)) - SMALLEST / 2).clip(0)
        centre = guess + NUDGES[(misfit + 2 * np.hypot(*NUDGES.T)).argmin()]
        left = (centre + shape)[~self._under(centre + shape)]
        return centre + shown.mean(0) - left.mean(0) if len(shown) and len(left) else centre

    def update(self, frame: np.ndarray, expect: Callable[[np.ndarray], np.ndarray]) -> Sight:
        """The sight of a frame, in which held slots take part. `expect` moves the last slots (K, 20) on by a step."""
        tracker, side = self.tracker, len(frame)
        sight = tracker.step(frame)
        self._seen = (self._seen * ~tracker.fresh) + sight.active
        settled = self._seen >= min(SETTLING_FRAMES, self._seen.max(initial=1))
        held, shown = tracker.held & settled, dict[int, np.ndarray]()
        sheltered = held & ~tracker.covered
        if tracker.keeper.config.ten and tracker.encoder.fixture.any():
            for slot in np.flatnonzero(settled).tolist():
                pixels = np.argwhere(sight.masks == slot + 1)[:, ::-1]
                if len(pixels) and not self._under(pixels[:, None] + MARGIN).any():
                    self._shapes[slot] = pixels - pixels.mean(0)
                elif slot in self._shapes and (
                    len(pixels) or self._under(_pixels(self.slots[slot], side) + self._shapes[slot]).any()
                ):
                    shown[slot], sheltered[slot] = pixels, True

        slots = np.where((held | sheltered)[:, None], self.slots, sight.slots)
        slots[held, PLACE] = tracker.walked[held]
        if sheltered.any():
            slots[sheltered] = expect(self.slots)[sheltered]
        for slot, pixels in shown.items():
            slots[slot, PLACE] = (
                self._fit(self._shapes[slot], _pixels(slots[slot], side), pixels) + 0.5
            ) * 2 / side - 1
        self.slots, self.held = slots, held | sheltered
        return Sight(slots, sight.active | self.held, sight.masks)


def _pixels(slot: np.ndarray, side: int) -> np.ndarray:
    return (slot[PLACE] + 1) * side / 2 - 0.5
