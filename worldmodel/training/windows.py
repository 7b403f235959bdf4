"""Random runs of consecutive frames from a cache."""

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
