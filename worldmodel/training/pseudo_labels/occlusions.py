"""The occlusions that the walker learns from (iSEE, A.3). None of them is labelled.

Real occlusions are those that TEN finds. Pseudo-occlusions declare a slot hidden while it shows, so that the walk must
follow it. In some, other patches' features replace the slot's, as if something stood in front of it.

An occlusion is a row of its slot, the frame on which its walk starts, and the frame on which the slot is released.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.perception.maps import to_patches
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.walker import RESTART
from worldmodel.slots import stack_padded
from worldmodel.training.config import WalkerLoss

NONE, REAL, PSEUDO = range(3)  # The kinds of occlusion. NONE pads a batch.
SLOT, BEGUN, RELEASED = range(3)  # The columns of a row.
PADDING = (0, 0, 1, NONE)
FLANKS = RESTART + 2  # A pseudo-occlusion needs a restart before it, and two frames after it.
FAST = 0.25  # Stretches over which a slot moves this far, two patches, are drawn more often,
FAST_WEIGHT = 5  # by this factor.
OWNED = 0.05  # A patch with this much of a slot's mask shows its object.


def real_occlusions(updated: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Find the holds (M, 3) that follow a restart, and whose slot is then updated twice running.

    Args:
        updated: (T, K), whether each slot is visible and not held.
        new: (T, K), whether it has just been given to an object.
    """
    continues = updated & ~new
    found = []
    for slot in np.flatnonzero(updated.any(0)):
        streak = 0
        restart = None
        for frame in range(len(updated)):
            if new[frame, slot]:
                streak = 0
                restart = None
            streak = streak + 1 if updated[frame, slot] else 0
            stays = frame + 1 < len(updated) and continues[frame + 1, slot]
            if streak == 1 and restart is not None and stays:
                found.append((slot, restart, frame))
            if streak >= RESTART:
                restart = frame - 1
    return np.array(found, int).reshape(-1, 3)


def _pseudo_occlusions(rng: Generator, clip: WalkerInput, weights: WalkerLoss) -> np.ndarray:
    """Draw occlusions (M, 3) of one length, on stretches where the slot is updated throughout."""
    hidden_frames = int(rng.integers(1, weights.longest_pseudo + 1))
    span = hidden_frames + FLANKS
    if len(clip.new) < span:
        return np.empty((0, 3), int)
    followed = clip.updated & ~clip.new & (clip.masks.sum(-1) > 0)
    firsts, slots = followed.unfold(0, span, 1).all(-1).nonzero(as_tuple=True)

    moved = (clip.centres[firsts + span - 1, slots] - clip.centres[firsts + 1, slots]).norm(dim=-1)
    rates = np.where(moved > FAST, FAST_WEIGHT, 1)
    chosen = np.argsort(rng.exponential(size=len(slots)) / rates)[: weights.pseudo]  # Weighted, without replacement.
    return np.stack([slots, firsts + 1, firsts + span - 2], -1)[chosen]


def _cover(rng: Generator, clip: WalkerInput, slot: int, frames: range) -> None:
    """Overwrite the features of a slot's patches with those of other patches."""
    for frame in frames:
        owned = to_patches(clip.masks[None, frame])[0, slot] > OWNED
        if not owned.all():
            others = rng.choice(np.flatnonzero(~owned), int(owned.sum()))
            clip.features[frame, owned] = clip.features[frame, others]


class OcclusionBatches:
    """Draws runs of frames from the walker's cache, each with its occlusions. Long real ones are sought out."""

    def __init__(self, store: Store, weights: WalkerLoss) -> None:
        self.store = store
        self.weights = weights
        self.clips = store.clips()
        self.lengths = np.array([len(store.read(clip, "fresh")) for clip in self.clips])
        self.run_length = min(weights.frames, self.lengths.max())
        self.real = []
        for clip in self.clips:
            rows = real_occlusions(store.read(clip, "updated"), store.read(clip, "fresh"))
            fits = rows[:, RELEASED] - rows[:, BEGUN] + 2 <= weights.frames
            self.real.append(rows[fits])

    def __call__(self, rng: Generator, size: int) -> list[Tensor]:
        """Return the fields of `WalkerInput` (B, T, ...), and then occlusions (B, W, 4) with their kind last."""
        samples = [self._sample(rng) for _ in range(size)]
        return [
            torch.from_numpy(stack_padded([part.numpy() for part in parts])) for parts in zip(*samples, strict=True)
        ]

    def _sample(self, rng: Generator) -> list[Tensor]:
        index = int(rng.choice(len(self.clips), p=self.lengths / self.lengths.sum()))
        frames = self._choose_frames(rng, index)
        run = self._read(index, frames)

        occlusions = [(*row, REAL) for row in self._longest_real(index, frames)]
        for slot, begun, released in _pseudo_occlusions(rng, run, self.weights):
            occlusions.append((slot, begun, released, PSEUDO))
            if rng.random() < self.weights.replaced:
                _cover(rng, run, slot, range(begun + 2, released))
        missing = self.weights.real + self.weights.pseudo - len(occlusions)
        return [*run, torch.tensor(occlusions + [PADDING] * missing)]

    def _choose_frames(self, rng: Generator, index: int) -> np.ndarray:
        """Choose a run of a clip's frames, round one of its real occlusions if it has any."""
        rows = self.real[index]
        first = rng.integers(self.lengths[index])
        if len(rows):
            spans = rows[:, RELEASED] - rows[:, BEGUN]
            _, begun, released = rng.choice(rows, p=spans / spans.sum())
            first = rng.integers(released + 2 - self.run_length, begun + 1)
        latest = max(0, self.lengths[index] - self.run_length)
        return np.clip(first, 0, latest) + np.arange(self.run_length)

    def _read(self, index: int, frames: np.ndarray) -> WalkerInput:
        """Read frames of a clip. Those past its end repeat the last, with no slot updated."""
        stored = frames.clip(max=self.lengths[index] - 1)
        parts = (torch.from_numpy(self.store.read(self.clips[index], field)[stored]) for field in self.store.fields)
        run = WalkerInput(*(part.float() if part.is_floating_point() else part for part in parts))
        run.updated[torch.from_numpy(frames > stored)] = False
        return run

    def _longest_real(self, index: int, frames: np.ndarray) -> np.ndarray:
        """Return the longest real occlusions inside a run, with frames counted from its first."""
        rows = self.real[index]
        inside = (rows[:, BEGUN] >= frames[0]) & (rows[:, RELEASED] < frames[-1])
        rows = rows[inside] - (0, frames[0], frames[0])
        longest_first = np.argsort(rows[:, BEGUN] - rows[:, RELEASED], kind="stable")
        return rows[longest_first[: self.weights.real]]
