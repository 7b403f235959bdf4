"""What the Python API returns. Positions are x, y in pixels, the top-left pixel's centre being 0, 0."""

from typing import NamedTuple

import numpy as np

from worldmodel.control.goals import to_input
from worldmodel.control.measures import Outcome
from worldmodel.frames import MASK_SIZE
from worldmodel.slots import Slots, to_pixels


class Tracks(NamedTuple):
    """The objects on every frame of a video. K grows with their number, so a stream's later rows may be longer."""

    masks: np.ndarray  # (T, H, W) at the input's size: the slot of each pixel, 0 for the background
    centres: np.ndarray  # (T, K, 2) in input pixels, also while hidden
    held: np.ndarray  # (T, K): the slot's object is hidden, wholly or mostly
    is_object: np.ndarray  # (T, K)
    evidence: np.ndarray  # (T, K, 2): TEN's global and local evidence, each over its running maximum
    times: np.ndarray  # (T,), in seconds since the first frame
    reuses: np.ndarray  # (T, K): how many other objects the slot has stood for; 0 until a video has shown 255


class Future(NamedTuple):
    """The last observed frame, then each imagined step, in the stretched 128 px frame."""

    masks: np.ndarray  # (H + 1, 128, 128), the winning slot of each pixel
    trajectory: Slots  # (H + 1, K), on the CPU
    step_seconds: float

    @property
    def centres(self) -> np.ndarray:
        """(H + 1, K, 2), from the position stream."""
        return to_pixels(self.trajectory.centres, MASK_SIZE, MASK_SIZE).numpy()

    @property
    def slots(self) -> np.ndarray:
        """(H + 1, K, D): each slot's appearance and pose."""
        return self.trajectory.vectors.numpy()

    @property
    def active(self) -> np.ndarray:
        """(K,): the slots that take part."""
        return self.trajectory.visible[0].numpy()

    @property
    def times(self) -> np.ndarray:
        """(H + 1,), in seconds since the last observed frame."""
        return self.step_seconds * np.arange(len(self.masks))


class Plan(NamedTuple):
    """Actions that arrange a clip's objects, and what the model imagines of them."""

    actions: np.ndarray  # (H, K, A); for a video model, the changes of each slot's position stream
    object_ids: np.ndarray  # (M,), the slots being arranged
    targets: np.ndarray  # (M, 2) in the stretched 128 px frame, in the same order
    outline: np.ndarray  # (L, 2), the goal's shape for drawing
    future: Future
    outcome: Outcome
    straight_line: Outcome  # The baseline's.
    seconds: float  # Without loading or encoding.
    input_size: tuple[int, int]  # The clip's width and height.

    @property
    def masks(self) -> np.ndarray:
        """(H + 1, 128, 128), at the start and after each step."""
        return self.future.masks

    @property
    def targets_input(self) -> np.ndarray:
        """(M, 2): the targets in the clip's own pixels."""
        return to_input(self.targets, self.input_size)
