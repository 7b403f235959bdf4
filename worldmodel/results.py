"""What the Python API returns. Positions are x, y in pixels, the top-left pixel's centre being 0, 0."""

from typing import NamedTuple

import numpy as np

from worldmodel.control.measures import Outcome


class Tracks(NamedTuple):
    masks: np.ndarray  # (T, H, W) at the input's size: the slot of each pixel, 0 for the background
    centres: np.ndarray  # (T, K, 2) in input pixels, also while hidden
    held: np.ndarray  # (T, K): the slot's object is hidden, wholly or mostly
    is_object: np.ndarray  # (T, K)
    evidence: np.ndarray  # (T, K, 2): TEN's global and local evidence, each over its running maximum


class Future(NamedTuple):
    """The last observed frame, then each imagined step, at 128 px."""

    masks: np.ndarray  # (H + 1, 128, 128), the winning slot of each pixel
    centres: np.ndarray  # (H + 1, K, 2), from the position stream
    slots: np.ndarray  # (H + 1, K, 64)
    active: np.ndarray  # (K,): the slots that take part


class Plan(NamedTuple):
    actions: np.ndarray  # (H, K, 4), the changes of each slot's position stream
    object_ids: np.ndarray  # (M,), the slots being arranged
    targets: np.ndarray  # (M, 2) at 128 px, in the same order
    outline: np.ndarray  # (L, 2), the goal's shape for drawing
    future: Future
    outcome: Outcome
    straight_line: Outcome  # The baseline's.
    seconds: float  # Without loading or encoding.

    @property
    def masks(self) -> np.ndarray:
        return self.future.masks
