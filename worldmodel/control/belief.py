"""Where an agent takes each object to be, seen or not.

An object that is hidden by another goes where the walker takes it. Under scenery nothing moves for the walker to
follow, so there the dynamics model's prediction stands in, corrected by whatever part of the object sticks out.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.slots import Slots, from_pixels, to_pixels

MARGIN = np.array([(0, 0), (2, 0), (-2, 0), (0, 2), (0, -2)])  # Pixels this near to scenery touch it.
LONGEST_NUDGE = 16  # Pixels along each axis by which a prediction may be corrected.
AREA_NOISE = 4  # Pixels.
NUDGE_COST = 2  # Per pixel of its length, against one pixel of area that does not fit.

_SQUARE = np.array(list(np.ndindex(2 * LONGEST_NUDGE + 1, 2 * LONGEST_NUDGE + 1))) - LONGEST_NUDGE
NUDGES = _SQUARE[np.hypot(*_SQUARE.T).argsort(kind="stable")]  # The shortest first.


def _under(scenery: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Which pixels (..., 2) the scenery (S, S) hides."""
    x, y = np.moveaxis(points.round().astype(int).clip(0, len(scenery) - 1), -1, 0)
    return scenery[y, x]


def _fit_under(scenery: np.ndarray, shape: np.ndarray, guess: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """The centre near a guess at which the scenery leaves of a shape (N, 2) what is `shown` (M, 2). All in pixels."""
    if len(shown):
        reach = np.abs(shape).max()
        guess = guess.clip(shown.max(0) - reach, shown.min(0) + reach)
    would_show = (~_under(scenery, (guess + NUDGES)[:, None] + shape[::3])).mean(1) * len(shape)
    misfit = (np.abs(would_show - len(shown)) - AREA_NOISE).clip(0)
    centre = guess + NUDGES[(misfit + NUDGE_COST * np.hypot(*NUDGES.T)).argmin()]

    uncovered = (centre + shape)[~_under(scenery, centre + shape)]
    if len(shown) and len(uncovered):
        return centre + shown.mean(0) - uncovered.mean(0)
    return centre


class Belief:
    """Follows one episode.

    Attributes:
        seen: (K,), the tracker's report on the last frame, if there has been one.
        slots: (K,), in which held objects count as visible, so that they take part in the dynamics.
    """

    slots: Slots

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.seen: Observation | None = None
        self._shapes: dict[int, np.ndarray] = {}  # Each object's pixels about its centre, when it last showed whole.

    def _scenery(self) -> np.ndarray | None:
        scenery = self.tracker.encoder.scenery(self.tracker.state)
        if scenery is None or not self.tracker.occlusions.config.ten or not scenery.any():
            return None
        return scenery[0].numpy()

    def _at_scenery(self, seen: Observation, scenery: np.ndarray) -> dict[int, np.ndarray]:
        """The objects that are partly or wholly under the scenery, each with its pixels (M, 2) that still show."""
        masks = seen.masks.numpy()
        last_centres = to_pixels(self.slots.centres, *scenery.shape).numpy()
        found = {}
        for slot in seen.is_object.nonzero()[:, 0].tolist():
            pixels = np.argwhere(masks == slot)[:, ::-1]
            if len(pixels) and not _under(scenery, pixels[:, None] + MARGIN).any():
                self._shapes[slot] = pixels - pixels.mean(0)
            elif slot in self._shapes and (
                len(pixels) or _under(scenery, last_centres[slot] + self._shapes[slot]).any()
            ):
                found[slot] = pixels
        return found

    def _corrected(self, slots: Slots, scenery: np.ndarray, shown: dict[int, np.ndarray]) -> Slots:
        """Move each object at the scenery until as much of it would show as does."""
        guesses = to_pixels(slots.centres, *scenery.shape).numpy()
        centres = slots.centres.clone()
        for slot, pixels in shown.items():
            fitted = _fit_under(scenery, self._shapes[slot], guesses[slot], pixels)
            centres[slot] = from_pixels(torch.from_numpy(fitted), *scenery.shape)
        return slots.with_centres(centres)

    def update(self, image: Tensor, expect: Callable[[Slots], Slots]) -> Slots:
        """Take in an image (H, W, 3), and return the slots. `expect` moves the last slots on by the last command."""
        seen = self.tracker.observe(image[None, None])[0, 0]
        observed = seen.slots
        if self.seen is None:
            self.slots = observed
        self.seen = seen

        scenery = self._scenery()
        at_scenery = {} if scenery is None else self._at_scenery(seen, scenery)
        sheltered = observed.held & ~self.tracker.covered()[0]
        sheltered[list(at_scenery)] = True

        slots = self.slots.with_centres(seen.centres).where(observed.held, observed)
        if sheltered.any():
            slots = expect(self.slots).where(sheltered, slots)
        if scenery is not None:
            slots = self._corrected(slots, scenery, at_scenery)

        held = observed.held | sheltered
        self.slots = slots.replace(visible=observed.visible | held, held=held)
        return self.slots
