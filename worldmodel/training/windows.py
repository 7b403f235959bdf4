"""Random runs of consecutive frames from a cache."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.slots import pad_to

Picks = Sequence[tuple[str, int]]  # Clips, each with a first frame.


def check_length(store: Store, length: int) -> None:
    if all(store.length(clip) < length for clip in store.clips()):
        raise WorldModelError(f"training needs clips of at least {length} frames, and {store.folder} has none")


class Windows:
    """Every run of `length` frames is equally likely. Only the frames drawn are read from disk."""

    def __init__(self, store: Store, length: int) -> None:
        check_length(store, length)
        self.store, self.length, self.clips = store, length, store.clips()
        self.starts = (np.array([store.length(clip) for clip in self.clips]) - length + 1).clip(0)
        self._frame_shape = cache(store.frame_shape)

    def pick(self, rng: np.random.Generator, size: int) -> Picks:
        chosen = rng.choice(len(self.clips), size, p=self.starts / self.starts.sum())
        return [(self.clips[c], int(t)) for c, t in zip(chosen, rng.integers(self.starts[chosen]), strict=True)]

    def read(self, picks: Picks, field: str) -> Tensor:
        shape = (self.length, *self._frame_shape(field))
        runs = [self.store.read(clip, field)[t : t + self.length] for clip, t in picks]
        return torch.from_numpy(np.stack([pad_to(run, shape) for run in runs]))

    def draw(self, rng: np.random.Generator, size: int, rows: slice = slice(None)) -> list[Tensor]:
        """One tensor (size, length, ...) per field of the cache, or only these rows of it."""
        picks = self.pick(rng, size)[rows]
        return [self.read(picks, field) for field in self.store.fields]


def frame_picker(store: Store) -> Callable[[np.random.Generator, int], list[tuple[str, int]]]:
    """Draws clips and frames. A clip's chance grows with the root of its length, so short ones still add variety."""
    clips = store.clips()
    lengths = np.array([store.length(clip) for clip in clips])
    chances = np.sqrt(lengths) / np.sqrt(lengths).sum()
    return lambda rng, size: [
        (clips[i], int(rng.integers(lengths[i]))) for i in rng.choice(len(clips), size, p=chances)
    ]
