"""Frames as the model takes them: uint8 RGB, within a size limit, and stretched to a square.

`worldmodel.timing` deals with their times.
"""

import cv2
import numpy as np

from worldmodel.errors import WorldModelError

MASK_SIZE = 128  # The side of the model's masks, in pixels.
MODEL_FPS = 12  # The model's steps per second.
HIGHEST_FPS = 1000
LARGEST_SIDE = 8192


def check_size(height: int, width: int, name: object) -> None:
    """Refuse a picture that is too large. `name` is what the error calls it."""
    if max(height, width) > LARGEST_SIDE:
        raise WorldModelError(f"{name} is {width} x {height} pixels; the limit is {LARGEST_SIDE} on a side")


def check_rate(fps: float) -> float:
    """Return a frame rate, or refuse it if no video could have it."""
    if not 0 < fps <= HIGHEST_FPS:
        raise WorldModelError(f"the frame rate must be above 0 and at most {HIGHEST_FPS}, not {fps:g}")
    return fps


def check_frames(frames: np.ndarray, name: object = "frames") -> np.ndarray:
    """Return uint8 RGB frames (T, H, W, 3), and refuse any other array. `name` is what the error calls it."""
    if frames.ndim != 4 or frames.shape[-1] != 3 or frames.dtype != np.uint8 or not frames.size:
        raise WorldModelError(f"{name} must hold uint8 RGB frames (T, H, W, 3), not {frames.dtype} {frames.shape}")
    check_size(frames.shape[1], frames.shape[2], name)
    return frames


def stretch(frame: np.ndarray, width: int, height: int) -> np.ndarray:
    """Resize one frame (H, W, 3) to (height, width, 3)."""
    shrinks = frame.shape[0] >= height and frame.shape[1] >= width
    method = cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    return cv2.resize(np.ascontiguousarray(frame), (width, height), interpolation=method)


def shrink(frame: np.ndarray, longest_side: int) -> np.ndarray:
    """Scale a frame (H, W, 3) down, in its own proportions, until neither side is over `longest_side`."""
    height, width = frame.shape[:2]
    scale = longest_side / max(height, width)
    if scale >= 1:
        return frame
    return stretch(frame, max(1, round(width * scale)), max(1, round(height * scale)))


def resize(frames: np.ndarray, size: int) -> np.ndarray:
    """Stretch frames (T, H, W, 3) to squares (T, size, size, 3)."""
    return np.stack([stretch(frame, size, size) for frame in frames])
