"""Writing MP4 and GIF files that play at the right speed."""

import math
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from worldmodel.files import atomic
from worldmodel.timing import with_times

TICKS_PER_FRAME = 100  # The resolution of an MP4's timestamps, at its mean rate.
GIF_TICK_MS = 10  # A GIF counts time in hundredths of a second.
FASTEST_GIF = 50  # Frames per second. Browsers slow down a GIF that is faster.
H264_OPTIONS = {"crf": "20", "preset": "veryfast"}
ROUNDING = 0.05  # Of a frame. Containers round their timestamps.


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """Write RGB frames (H, W, 3) with even sides, as a GIF or as H.264, by the path's suffix.

    An MP4 keeps the times of frames that bring their own, as a clip's do, if `fps` is their clip's rate.
    """
    write = _write_gif if path.suffix == ".gif" else _write_h264
    with atomic(path) as partial:
        write(partial, frames, fps)


def frames_to_show(times: np.ndarray, fps: float) -> np.ndarray:
    """Return the index of the frame to show at each tick of a video at `fps`, for frames at these times (T,).

    Frames are repeated or skipped as needed. The last tick falls on the last frame.
    """
    earlier_ticks = math.floor((times[-1] - times[0]) * fps + ROUNDING)
    ticks = times[-1] + np.arange(-earlier_ticks, 1) / fps
    positions = np.interp(ticks, times, np.arange(len(times)))
    return np.floor(positions + 0.5 + ROUNDING).astype(int)  # The nearest frame, and of two such the later.


def _write_gif(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    """Each frame's start is rounded, rather than its duration, so that the errors do not add up."""
    images = [Image.fromarray(frame).quantize(255) for frame in frames]
    starts = np.round(np.arange(len(images) + 1) * 1000 / GIF_TICK_MS / fps).astype(int)
    durations = (GIF_TICK_MS * np.diff(starts)).tolist()
    images[0].save(path, save_all=True, append_images=images[1:], duration=durations, loop=0)


def _write_h264(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
    rate = Fraction(fps).limit_denominator(1001)
    tick = 1 / (rate * TICKS_PER_FRAME)
    with av.open(str(path.absolute()), "w", options={"movflags": "faststart"}) as container:
        stream = container.add_stream("libx264", rate, options=H264_OPTIONS)
        stream.codec_context.time_base = tick
        last_timestamp = -1
        for time, pixels in with_times(frames, fps):
            if last_timestamp < 0:
                stream.height, stream.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.asarray(pixels), format="rgb24")
            frame.time_base = tick
            last_timestamp = max(round(time / tick), last_timestamp + 1)
            frame.pts = last_timestamp
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
