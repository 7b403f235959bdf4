"""The one interface behind which every reader puts its clips, and the rate at which the model sees them."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from worldmodel.errors import WorldModelError
from worldmodel.frames import (
    MODEL_FPS,
    check_size,
    is_step,
    resize,
)

LONGEST_WHOLE = 2000  # Steps of a clip that is held in memory at once, as for scoring.
IGNORED = -1  # In a true mask: a pixel that is not labelled.
Lazy = Callable[[], np.ndarray]


class Labels(NamedTuple):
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
    """Nothing is read until it is asked for, and a frame that is passed over is not converted."""

    name: str  # Unique within its data; parts are joined by "/".
    images: Callable[[], Iterable[Lazy]]  # Each gives an upright RGB frame (H, W, 3).
    content: Callable[[], str]  # A mark that changes when the frames do.
    fps: float = MODEL_FPS
    # For scoring only. A mask (H, W) has 0 for the background; None stands for a frame, or a clip, with no labels.
    masks: Callable[[], Iterable[Lazy | None] | None] = lambda: None
    categories: Callable[[], Mapping[int, int]] = dict  # By the values of the masks.
    target: Callable[[], Boxes] | None = None

    def key(self) -> str:
        """Its name in a cache, which changes with its frames and its rate."""
        mark = hashlib.sha256(f"{self.name} {self.content()} {self.fps:.3f}".encode()).hexdigest()[:10]
        return f"{self.name.replace('/', '+').lstrip('.').encode()[-150:].decode(errors='ignore')}-{mark}"

    def frames(self, steps_only: bool = False) -> Iterator[np.ndarray]:
        shape = None
        for index, image in enumerate(self.images()):
            if not steps_only or is_step(index, self.fps):
                frame = image()
                check_size(frame.shape[0], frame.shape[1], self.name)
                if frame.shape != (shape := shape or frame.shape):
                    raise WorldModelError(f"frame {index} of {self.name} has the shape {frame.shape}, not {shape}")
                yield frame
        if shape is None:
            raise WorldModelError(f"{self.name} has no frames")

    def steps(self, size: int) -> Iterator[np.ndarray]:
        """The frames that the model sees, stretched to a square."""
        return (resize(frame[None], size)[0] for frame in self.frames(steps_only=True))

    def read(self, size: int, last: int | None = None) -> np.ndarray:
        """All the steps, or the last of them."""
        frames = deque(islice(self.steps(size), None if last else LONGEST_WHOLE + 1), last)
        if len(frames) > LONGEST_WHOLE:
            raise WorldModelError(f"{self.name} has over {LONGEST_WHOLE} steps, the most that are read as one array")
        return np.stack(frames)

    def truth(self, size: int) -> np.ndarray | None:
        return labels.masks if (labels := self.labels(size)) else None

    def labels(self, size: int) -> Labels | None:
        """Those of `steps`."""
        small = [
            cv2.resize(mask().astype(np.int32), (size, size), interpolation=cv2.INTER_NEAREST_EXACT)
            if mask
            else np.full((size, size), IGNORED, np.int32)
            for index, mask in enumerate(self.masks() or ())
            if is_step(index, self.fps)
        ]
        if not small or (ids := np.unique(small)).max() == IGNORED:
            return None
        ids, classes = np.union1d(ids, [IGNORED, 0]), self.categories()
        masks = np.searchsorted(ids, np.stack(small)).astype(np.int32) + IGNORED
        return Labels(masks, np.array([classes.get(int(value), -1) for value in ids[1:]]))


class Part(NamedTuple):
    """Clips that belong to one split, or to none."""

    split: str | None
    clips: Callable[[], Iterable[Clip]]
