"""Noticing that work on a subgoal has stalled."""

import math

GAIN = 0.15  # The least fall of an error, in object widths, that counts as progress.


class Progress:
    """Watches one error. Work has stalled after `patience` steps without progress."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self.restart()

    def restart(self) -> None:
        """Forget the errors so far."""
        self._best = math.inf
        self._waited = 0

    def stalled(self, error: float) -> bool:
        """Take in this step's error."""
        if error < self._best - GAIN:
            self._best = error
            self._waited = 0
        else:
            self._waited += 1
        return self._waited >= self.patience
