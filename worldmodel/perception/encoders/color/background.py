"""The background model: what a fixed camera sees with no object in the way, learnt from frames of play.

Each pixel's empty colour is a line in the frame's median colour, so tables and lights may change between episodes:

    empty_n = offset_n + slope_n x level
"""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

CONTRAST = 26  # Out of 255. A pixel that differs this much from the background, in any channel, is foreground.
LEAST_RANGE = 2  # Of the level between dark and bright frames. With less, no slope is fitted.
GLIMPSED = 0.04  # The share of frames on which plain ground must show where the median has an object.


def _level(frames: np.ndarray) -> np.ndarray:
    """The median colour (..., 1, 1, 3)."""
    return np.median(frames[..., ::8, ::8, :], (-3, -2), keepdims=True).astype(np.float32)


def _slopes(frames: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each pixel's change (S, S, 3) with the level, from the darker half of the frames to the brighter."""
    slopes = np.zeros(frames.shape[1:], np.float32)
    for channel in range(3):
        dark, bright = np.array_split(levels[:, 0, 0, channel].argsort(), 2)
        rise = np.median(frames[bright, ..., channel], 0) - np.median(frames[dark, ..., channel], 0)
        run = np.median(levels[bright, ..., channel], 0) - np.median(levels[dark, ..., channel], 0)
        if run.item() > LEAST_RANGE:
            slopes[..., channel] = rise / run
    return slopes


class BackgroundModel(nn.Module):
    """The empty scene, for square images of this size.

    Attributes:
        usual_foreground: The share of a frame that objects cover in play.
    """

    offset: Tensor
    slope: Tensor
    usual_foreground: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("offset", torch.zeros(size, size, 3, dtype=torch.half))
        self.register_buffer("slope", torch.zeros(size, size, 3, dtype=torch.half))
        self.register_buffer("usual_foreground", torch.tensor(0.0))

    def fit(self, frames: np.ndarray) -> None:
        """Fit to frames (T, S, S, 3) by medians, which ignore objects that are elsewhere most of the time."""
        levels = _level(frames)
        slope = _slopes(frames, levels)
        offset = np.median(frames - slope * levels, 0)

        # Where an object rests most of the time, the median is the object. Plain ground seen there now and then wins.
        plain = np.abs(frames - levels).max(-1) < CONTRAST / 2
        unexpected = np.abs(frames - (offset + slope * levels)).max(-1) > CONTRAST
        occupied = (plain & unexpected).mean(0) > GLIMPSED
        offset[occupied] = 0
        slope[occupied] = 1

        self.offset = torch.from_numpy(offset).half()
        self.slope = torch.from_numpy(slope).half()
        shares = [foreground(frame, self.empty_scene(frame)).mean() for frame in frames]
        self.usual_foreground = torch.tensor(np.mean(shares)).float()

    def empty_scene(self, frame: np.ndarray) -> np.ndarray:
        """Return the scene (S, S, 3) behind a frame, with no objects."""
        offset = self.offset.cpu().float()
        slope = self.slope.cpu().float()
        # Each pixel gives its own estimate of the level, so that a large thing in view does not shift it.
        estimates = torch.where(slope > 0.5, (torch.tensor(frame) - offset) / slope, torch.nan)[::4, ::4]
        level = estimates.flatten(0, 1).nanmedian(0).values
        level = torch.where(level.isnan(), torch.from_numpy(_level(frame)), level)
        return (offset + slope * level).round().clamp(0, 255).byte().numpy()


def foreground(frame: np.ndarray, empty_scene: np.ndarray) -> np.ndarray:
    """Return a uint8 mask (S, S) that is 1 where a frame differs from the empty scene."""
    alike = cv2.inRange(cv2.absdiff(frame, empty_scene), np.zeros(3), np.full(3, float(CONTRAST)))
    return (alike == 0).view(np.uint8)
