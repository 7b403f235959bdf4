"""`Clip`, the one interface behind which every reader puts what it finds."""

import hashlib
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from worldmodel.errors import WorldModelError
from worldmodel.frames import MODEL_FPS, check_rate, check_size, shrink, stretch
from worldmodel.timing import Frame, Steps, step_indices, with_next

MOST_STEPS = 2000  # Of a clip that is held in memory at once, as for scoring.
LONGEST_KEY_NAME = 150  # In bytes, so that a key fits in a file's name.
IGNORED = -1  # In a true mask: a pixel that is not labelled.
NO_CATEGORY = -1

Lazy = Callable[[], np.ndarray]


class Picture(NamedTuple):
    """A frame that has not been converted yet."""

    read: Lazy  # Gives upright uint8 RGB (H, W, 3).
    time: float | None = None  # In seconds from any origin. None where the frames come at the clip's `fps`.


class Labels(NamedTuple):
    """The true masks of a clip's steps."""

    masks: np.ndarray  # (T, S, S), with the objects numbered from 1
    categories: np.ndarray  # The class of each of those numbers; -1 for the background, or where it is not known.


class Boxes(NamedTuple):
    """A target's amodal boxes, as LA-CATER has them in place of masks."""

    boxes: np.ndarray  # (T, 4): x, y, width, height
    visible: np.ndarray  # (T,): any of it shows
    plain: np.ndarray  # (T,): over 30% of it shows
    contained: np.ndarray  # (T,)
    carried: np.ndarray  # (T,)


