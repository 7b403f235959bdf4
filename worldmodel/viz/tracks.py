"""The recording of tracks: objects tinted by slot, and hidden ones outlined in dashes."""

from collections.abc import Sequence

import cv2
import numpy as np

from worldmodel.results import Tracks
from worldmodel.viz.drawing import PALETTE, PAPER, dashed

SHORTEST = 480  # Bounds on the recording's longer side, in pixels.
LONGEST = 960
WHOLE = 0.8  # An object's outline is remembered while it shows this share of its recent area.
AREA_DECAY = 0.97  # Of that recent area, per frame.
TINT = 0.3
WHITE = (255, 255, 255)


class TrackPainter:
    """Call it on each frame in turn. It remembers each object's outline, to draw while the object is hidden."""

    def __init__(self) -> None:
        self._outlines: dict[int, np.ndarray] = {}  # About each object's centre.
        self._recent_areas: dict[int, float] = {}

    def __call__(self, frame: np.ndarray, tracks: Tracks) -> np.ndarray:
        """Return a frame (H, W, 3) with its row of the tracks drawn on it, in the input's proportions."""
        input_size = np.array(tracks.masks.shape[::-1])  # The frame itself may have been shrunk.
        size = _page_size(input_size)
        method = cv2.INTER_AREA if size[0] < input_size[0] else cv2.INTER_LINEAR
        page = cv2.resize(frame, size.tolist(), interpolation=method)
        masks = cv2.resize(tracks.masks, size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
        centres = (tracks.centres + 0.5) * size / input_size - 0.5
        objects = np.flatnonzero(tracks.is_object).tolist()

        filled = page.copy()
        for slot in objects:
            mask = (masks == slot).view(np.uint8)
            contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
            cv2.drawContours(filled, contours, -1, PALETTE[slot].tolist(), cv2.FILLED)
            cv2.drawContours(page, contours, -1, PALETTE[slot].tolist(), 2)
            if contours and not tracks.held[slot]:
                outline = max(contours, key=len)[:, 0] - centres[slot]
                self._remember(slot, outline, cv2.countNonZero(mask))
        page = cv2.addWeighted(page, 1 - TINT, filled, TINT, 0)

        for slot in objects:
            colour = PALETTE[slot].tolist()
            if tracks.held[slot] and slot in self._outlines:
                dashed(page, self._outlines[slot] + centres[slot], colour)
            _draw_label(page, str(slot), centres[slot], colour if tracks.held[slot] else WHITE)
        return page

    def _remember(self, slot: int, outline: np.ndarray, area: int) -> None:
        self._recent_areas[slot] = max(AREA_DECAY * self._recent_areas.get(slot, 0), area)
        if area >= WHOLE * self._recent_areas[slot]:
            self._outlines[slot] = outline


def _page_size(input_size: np.ndarray) -> np.ndarray:
    """The recording's width and height. They are even, as H.264 needs."""
    longer_side = input_size.max()
    scaled = input_size * longer_side.clip(SHORTEST, LONGEST) / longer_side
    return 2 * np.ceil(scaled / 2).astype(int)


def _draw_label(page: np.ndarray, text: str, centre: np.ndarray, colour: Sequence[int]) -> None:
    corner = (centre + np.array([-4 * len(text), 4])).astype(int).tolist()
    for ink, weight in ((PAPER, 3), (colour, 1)):
        cv2.putText(page, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4, ink, weight, cv2.LINE_AA)
