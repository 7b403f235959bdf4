"""The plot of each slot's evidence over time, after iSEE's Figure 1."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from worldmodel.perception.permanence.ten import EvidenceConfig
from worldmodel.results import Tracks
from worldmodel.slots import stack_padded
from worldmodel.viz.drawing import INK, PALETTE, PAPER

WIDTH, ROW, LEFT, TOP, FOOT = 900, 64, 64, 34, 30
MOST_SAMPLES, CEILING = 2048, 1.2
FAINT, SHADE = (105, 105, 115), (52, 52, 64)


class EvidencePlot:
    """Add each frame in turn. A long video is thinned evenly, so that memory does not grow."""

    def __init__(self) -> None:
        self._samples: list[np.ndarray] = []  # Each (K, 4): global and local evidence, held, is an object.
        self._frames, self._every = 0, 1

    def add(self, tracks: Tracks) -> None:
        if self._frames % self._every == 0:
            self._samples.append(np.column_stack([tracks.evidence, tracks.held, tracks.is_object]))
        if len(self._samples) > MOST_SAMPLES:
            self._samples, self._every = self._samples[::2], 2 * self._every
        self._frames += 1

    def draw(self, fps: float, config: EvidenceConfig) -> Image.Image:
        samples = stack_padded(self._samples)
        slots = np.flatnonzero(samples[..., 3].any(0))
        page = Image.new("RGB", (LEFT + WIDTH + 24, TOP + ROW * len(slots) + FOOT), PAPER)
        pen, font = ImageDraw.Draw(page), ImageFont.load_default(13)
        key = f"shaded: held. The two rules are the hold ({config.hold:g}) and the release ({config.release:g})."
        pen.text((LEFT, 8), f"Evidence over its running maximum. Colour: global; grey: local; {key}", INK, font)
        edges = np.linspace(LEFT, LEFT + WIDTH, len(samples) + 1)
        for row, slot in enumerate(slots):
            base, colour = TOP + ROW * (row + 1) - 8, tuple(PALETTE[slot].tolist())
            heights = base - (ROW - 12) / CEILING * samples[:, slot, :2].clip(0, CEILING)
            for index in np.flatnonzero(samples[:, slot, 2]):
                pen.rectangle([edges[index], base - ROW + 12, edges[index + 1], base], SHADE)
            for level in (config.hold, config.release):
                pen.line([(x, base - (ROW - 12) / CEILING * level) for x in edges[[0, -1]]], (75, 75, 85))
            for part, ink, weight in ((1, FAINT, 1), (0, colour, 2)):
                for index in np.flatnonzero(samples[1:, slot, 3] * samples[:-1, slot, 3]):
                    pen.line([(edges[i], heights[i, part]) for i in (index, index + 1)], ink, weight)
            pen.text((8, base - ROW // 2), f"slot {slot}", colour, font)
        for part in np.linspace(0, 1, 7):
            pen.text(
                (LEFT + part * WIDTH, page.height - FOOT // 2), f"{part * self._frames / fps:.1f} s", INK, font, "mm"
            )
        return page
