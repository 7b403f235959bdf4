"""Frames as the model takes them: their form, their size and their rate."""

import math

import cv2
import numpy as np

from worldmodel.errors import WorldModelError

MASK_SIZE = 128

MODEL_FPS, FASTEST = 12, 1000
LARGEST_SIDE = 8192


def _stride(fps: float) -> float:
    """Even steps are preferred where they come within 10% of the model's rate."""
    stride = fps / MODEL_FPS
    return max(1, round(stride)) if stride < 2 or abs(round(stride) / stride - 1) < 0.1 else stride


def step_rate(fps: float) -> float:
    """How many frames the model sees in a second of a clip."""
    return fps / _stride(fps)


def is_step(frame: int, fps: float) -> bool:
    """Whether the model sees this frame."""
    return math.floor(frame / _stride(fps) + 1e-6) > math.floor((frame - 1) / _stride(fps) + 1e-6)


def check_size(height: int, width: int, name: object) -> None:
    if max(height, width) > LARGEST_SIDE:
        raise WorldModelError(f"{name} is {width} x {height} pixels; the limit is {LARGEST_SIDE} on a side")


def check_rate(fps: float) -> float:
    if not 0 < fps <= FASTEST:
        raise WorldModelError(f"the frame rate must be above 0 and at most {FASTEST}, not {fps:g}")
    return fps


def check_frames(frames: np.ndarray, name: object = "frames") -> np.ndarray:
    if frames.ndim != 4 or frames.shape[-1] != 3 or frames.dtype != np.uint8 or not frames.size:
        raise WorldModelError(f"{name} must hold uint8 RGB frames (T, H, W, 3), not {frames.dtype} {frames.shape}")
    check_size(frames.shape[1], frames.shape[2], name)
    return frames


def resize(frames: np.ndarray, size: int) -> np.ndarray:
    """Stretch frames (T, H, W, 3) to a square."""
    method = cv2.INTER_AREA if min(frames.shape[1:3]) >= size else cv2.INTER_CUBIC
    return np.stack([cv2.resize(np.ascontiguousarray(frame), (size, size), interpolation=method) for frame in frames])