@dataclass(frozen=True)
class Clip:
    """A video. Nothing is read until it is asked for, and a frame that is passed over is not converted.

    Attributes:
        name: Unique within its data. Parts are joined by "/".
        pictures: Gives the frames in order.
        fingerprint: Gives a text that changes when the frames do.
        fps: The mean frame rate.
        stated_times: Gives the pictures' times without decoding them. Needed only where listing them is slow.
        masks: For scoring only. Gives a mask (H, W) per frame, with 0 for the background. None stands for a frame, or
            a whole clip, with no labels.
        categories: Gives the class of each value in the masks.
        target: Gives the boxes of the object that the dataset follows, if it has one.
    """

    name: str
    pictures: Callable[[], Iterable[Picture]]
    fingerprint: Callable[[], str]
    fps: float = MODEL_FPS
    stated_times: Callable[[], Sequence[float]] | None = None
    masks: Callable[[], Iterable[Lazy | None] | None] = lambda: None
    categories: Callable[[], Mapping[int, int]] = dict
    target: Callable[[], Boxes] | None = None

    def key(self) -> str:
        """Its name in a cache, which changes with its frames and its rate."""
        mark = hashlib.sha256(f"{self.name} {self.fingerprint()} {self.fps:.3f}".encode()).hexdigest()[:10]
        flat_name = self.name.replace("/", "+").lstrip(".")
        short_name = flat_name.encode()[-LONGEST_KEY_NAME:].decode(errors="ignore")
        return f"{short_name}-{mark}"

    def at_rate(self, fps: float) -> "Clip":
        """The same frames, evenly spaced at `fps` whatever their own times."""
        stated_times = self.stated_times

        def pictures() -> Iterator[Picture]:
            return (Picture(picture.read) for picture in self.pictures())

        def even_times() -> list[float]:
            assert stated_times is not None
            return [index / fps for index in range(len(stated_times()))]

        return replace(self, pictures=pictures, fps=check_rate(fps), stated_times=even_times if stated_times else None)

    def times(self) -> np.ndarray:
        """Each frame's time (T,), in seconds since the first."""
        times = np.array([time for time, _ in self._timeline()])
        return times - times[:1]

    def frames(self, steps_only: bool = False, longest_side: int | None = None) -> Iterator[Frame]:
        """Yield upright uint8 RGB frames (H, W, 3), each with its `time` in seconds.

        Args:
            steps_only: Give only the frames that the model sees. They end on the last frame.
            longest_side: Shrink larger frames to this many pixels as they are read. Their `input_size` is then the
                width and height that they had.
        """
        first_shape = None
        for index, time, read in self._chosen(steps_only):
            pixels = read()
            height, width = pixels.shape[:2]
            check_size(height, width, self.name)
            first_shape = first_shape or pixels.shape
            if pixels.shape != first_shape:
                raise WorldModelError(f"frame {index} of {self.name} has the shape {pixels.shape}, not {first_shape}")
            frame = Frame.at(shrink(pixels, longest_side) if longest_side else pixels, time, self.fps)
            if frame.shape != first_shape:
                frame.input_size = (width, height)
            yield frame
        if first_shape is None:
            raise WorldModelError(f"{self.name} has no frames")

    def steps(self, size: int) -> Iterator[Frame]:
        """Yield the frames that the model sees, stretched to (size, size, 3), each with its `time`."""
        for frame in self.frames(steps_only=True):
            assert frame.time is not None
            step = Frame.at(stretch(frame, size, size), frame.time, self.fps)
            step.input_size = (frame.shape[1], frame.shape[0])
            yield step

    def read(self, size: int, last: int | None = None) -> Steps:
        """All the steps, or the `last` of them, as one array (T, size, size, 3) that has their `times`."""
        steps = deque(self.steps(size), last) if last else list(islice(self.steps(size), MOST_STEPS + 1))
        if len(steps) > MOST_STEPS:
            raise WorldModelError(f"{self.name} has over {MOST_STEPS} steps, the most that are read as one array")
        return Steps.stack(steps)

    def truth(self, size: int) -> np.ndarray | None:
        """The true masks (T, size, size) of the steps, or None if there are none."""
        labels = self.labels(size)
        return labels.masks if labels else None

    def labels(self, size: int) -> Labels | None:
        """The true masks (T, size, size) of the steps with their objects' classes, or None if there are none."""
        masks = list(self.masks() or ())
        if not any(masks):
            return None
        times = self.times()
        if len(masks) != len(times):
            raise WorldModelError(f"{self.name} must have one mask per frame, not {len(masks)} for {len(times)}")
        small = np.stack([_resized_mask(masks[index], size) for index in step_indices(times)])
        if small.max() == IGNORED:
            return None

        values = np.union1d(small, [IGNORED, 0])
        numbered = np.searchsorted(values, small).astype(np.int32) + IGNORED
        classes = self.categories()
        return Labels(numbered, np.array([classes.get(int(value), NO_CATEGORY) for value in values[1:]]))

    def _timeline(self) -> Iterator[tuple[float, Lazy]]:
        """Each frame's time, from the data's own origin, and the function that reads it."""
        for index, picture in enumerate(self.pictures()):
            yield (index / self.fps if picture.time is None else picture.time), picture.read

    def _chosen(self, steps_only: bool) -> Iterator[tuple[int, float, Lazy]]:
        """The index, the time since the first frame and the reader of every frame, or of the steps."""
        timeline: Iterable[tuple[float, Lazy]] = self._timeline()
        step_times: list[float] = []
        if steps_only:
            if self.stated_times:
                times = self.stated_times()
            else:
                timeline = list(timeline)
                times = [time for time, _ in timeline]
            step_times = [times[index] for index in step_indices(times)]

        # A video may state the times of frames that it cannot decode, so each step goes to the nearest that it can.
        origin = None
        steps_given = 0
        for index, ((time, read), following) in enumerate(with_next(timeline)):
            origin = time if origin is None else origin
            steps_due = bisect_right(step_times, (time + following[0]) / 2) if following else steps_given + 1
            if not steps_only or steps_due > steps_given:
                yield index, time - origin, read
            steps_given = steps_due


def _resized_mask(read: Lazy | None, size: int) -> np.ndarray:
    if read is None:
        return np.full((size, size), IGNORED, np.int32)
    return cv2.resize(read().astype(np.int32), (size, size), interpolation=cv2.INTER_NEAREST_EXACT)


class Part(NamedTuple):
    """Clips that belong to one split of a dataset, or to none."""

    split: str | None
    clips: Callable[[], Iterable[Clip]]
