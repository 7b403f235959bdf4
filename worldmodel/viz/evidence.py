"""The plot of each slot's evidence over time, after iSEE's Figure 1."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from worldmodel.perception.permanence.ten import EvidenceConfig
from worldmodel.results import Tracks
from worldmodel.slots import stack_padded
from worldmodel.viz.drawing import INK, PALETTE, PAPER

# The layout, in pixels.
WIDTH = 900
LEFT = 64
RIGHT = 24
TOP = 34
FOOT = 30
ROW = 64
PLOT_HEIGHT = ROW - 12

MOST_SAMPLES = 2048
CEILING = 1.2  # The highest evidence that is drawn.
TIME_LABELS = 7
FAINT = (105, 105, 115)
SHADE = (52, 52, 64)
RULE = (75, 75, 85)


class _Sample(NamedTuple):
    """One frame, or with a leading axis many."""

    evidence: np.ndarray  # (K, 2), global and local
    held: np.ndarray  # (K,)
    is_object: np.ndarray  # (K,)
    times: np.ndarray


class EvidencePlot:
    """Add each frame in turn, and then draw. A long video is thinned evenly, so that memory does not grow."""

    def __init__(self) -> None:
        self._samples: list[_Sample] = []
        self._frames = 0
        self._stride = 1

    def add(self, tracks: Tracks) -> None:
        """Take in one frame's tracks."""
        if self._frames % self._stride == 0:
            self._samples.append(_Sample(tracks.evidence, tracks.held, tracks.is_object, tracks.times))
        if len(self._samples) > MOST_SAMPLES:
            self._samples = self._samples[::2]
            self._stride *= 2
        self._frames += 1

    def draw(self, fps: float, config: EvidenceConfig) -> Image.Image:
        """Return a picture with a row for each object. `fps` is the video's mean rate, and `config` is TEN's."""
        samples = _Sample(*map(stack_padded, zip(*self._samples, strict=True)))
        slots = np.flatnonzero(samples.is_object.any(0)).tolist()
        page = Image.new("RGB", (LEFT + WIDTH + RIGHT, TOP + ROW * len(slots) + FOOT), PAPER)
        pen = ImageDraw.Draw(page)
        font = ImageFont.load_default(13)
        key = (
            "Evidence over its running maximum. Colour: global; grey: local; shaded: held. "
            f"The two rules are the hold ({config.hold:g}) and the release ({config.release:g})."
        )
        pen.text((LEFT, 8), key, INK, font)

        duration = samples.times[-1] + self._stride / fps
        edges = LEFT + WIDTH * np.append(samples.times, duration) / duration
        for row, slot in enumerate(slots):
            baseline = TOP + ROW * (row + 1) - 8
            _draw_row(pen, samples, slot, edges, baseline, config)
            pen.text((8, baseline - ROW // 2), f"slot {slot}", tuple(PALETTE[slot].tolist()), font)
        for share in np.linspace(0, 1, TIME_LABELS):
            pen.text((LEFT + share * WIDTH, page.height - FOOT // 2), f"{share * duration:.1f} s", INK, font, "mm")
        return page


def _draw_row(
    pen: ImageDraw.ImageDraw, samples: _Sample, slot: int, edges: np.ndarray, baseline: int, config: EvidenceConfig
) -> None:
    """Draw one slot's evidence above `baseline`. Sample i lies between the x coordinates `edges[i : i + 2]`."""
    for index in np.flatnonzero(samples.held[:, slot]):
        pen.rectangle([edges[index], baseline - PLOT_HEIGHT, edges[index + 1], baseline], SHADE)
    for threshold in (config.hold, config.release):
        y = baseline - PLOT_HEIGHT / CEILING * threshold
        pen.line([(edges[0], y), (edges[-1], y)], RULE)

    global_y, local_y = baseline - PLOT_HEIGHT / CEILING * samples.evidence[:, slot].clip(0, CEILING).T
    followed = samples.is_object[1:, slot] & samples.is_object[:-1, slot]
    for heights, ink, weight in ((local_y, FAINT, 1), (global_y, tuple(PALETTE[slot].tolist()), 2)):
        for index in np.flatnonzero(followed):
            pen.line([(edges[index], heights[index]), (edges[index + 1], heights[index + 1])], ink, weight)
