"""What an agent remembers between steps about the subgoal that it is working on."""

import numpy as np

FAR, NEAR, THERE = 0.7, 0.35, 0.04  # In an object's widths: it needs work; it can wait for the others; it is done.
GAIN = 0.15  # The least fall of an error, in widths, that counts as progress.


class Progress:
    def __init__(self, patience: int) -> None:
        self.patience, self._best, self._waited = patience, np.inf, 0

    def stalled(self, error: float) -> bool:
        self._waited = 0 if error < self._best - GAIN else self._waited + 1
        self._best = self._best if self._waited else error
        return self._waited >= self.patience


class Focus:
    """One object at a time: first roughly, the nearest first, and then each in turn more exactly."""

    def __init__(self) -> None:
        self.slot, self._progress = -1, Progress(14)

    def choose(self, slots: np.ndarray, misses: np.ndarray, errors: np.ndarray, detours: np.ndarray) -> int:
        """The index into `slots` to work on, or -1. Misses count place only and errors angle too, both in widths."""
        rough, current = (misses > FAR).any(), slots == self.slot
        if current.any():
            error = errors[current].item()
            unfinished = misses[current].item() > NEAR if rough else error > max(THERE, errors.max() / 2)
            if unfinished and not self._progress.stalled(error):
                return int(current.argmax())
        if rough:
            rank = np.where(misses > FAR, detours + 1e3 * current, np.inf)
        else:
            rank = -errors * np.where(current, 0.3, 1)
        index = int(rank.argmin()) if errors.max() > THERE else -1
        self.slot, self._progress = slots[index] if index >= 0 else -1, Progress(self._progress.patience)
        return index


class Route:
    """By waypoints at first. Whenever that, or going straight, stops gaining ground, the other gets its turn."""

    def __init__(self) -> None:
        self._by_waypoints, self._progress = True, Progress(10)

    def by_waypoints(self, error: float) -> bool:
        if self._progress.stalled(error):
            self._by_waypoints, self._progress = not self._by_waypoints, Progress(self._progress.patience)
        return self._by_waypoints
