"""One episode's foreground: the pixels that differ from the empty scene, grouped into connected regions."""

from copy import copy
from typing import NamedTuple

import cv2
import numpy as np

from worldmodel.errors import WorldModelError
from worldmodel.perception.encoders.color.background import BackgroundModel, foreground

SMALLEST = 8  # Pixels in an object.
MOST_SCENERY = 0.3  # Of the image.
BRIDGE = np.ones((4, 4), np.uint8)  # A thin line of scenery in front of an object does not cut it in two.


class ForegroundPixels(NamedTuple):
    """The N foreground pixels of a frame."""

    indices: np.ndarray  # (N,), into the flattened image
    pieces: np.ndarray  # (N,), each one's connected component
    regions: np.ndarray  # (N,), numbered from 0: each one's group of pieces that nearly touch


class Scene:
    """The empty scene of one episode, which its first frame settles.

    Attributes:
        scenery: (S, S) bool, the pixels of something large that the background model lacks, such as a roof.
    """

    def __init__(self, background: BackgroundModel) -> None:
        self.background = background
        self.scenery = np.zeros((background.size, background.size), bool)
        self._scenery_colours = np.empty((0, 3), np.uint8)
        self._empty: np.ndarray | None = None

    def again(self) -> "Scene":
        """Return a scene with the same scenery, whose light the next frame settles anew."""
        other = copy(self)
        other._empty = None
        return other

    def _settle(self, frame: np.ndarray) -> np.ndarray:
        """A piece of foreground that is far larger than all the objects of play is scenery."""
        empty = self.background.empty_scene(frame)
        most_foreground = 0.02 + 4 * float(self.background.usual_foreground)
        if not self.scenery.any():
            pieces = cv2.connectedComponents(foreground(frame, empty))[1].astype(int)
            too_large = np.bincount(pieces.ravel()) > most_foreground * pieces.size
            self.scenery = too_large[pieces] & (pieces > 0)
            self._scenery_colours = frame[self.scenery]
        empty[self.scenery] = self._scenery_colours

        if self.scenery.mean() > MOST_SCENERY or foreground(frame, empty).mean() > most_foreground:
            raise WorldModelError(
                "the image does not show the scene that this agent was trained in; see `worldmodel train all --env`"
            )
        return empty

    def segment(self, frame: np.ndarray) -> ForegroundPixels:
        """Find the foreground of a frame (S, S, 3), without specks."""
        if self._empty is None:
            self._empty = self._settle(frame)
        mask = foreground(frame, self._empty)
        indices = np.flatnonzero(mask.view(bool))
        pieces = cv2.connectedComponents(mask)[1].ravel()[indices]
        regions = cv2.connectedComponents(cv2.dilate(mask, BRIDGE))[1].ravel()[indices]

        kept = np.bincount(regions)[regions.astype(int)] >= SMALLEST
        return ForegroundPixels(indices[kept], pieces[kept], np.unique_inverse(regions[kept]).inverse_indices)
