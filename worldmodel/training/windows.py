"""Random windows of consecutive frames from a cache."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.slots import POSE, pad_to

Picks = Sequence[tuple[str, int]]  # Clips, each with a first frame.
OPEN_FILES = 32  # Arrays that stay mapped. A small cache has the same ones drawn again and again.


def check_length(store: Store, length: int, measure: Callable[[Store, str], int] = Store.length) -> None:
    """Refuse a cache that has no clip of `length` frames, as `measure` counts them."""
    if all(measure(store, clip) < length for clip in store.clips()):
        raise WorldModelError(f"training needs clips of at least {length} frames, and {store.folder} has none")


class Windows:
    """Draws windows of `length` frames, each equally likely. Only the frames drawn are read from disk."""

    def __init__(self, store: Store, length: int) -> None:
        check_length(store, length)
        self.store = store
        self.length = length
        self.clips = store.clips()
        clip_lengths = np.array([store.length(clip) for clip in self.clips])
        self.window_counts = (clip_lengths - length + 1).clip(0)
        self._frame_shape = cache(store.frame_shape)
        self._array = lru_cache(OPEN_FILES)(store.read)

    def pick(self, rng: np.random.Generator, size: int) -> Picks:
        """Choose `size` windows."""
        chosen = rng.choice(len(self.clips), size, p=self.window_counts / self.window_counts.sum())
        first_frames = rng.integers(self.window_counts[chosen])
        return [(self.clips[index], int(first)) for index, first in zip(chosen, first_frames, strict=True)]

    def _window(self, clip: str, first: int, field: str) -> np.ndarray:
        return self._array(clip, field)[first : first + self.length]

    def read(self, picks: Picks, field: str) -> Tensor:
        """Return one field (len(picks), length, ...) of chosen windows. Clips with fewer slots get inactive ones."""
        shape = (self.length, *self._frame_shape(field))
        windows = [pad_to(self._window(clip, first, field), shape) for clip, first in picks]
        return torch.from_numpy(np.stack(windows))

    def draw(self, rng: np.random.Generator, size: int, rows: slice = slice(None)) -> list[Tensor]:
        """Return one tensor (size, length, ...) for each field of the cache, or only these rows of each."""
        picks = self.pick(rng, size)[rows]
        return [self.read(picks, field) for field in self.store.fields]


class SlotWindows(Windows):
    """Windows of a slot cache. It may be a user's own, so it is checked.

    Attributes:
        slot_width: The number of values in a slot.
    """

    def __init__(self, store: Store, length: int) -> None:
        widths = sorted({self._checked_width(store, clip) for clip in store.clips()})
        super().__init__(store, length)
        if len(widths) > 1:
            raise WorldModelError(f"the slots in {store.folder} differ in width: {widths[0]} and {widths[-1]} values")
        self.slot_width = widths[0]

    @staticmethod
    def _checked_width(store: Store, clip: str) -> int:
        active = store.read(clip, "active")
        slots = store.read(clip, "slots")
        if slots.ndim != 3 or slots.shape[-1] <= POSE or active.shape != slots.shape[:-1] or active.dtype != bool:
            raise WorldModelError(
                f"{store.folder} must hold slots (T, K, D > 4) and a boolean active (T, K): see {clip}"
            )
        return slots.shape[-1]

    def _window(self, clip: str, first: int, field: str) -> np.ndarray:
        window = super()._window(clip, first, field)
        if field == "slots" and not np.isfinite(window).all():
            if not np.isfinite(window[super()._window(clip, first, "active")]).all():
                raise WorldModelError(f"{clip} in {self.store.folder} has active slots that are not finite")
            window = np.nan_to_num(window, posinf=0, neginf=0)
        return window


def frame_picker(store: Store) -> Callable[[np.random.Generator, int], list[tuple[str, int]]]:
    """Return a function that draws single frames, each as a clip's name and an index.

    A clip's chance grows with the root of its length, so that short ones still add variety.
    """
    clips = store.clips()
    lengths = np.array([store.length(clip) for clip in clips])
    chances = np.sqrt(lengths) / np.sqrt(lengths).sum()

    def pick(rng: np.random.Generator, size: int) -> list[tuple[str, int]]:
        chosen = rng.choice(len(clips), size, p=chances)
        return [(clips[index], int(rng.integers(lengths[index]))) for index in chosen]

    return pick
