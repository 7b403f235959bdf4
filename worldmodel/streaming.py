"""Tracks for every frame of a video, at the video's own size and rate, from the model's steps."""

from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np
import torch
from scipy import ndimage

from worldmodel.errors import WorldModelError
from worldmodel.frames import check_frames
from worldmodel.perception.tracker import Observation
from worldmodel.results import Tracks
from worldmodel.slots import to_pixels
from worldmodel.timing import StepChooser, input_size, with_next, with_times

BATCH = 8  # Steps encoded at once. The frames between them wait in memory.
BATCH_BYTES = 64 << 20  # Fewer steps are encoded at once where those frames would take more than this.
Timed = tuple[float, np.ndarray]  # A frame with its time in seconds.
EDGE = 120  # Of 255; just under half, so that no gap opens between touching masks.


def enlarge(masks: np.ndarray, width: int, height: int, shifts: np.ndarray | None = None) -> np.ndarray:
    """Masks (S, S) -> (height, width) with smooth outlines, each slot moved by its row of `shifts` there."""
    result, best = np.zeros((height, width), np.uint8), np.full((height, width), EDGE, np.uint8)
    scale = np.array([width, height]) / len(masks)
    for slot, bounds in enumerate(ndimage.find_objects(masks), 1):
        if bounds is not None:
            shift = 0 if shifts is None else shifts[slot]
            corners = np.array([[part.start - 1, part.stop + 1] for part in bounds[::-1]]).T * scale + shift
            (left, top), (right, bottom) = corners.clip(0, [width, height]).astype(int)
            if left < right and top < bottom:
                move = np.column_stack([np.diag(scale), (scale - 1) / 2 + shift - (left, top)])
                own, size = (masks == slot) * np.uint8(255), (right - left, bottom - top)
                own = cv2.warpAffine(own, move, size, borderMode=cv2.BORDER_REPLICATE)
                area = np.s_[top:bottom, left:right]
                np.copyto(result[area], slot, where=own > best[area])
                np.maximum(best[area], own, out=best[area])
    return result


def _steps(seen: Observation, width: int, height: int) -> list[Tracks]:
    """One for each frame, with its masks still at 128 px."""
    parts = (seen.masks, to_pixels(seen.places, width, height), seen.held, seen.is_object, seen.evidence)
    return [Tracks(*frame) for frame in zip(*(part.cpu().numpy() for part in parts), strict=True)]


def _between(earlier: Tracks, later: Tracks, part: float, width: int, height: int) -> Tracks:
    """The nearer step, with each object moved to its place `part` of the way from one to the other."""
    near, travel = earlier if part <= 0.5 else later, later.centres - earlier.centres
    centres = np.where((earlier.is_object & later.is_object)[:, None], earlier.centres + part * travel, near.centres)
    shifts = (centres - near.centres) * ~(earlier.held | later.held)[:, None]
    return near._replace(masks=enlarge(near.masks, width, height, shifts), centres=centres)


def _batches(frames: Iterable[np.ndarray], fps: float) -> Iterator[list[list[Timed]]]:
    """Runs of frames that each end with one for the model: its steps, and the last frame."""
    runs: list[list[Timed]] = [[]]
    shape = None
    chooser = StepChooser()
    # Frames are copied, since a camera may refill its buffer.
    copies = ((time, np.array(frame, subok=True)) for time, frame in with_times(frames, fps))
    for index, ((time, frame), following) in enumerate(with_next(copies)):
        check_frames(frame[None])
        if frame.shape != (shape := shape or frame.shape):
            raise WorldModelError(f"frame {index} has the shape {frame.shape}, and the first has {shape}")
        runs[-1].append((time, frame))
        if chooser.is_step(time, following[0] if following else None):
            if len(runs) == BATCH or sum(map(len, runs)) * frame.nbytes > BATCH_BYTES:
                yield runs
                runs = []
            runs.append([])
    if shape is None:
        raise WorldModelError("there are no frames to track")
    if runs[0]:
        yield [run for run in runs if run]


@torch.no_grad()
def stream_tracks(
    encode: Callable[[np.ndarray], Observation], frames: Iterable[np.ndarray], fps: float
) -> Iterator[tuple[np.ndarray, Tracks]]:
    """Each frame with its tracks, which have no time axis. `encode` goes on from the frames that it was last given."""
    earlier, began = None, -np.inf
    for runs in _batches(frames, fps):
        width, height = input_size(runs[0][0][1])
        for run, step in zip(runs, _steps(encode(np.stack([run[-1][1] for run in runs])), width, height), strict=True):
            for time, frame in run:
                part = 1 - (run[-1][0] - time) / (run[-1][0] - began)
                yield frame, _between(earlier or step, step, part, width, height)
            earlier, began = step, run[-1][0]
