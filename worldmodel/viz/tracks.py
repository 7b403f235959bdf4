"""The recording of tracks: objects tinted by slot, and hidden ones outlined in dashes."""

import cv2
import numpy as np

from worldmodel.results import Tracks
from worldmodel.viz.drawing import PALETTE, PAPER, dashed

SHORTEST, LONGEST = 480, 960  # Bounds on the recording's longer side.
WHOLE = 0.8  # An object's outline is remembered while it shows this share of its recent area.


class TrackPainter:
    """Call it on each frame in turn."""

    def __init__(self) -> None:
        self._outlines: dict[int, np.ndarray] = {}  # About each object's centre.
        self._areas: dict[int, float] = {}

    def __call__(self, frame: np.ndarray, tracks: Tracks) -> np.ndarray:
        own = np.array(tracks.masks.shape[::-1])  # The frame may have been shrunk.
        size = 2 * np.ceil(own * own.max().clip(SHORTEST, LONGEST) / own.max() / 2).astype(int)
        page = cv2.resize(frame, size.tolist(), interpolation=cv2.INTER_AREA if size[0] < own[0] else cv2.INTER_LINEAR)
        masks = cv2.resize(tracks.masks, size.tolist(), interpolation=cv2.INTER_NEAREST_EXACT)
        centres, tinted, marks = (tracks.centres + 0.5) * size / own - 0.5, page.copy(), []
        for slot in np.flatnonzero(tracks.is_object).tolist():
            mask, colour = (masks == slot).view(np.uint8), PALETTE[slot].tolist()
            pieces = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
            cv2.drawContours(tinted, pieces, -1, colour, cv2.FILLED)
            cv2.drawContours(page, pieces, -1, colour, 2)
            if pieces and not tracks.held[slot]:
                self._areas[slot] = max(0.97 * self._areas.get(slot, 0), area := cv2.countNonZero(mask))
                if area >= WHOLE * self._areas[slot]:
                    self._outlines[slot] = max(pieces, key=len)[:, 0] - centres[slot]
            marks.append((slot, colour))
        page = cv2.addWeighted(page, 0.7, tinted, 0.3, 0)
        for slot, colour in marks:
            if tracks.held[slot] and slot in self._outlines:
                dashed(page, self._outlines[slot] + centres[slot], colour)
            corner = (centres[slot] + (-4 * len(str(slot)), 4)).astype(int).tolist()
            for ink, weight in ((PAPER, 3), (colour if tracks.held[slot] else (255, 255, 255), 1)):
                cv2.putText(page, str(slot), corner, cv2.FONT_HERSHEY_SIMPLEX, 0.4, ink, weight, cv2.LINE_AA)
        return page
