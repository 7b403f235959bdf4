"""The layouts and value ranges in which environments and logs hold images, and their conversion to uint8 RGB."""

from typing import Any, TypeGuard

import numpy as np
import torch
from gymnasium.spaces import Box, Space

from worldmodel.errors import WorldModelError

SMALLEST_SIDE = 16  # An array with a shorter side is a table of state, not an image.
RGB, RGBA = 3, 4
WHITE = 255


def is_image(value: object) -> TypeGuard[np.ndarray]:
    """Whether a value is in the form that an agent works on: a uint8 RGB array (H, W, 3)."""
    return isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[-1] == RGB and value.dtype == np.uint8


def as_pixels(value: Any) -> np.ndarray | None:
    """Return an array, a tensor or a Pillow image as an array if it has the shape of images, and otherwise None."""
    if isinstance(value, torch.Tensor):
        value = value.numpy(force=True)
    if not hasattr(value, "__array__") and not hasattr(value, "__array_interface__"):
        return None
    array = np.asarray(value)
    if array.dtype.kind not in "uif" or array.ndim < 2 or not array.size:
        return None
    sides = _channels_last(array).shape[-3:-1]
    return array if min(sides) >= SMALLEST_SIDE else None


def _channels_last(array: np.ndarray) -> np.ndarray:
    """Return pixels as (..., H, W, C). The channels are the shorter of the two axes that may hold them."""
    if array.ndim == 2:
        return array[..., None]
    if array.shape[-3] < array.shape[-1]:
        return np.moveaxis(array, -3, -1)
    return array


def split_frames(array: np.ndarray, stack_size: int | None = None) -> np.ndarray:
    """Return the frames that an array of pixels holds, as (N, H, W, 3) or, if they are grey, (N, H, W, 1).

    Frames may be stacked on axes of their own, or joined along the channels. An opaque alpha channel is dropped.

    Args:
        array: What `as_pixels` returned.
        stack_size: The number of stacked frames, if known. It tells three grey frames from one in colour.
    """
    if array.ndim == 3 and len(array) == stack_size:
        return array[..., None]
    pixels = _channels_last(array)
    height, width, channels = pixels.shape[-3:]
    if channels == RGBA and _has_opaque_alpha(pixels):
        return pixels[..., :RGB].reshape(-1, height, width, RGB)
    depth = RGB if channels % RGB == 0 else 1
    joined = pixels.reshape(-1, height, width, channels // depth, depth)
    return np.moveaxis(joined, -2, 1).reshape(-1, height, width, depth)


def _has_opaque_alpha(pixels: np.ndarray) -> bool:
    """Whether the last channel has the brightest value everywhere."""
    return bool(pixels[..., -1].min() == pixels.max())


def to_rgb(frame: np.ndarray, name: object, space: Space[Any] | None = None) -> np.ndarray:
    """Convert one of the frames of `split_frames` to uint8 RGB (H, W, 3).

    Args:
        frame: Pixels (H, W, 3) or (H, W, 1), of any numeric type.
        name: What to call the frame in an error.
        space: The space that declares the range of the values, if there is one.

    Raises:
        WorldModelError: If neither the values nor the space say which value is black and which is white.
    """
    if frame.dtype != np.uint8:
        frame = _to_bytes(frame, name, space)
    return np.broadcast_to(frame, (*frame.shape[:2], RGB)).copy()


def _to_bytes(frame: np.ndarray, name: object, space: Space[Any] | None) -> np.ndarray:
    """Read values in the first range that holds them all."""
    values = frame.astype(np.float32)
    darkest, brightest = values.min(), values.max()
    for black, white in _possible_ranges(frame, space):
        level = (white - black) / WHITE
        if black - level / 2 <= darkest and brightest <= white + level / 2:
            return ((values - black) / level).round().clip(0, WHITE).astype(np.uint8)
    raise WorldModelError(
        f"{name} holds {frame.dtype} values from {darkest:g} to {brightest:g}, whose scale is unknown; "
        "give values from 0 to 1, whole numbers from 0 to 255, or an observation space with their bounds"
    )


def _possible_ranges(frame: np.ndarray, space: Space[Any] | None) -> list[tuple[float, float]]:
    """The values of black and white that a frame may use, the likeliest first.

    A wrapper that divides by 255 often leaves the declared bounds as they were, so values from 0 to 1 count for more
    than bounds that start at 0.
    """
    declared = []
    if isinstance(space, Box) and space.is_bounded() and space.low.min() < space.high.max():
        declared.append((float(space.low.min()), float(space.high.max())))
    if declared and declared[0][0] < 0:
        return declared
    fractions = [(0.0, 1.0)] if frame.dtype.kind == "f" else []
    whole_numbers = [(0.0, float(WHITE))] if np.array_equal(frame, frame.round()) else []
    return fractions + declared + whole_numbers
