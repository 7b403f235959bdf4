"""Tracks for every frame of a video, at the video's own size and times, from the model's steps."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import cv2
import numpy as np
import torch
from scipy import ndimage

from worldmodel.errors import WorldModelError
from worldmodel.frames import check_frames
from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.results import Tracks
from worldmodel.slots import to_pixels
from worldmodel.timing import StepChooser, input_size, with_next, with_times

BATCH = 8  # Steps encoded at once. The frames between them wait in memory.
BATCH_BYTES = 64 << 20  # Fewer steps are encoded at once where those frames would take more than this.
EDGE = 120  # Of 255; just under half, so that no gap opens between touching masks.

Run = list[tuple[float, np.ndarray]]  # Frames with their times in seconds. The last one is a step of the model.


def enlarge(masks: np.ndarray, width: int, height: int, shifts: np.ndarray | None = None) -> np.ndarray:
    """Resize masks (S, S) to (height, width) with smooth outlines, each slot moved there by its row of `shifts`."""
    result = np.zeros((height, width), np.uint8)
    strongest = np.full((height, width), EDGE, np.uint8)
    scale = np.array([width, height]) / len(masks)
    for slot, bounds in enumerate(ndimage.find_objects(masks), 1):
        if bounds is None:
            continue
        shift = 0 if shifts is None else shifts[slot]
        corners = np.array([[part.start - 1, part.stop + 1] for part in bounds[::-1]]).T * scale + shift
        (left, top), (right, bottom) = corners.clip(0, [width, height]).astype(int)
        if left >= right or top >= bottom:
            continue

        transform = np.column_stack([np.diag(scale), (scale - 1) / 2 + shift - (left, top)])
        own = (masks == slot) * np.uint8(255)
        own = cv2.warpAffine(own, transform, (right - left, bottom - top), borderMode=cv2.BORDER_REPLICATE)
        box = np.s_[top:bottom, left:right]
        np.copyto(result[box], slot, where=own > strongest[box])
        np.maximum(strongest[box], own, out=strongest[box])
    return result


def _step_tracks(seen: Observation, time: float) -> Tracks:
    """The tracks of one step (K,), with its masks still at the encoder's size."""
    parts = (seen.masks, to_pixels(seen.centres, *seen.input_size), seen.slots.held, seen.is_object, seen.evidence)
    masks, centres, held, is_object, evidence = (part.cpu().numpy() for part in parts)
    return Tracks(masks, centres, held, is_object, evidence, np.array(time), seen.reuses.cpu().numpy())


def _between(earlier: Tracks, later: Tracks, time: float, width: int, height: int) -> Tracks:
    """The nearer of two steps, with each object moved to where it is at this time between them."""
    interval = float(later.times - earlier.times)
    part = 1 - float(later.times - time) / interval if interval else 1
    near = earlier if part <= 0.5 else later

    followed = (earlier.is_object & later.is_object & (earlier.reuses == later.reuses))[:, None]
    centres = np.where(followed, earlier.centres + part * (later.centres - earlier.centres), near.centres)
    shifts = (centres - near.centres) * ~(earlier.held | later.held)[:, None]
    return near._replace(masks=enlarge(near.masks, width, height, shifts), centres=centres, times=np.array(time))


def _batches(frames: Iterable[np.ndarray], fps: float | None, every_frame: bool) -> Iterator[list[Run]]:
    """Split frames into runs, and give a few runs at a time. The last frame is always a step."""
    runs: list[Run] = [[]]
    shape = None
    chooser = StepChooser()
    # Frames are copied, since a camera may refill its buffer.
    copies = ((time, np.array(frame, subok=True)) for time, frame in with_times(frames, fps))
    for index, ((time, frame), following) in enumerate(with_next(copies)):
        check_frames(frame[None])
        shape = shape or frame.shape
        if frame.shape != shape:
            raise WorldModelError(f"frame {index} has the shape {frame.shape}, and the first has {shape}")
        runs[-1].append((time, frame))
        if every_frame or chooser.is_step(time, following[0] if following else None):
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
    tracker: Tracker, frames: Iterable[np.ndarray], fps: float | None, every_frame: bool = False
) -> Iterator[tuple[np.ndarray, Tracks]]:
    """Yield each frame with its tracks, which have no time axis.

    `fps` is as in `timing.with_times`. The encoder sees 12 frames a second, unless it or `every_frame` asks for all.
    """
    last_step = None
    for runs in _batches(frames, fps, every_frame or tracker.encoder.every_frame):
        steps = np.stack([run[-1][1] for run in runs])
        seen = tracker.observe(torch.from_numpy(np.asarray(steps))[None])[0]
        seen = replace(seen, input_size=input_size(runs[0][0][1]))
        for index, run in enumerate(runs):
            step = (seen[index], run[-1][0])
            last_seen, last_time = last_step or step
            earlier = _step_tracks(last_seen.with_slots(seen.slots.shape[-1]), last_time)
            later = _step_tracks(*step)
            for time, frame in run:
                yield frame, _between(earlier, later, time, *seen.input_size)
            last_step = step
