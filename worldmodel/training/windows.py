"""Random runs of consecutive frames from a cache."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError


class Windows:
    """Every run of `length` frames is equally likely. Only the frames drawn are read from disk."""

    def __init__(self, store: Store, length: int) -> None:
        self.store, self.length, self.clips = store, length, store.clips()
        frames = np.array([len(store.read(clip, store.fields[-1])) for clip in self.clips], int)
        self.starts = (frames - length + 1).clip(0)
        if not self.starts.any():
            raise WorldModelError(f"training needs clips of at least {length} frames, and {store.folder} has none")

    def draw(self, rng: np.random.Generator, size: int) -> list[Tensor]:
        """One tensor (size, length, ...) per field of the cache."""
        chosen = rng.choice(len(self.clips), size, p=self.starts / self.starts.sum())
        picks = list(zip(chosen, rng.integers(self.starts[chosen]), strict=True))
        return [
            torch.from_numpy(np.stack([self.store.read(self.clips[c], field)[t : t + self.length] for c, t in picks]))
            for field in self.store.fields
        ]


def frame_picker(store: Store) -> Callable[[np.random.Generator, int], list[tuple[str, int]]]:
    """Draws clips and frames. A clip's chance grows with the root of its length, so short ones still add variety."""
    clips = store.clips()
    lengths = np.array([len(store.read(clip, store.fields[-1])) for clip in clips])
    chances = np.sqrt(lengths) / np.sqrt(lengths).sum()
    return lambda rng, size: [
        (clips[i], int(rng.integers(lengths[i]))) for i in rng.choice(len(clips), size, p=chances)
    ]
