"""The times of frames, and the choice of those that the model sees: its *steps*.

Steps are chosen by time. They are distinct frames, as near to 1/12 s apart as the clip allows, so a slower clip gives
every frame. Their true times go with them: a clip's frames are NumPy arrays that also carry their times, which
`with_times` and `times_of` read. Both fall back on a constant rate for plain arrays.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import Any, TypeVar

import numpy as np

from worldmodel.frames import MODEL_FPS, check_rate

Item = TypeVar("Item")

STEP_SECONDS = 1 / MODEL_FPS
# Equal gaps are preferred to the exact rate if they are within this share of it: every second frame at 25 fps.
RATE_TOLERANCE = 0.1
# A step that is due this far from one frame to the next goes to the next. It is under a half so that a tie, which
# every other step is at 30 fps, is not settled by the rounding of timestamps.
TIE_POINT = 0.45


class _Annotated(np.ndarray):
    """An array with attributes. What is computed from it is a plain array or number."""

    __array_priority__ = -1.0

    def __array_wrap__(self, array: np.ndarray, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else plain


class Frame(_Annotated):
    """A clip's frame (H, W, 3). Crops and copies of it keep its time.

    Attributes:
        time: Seconds since the clip's first frame.
        fps: The clip's mean rate.
        input_size: The width and height that it has in the clip, if it was shrunk on reading.
    """

    time: float | None = None
    fps: float | None = None
    input_size: tuple[int, int] | None = None

    @classmethod
    def at(cls, pixels: np.ndarray, time: float, fps: float) -> "Frame":
        """Attach a time to pixels, without copying them."""
        frame = pixels.view(cls)
        frame.time = time
        frame.fps = fps
        return frame

    def __array_finalize__(self, source: np.ndarray | None) -> None:
        if isinstance(source, Frame):
            self.time = source.time
            self.fps = source.fps
            self.input_size = source.input_size if self.shape == source.shape else None


class Steps(_Annotated):
    """A clip's steps (T, H, W, 3). A slice of it, such as `steps[-8:]`, keeps the times of its frames.

    Attributes:
        times: Seconds since the clip's first frame (T,).
        input_size: The width and height that they have in the clip, if they were resized on reading.
    """

    times: np.ndarray | None = None
    input_size: tuple[int, int] | None = None

    @classmethod
    def stack(cls, frames: Sequence[Frame]) -> "Steps":
        """Join frames of one size."""
        steps = np.stack(frames).view(cls)
        steps.times = np.array([frame.time for frame in frames])
        steps.input_size = frames[0].input_size
        return steps

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        along_time = key[0] if isinstance(key, tuple) and key else key
        if self.times is not None and isinstance(along_time, slice):
            part.times = self.times[along_time]
            part.input_size = self.input_size if part.shape[1:] == self.shape[1:] else None
        return part


def step_rate(fps: float) -> float:
    """How many steps a second of video at a constant `fps` has."""
    stride = fps / MODEL_FPS
    is_even = stride < 2 or abs(round(stride) / stride - 1) < RATE_TOLERANCE
    return fps / max(1, math.floor(stride + 1 - TIE_POINT)) if is_even else MODEL_FPS


def with_times(frames: Iterable[np.ndarray], fps: float | None = None) -> Iterator[tuple[float, np.ndarray]]:
    """Yield each frame's time in seconds, and the frame.

    Args:
        frames: Those of a clip, which have their own times, or plain arrays.
        fps: The rate of plain arrays; the model's by default. A rate other than a clip's own overrules its times.
    """
    for index, frame in enumerate(frames):
        if isinstance(frame, Frame) and frame.time is not None and fps in (None, frame.fps):
            yield frame.time, frame
        else:
            yield index / (fps or MODEL_FPS), frame


def input_size(frame: np.ndarray) -> tuple[int, int]:
    """The width and height of a frame in its clip, whether or not it was shrunk on reading."""
    if isinstance(frame, Frame) and frame.input_size:
        return frame.input_size
    return frame.shape[1], frame.shape[0]


def times_of(frames: np.ndarray, fps: float = MODEL_FPS) -> np.ndarray:
    """The times in seconds (T,) of what `Clip.read` gave, or of a plain array of frames at `fps`."""
    if isinstance(frames, Steps) and frames.times is not None:
        return frames.times
    return np.arange(len(frames)) / check_rate(fps)


def with_next(items: Iterable[Item]) -> Iterator[tuple[Item, Item | None]]:
    """Yield each item with the one that follows it, which is None for the last."""
    for item, following in pairwise(chain(items, [None])):
        assert item is not None
        yield item, following


class StepChooser:
    """Chooses steps from the first frame on, as frames arrive. Ask `is_step` of each frame in turn."""

    def __init__(self) -> None:
        self._last_step = -np.inf
        self._due = -np.inf

    def is_step(self, time: float, next_time: float | None) -> bool:
        """Whether the frame at `time` is the nearest to when a step is due.

        Args:
            time: In seconds.
            next_time: That of the following frame. None marks the last frame, which is always a step.
        """
        if next_time is None:
            return True
        interval = next_time - time
        if time + TIE_POINT * interval < self._due:
            return False

        # Where frames are dense, the next step makes up for this one's error: two frames, then three, at 30 fps.
        is_dense = interval < STEP_SECONDS / 2 and abs(time - self._due) < interval
        is_off_rate = abs(time - self._last_step - STEP_SECONDS) > RATE_TOLERANCE * STEP_SECONDS
        self._due = (self._due if is_dense and is_off_rate else time) + STEP_SECONDS
        self._last_step = time
        return True


def step_indices(times: Sequence[float] | np.ndarray) -> list[int]:
    """Which frames of a whole clip are its steps, given their times in seconds.

    They are counted back from the last frame, so the last steps are the same however long the clip has run.
    """
    if len(times) < 2:
        return list(range(len(times)))
    before_end = [float(times[-1] - time) for time in reversed(times)]
    # One more frame is imagined before the first, which is thus a step only if one falls due there.
    before_end.append(2 * before_end[-1] - before_end[-2])
    chooser = StepChooser()
    is_step = [chooser.is_step(time, next_time) for time, next_time in pairwise(before_end)]
    return np.flatnonzero(is_step[::-1]).tolist()
