"""Slot colours, mask overlays and the sizes of panels."""

import colorsys
import math
from collections.abc import Sequence

import cv2
import numpy as np

from worldmodel.frames import stretch

Size = tuple[int, int]  # Width and height.

INK = (235, 235, 235)
GOLD = (255, 215, 70)
PAPER = (16, 16, 20)
BACKGROUND = (28, 28, 34)  # The colour of slot 0.
GOLDEN_RATIO = 0.618  # Steps of this size round the colour wheel keep neighbouring slots' hues apart.
PANEL_SIDE = 256  # Of a square panel. One of other proportions has the same area,
LONGEST_PANEL_SIDE = 512  # unless a side would then be longer than this.


def _slot_colour(index: int) -> np.ndarray:
    saturation = 0.55 if index // 5 % 2 else 0.85
    return np.multiply(colorsys.hsv_to_rgb(GOLDEN_RATIO * index % 1, saturation, 1), 255)


PALETTE = np.array([BACKGROUND, *map(_slot_colour, range(255))], np.uint8)  # (256, 3), by slot.


def panel_size(input_size: Size) -> Size:
    """Return the size of a panel with the input's proportions. Its sides are even, as H.264 needs."""
    width, height = input_size
    scale = min(PANEL_SIDE / math.sqrt(width * height), LONGEST_PANEL_SIDE / max(width, height))
    return 2 * max(1, round(scale * width / 2)), 2 * max(1, round(scale * height / 2))


def resized_frames(frames: np.ndarray, size: Size) -> np.ndarray:
    """Resize RGB frames (T, H, W, 3)."""
    return np.stack([stretch(frame, *size) for frame in frames])


def resized_masks(masks: np.ndarray, size: Size) -> np.ndarray:
    """Resize masks (T, H, W) that give each pixel's slot."""
    return np.stack([cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks.astype(np.uint8)])


def overlay(frames: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return frames (..., H, W, 3) tinted by the slot (..., H, W) of each pixel."""
    return (0.45 * frames + 0.55 * PALETTE[masks]).astype(np.uint8)


def dashed(image: np.ndarray, outline: np.ndarray, colour: Sequence[int], dash: int = 5) -> None:
    """Draw dashes on an image, along a closed outline (L, 2) whose points are a pixel apart."""
    dashes = [outline[start : start + dash].round().astype(np.int32) for start in range(0, len(outline), 2 * dash)]
    for ink, weight in ((PAPER, 3), (colour, 2)):
        cv2.polylines(image, dashes, False, ink, weight, cv2.LINE_AA)


def principal_colours(features: np.ndarray) -> np.ndarray:
    """Return the first three principal components of features (..., D) as RGB (..., 3)."""
    flat = features.reshape(-1, features.shape[-1])
    flat = np.pad(flat, [(0, 0), (0, max(0, 3 - flat.shape[1]))])
    centred = flat - flat.mean(0)
    directions = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1]
    components = centred @ directions[:, :3]
    low, high = np.percentile(components, [0.5, 99.5], axis=0)
    colours = ((components - low) / (high - low + 1e-6)).clip(0, 1)
    return (255 * colours).astype(np.uint8).reshape(*features.shape[:-1], 3)
