"""Slot colours and mask overlays."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

INK, GOLD, PAPER = (235, 235, 235), (255, 215, 70), (16, 16, 20)
# Slot 0, the background, is dark; the golden ratio keeps neighbouring slots' hues apart.
PALETTE = np.array(
    [(28, 28, 34)]
    + [np.multiply(colorsys.hsv_to_rgb(0.618 * k % 1, (0.85, 0.55)[k // 5 % 2], 1), 255) for k in range(255)],
    np.uint8,
)


def overlay(frames: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Frames (..., H, W, 3) tinted by the slot (..., H, W) of each pixel."""
    return (0.45 * frames + 0.55 * PALETTE[masks]).astype(np.uint8)


def dashed(image: np.ndarray, outline: np.ndarray, colour: Sequence[int], dash: int = 5) -> None:
    """Draw along a closed outline (L, 2) whose points are a pixel apart."""
    dashes = [outline[start : start + dash].round().astype(np.int32) for start in range(0, len(outline), 2 * dash)]
    for ink, weight in ((PAPER, 3), (colour, 2)):
        cv2.polylines(image, dashes, False, ink, weight, cv2.LINE_AA)


def principal_colours(features: np.ndarray) -> np.ndarray:
    """Features (..., D) -> their first three principal components as RGB (..., 3)."""
    flat = features.reshape(-1, features.shape[-1])
    flat = flat - flat.mean(0)
    components = flat @ np.linalg.eigh(flat.T @ flat).eigenvectors[:, :-4:-1]
    low, high = np.percentile(components, [0.5, 99.5], axis=0)
    colours = ((components - low) / (high - low + 1e-6)).clip(0, 1)
    return (255 * colours).astype(np.uint8).reshape(*features.shape[:-1], 3)
