"""What a fixed camera sees with no object in the way, learnt from frames of play.

Each pixel's empty colour is a line in the frame's median colour, so tables and lights may change between episodes.
"""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

CONTRAST = 26  # Out of 255: a pixel that differs this much from the backdrop, in any channel, is figure.


def _level(frames: np.ndarray) -> np.ndarray:
    """The median colour (..., 1, 1, 3)."""
    return np.median(frames[..., ::8, ::8, :], (-3, -2), keepdims=True).astype(np.float32)


class BackgroundModel(nn.Module):
    offset: Tensor
    slope: Tensor
    usual_figure: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("offset", torch.zeros(size, size, 3, dtype=torch.half))
        self.register_buffer("slope", torch.zeros(size, size, 3, dtype=torch.half))
        self.register_buffer("usual_figure", torch.tensor(0.0))  # The share of a frame that objects cover in play.

    def fit(self, frames: np.ndarray) -> None:
        """Fit to frames (T, S, S, 3) by medians, which ignore objects that are elsewhere most of the time."""
        levels, slope = _level(frames), np.zeros(frames.shape[1:], np.float32)
        for channel in range(3):
            dark, bright = np.array_split(levels[:, 0, 0, channel].argsort(), 2)
            rise, run = (
                np.median(x[bright, ..., channel], 0) - np.median(x[dark, ..., channel], 0) for x in (frames, levels)
            )
            if run.item() > 2:
                slope[..., channel] = rise / run
        offset = np.median(frames - slope * levels, 0)
        # Where an object rests most of the time, the median is the object. Plain ground seen there now and then wins.
        plain, unexpected = (np.abs(frames - other).max(-1) for other in (levels, offset + slope * levels))
        haunted = ((plain < CONTRAST / 2) & (unexpected > CONTRAST)).mean(0) > 0.04
        offset[haunted], slope[haunted] = 0, 1
        self.offset, self.slope = torch.from_numpy(offset).half(), torch.from_numpy(slope).half()
        self.usual_figure = torch.tensor(np.mean([figure(frame, self.plate(frame)).mean() for frame in frames])).float()

    def plate(self, frame: np.ndarray) -> np.ndarray:
        """The empty scene (S, S, 3) behind a frame."""
        offset, slope = self.offset.float(), self.slope.float()
        # Each pixel votes for the level, so that a large thing in view does not shift it.
        votes = torch.where(slope > 0.5, (torch.tensor(frame) - offset) / slope, torch.nan)[::4, ::4]
        level = votes.flatten(0, 1).nanmedian(0).values
        colours = offset + slope * torch.where(level.isnan(), torch.from_numpy(_level(frame)), level)
        return colours.round().clamp(0, 255).byte().numpy()


def figure(frame: np.ndarray, plate: np.ndarray) -> np.ndarray:
    """(S, S) uint8: 1 where an object is."""
    return (cv2.inRange(cv2.absdiff(frame, plate), np.zeros(3), np.full(3, float(CONTRAST))) == 0).view(np.uint8)
