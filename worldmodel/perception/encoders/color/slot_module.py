"""Two-stream slot attention on the colours and positions of foreground pixels.

    exp(M_kn) = h_k(colour_n) spotlight(p_k, x_n)

A slot's histogram h is its distribution over colours, so an object may have several. Each connected region gets a
slot, and slots compete for pixels only where their objects touch.
"""

import math
from typing import NamedTuple

import numpy as np

from worldmodel.perception.encoders.color.scene import SMALLEST, ForegroundPixels, Scene
from worldmodel.perception.shape import MaskMeasures, measure_masks
from worldmodel.slots import SHAPED_POSE

LEVELS = 8  # Per colour channel.
BINS = LEVELS**3
FLOOR = 1e-4  # Beside a slot's commonest colour: the fit of one that it never had,
UNEXPLAINED = 0.01  # and the fit below which it does not explain a pixel.
ANYWHERE = 0.01  # The spotlight of a slot that is out of sight.
NEW_OBJECT = 0.3  # The share of a connected piece that must be unexplained for a slot to be born on it.
ALIKE = 0.8  # Slots whose histograms overlap by more merge when they touch,
APART_FRAMES = 3  # unless they have been seen apart this often.
LEARNING_RATE = 0.3  # Of a histogram.
CENTRE = slice(-4, -2)

_BLUR = 0.8 * np.eye(LEVELS) + 0.1 * (np.eye(LEVELS, k=1) + np.eye(LEVELS, k=-1))
BLURRED_BINS = np.kron(_BLUR, np.kron(_BLUR, _BLUR)).astype(np.float32)


def colour_bins(colours: np.ndarray) -> np.ndarray:
    """Return the histogram bin (...) of uint8 colours (..., 3)."""
    return (colours // (256 // LEVELS)) @ LEVELS ** np.arange(3)


def histogram(bins: np.ndarray) -> np.ndarray:
    """Return the distribution (512,) of some pixels' bins, a little blurred."""
    counts = np.bincount(bins, minlength=BINS)
    present = np.flatnonzero(counts)
    return counts[present] @ BLURRED_BINS[present] / len(bins)


class Assignment(NamedTuple):
    """One frame's pixels, shared among the slots."""

    masks: np.ndarray  # (S, S) uint8
    measures: MaskMeasures
    owners: np.ndarray  # (N,), the slot of each foreground pixel; 0 for none
    bins: np.ndarray  # (N,)
    regions: np.ndarray  # (N,)
    births: bool


class ColorSlots:
    """The slots of one episode. On each frame, call `assign` and then `update`. Slot 0 stays empty.

    Args:
        scene: Gives each frame's foreground.
        count: The number of slots, K.
        known: (M, 512), histograms for the first slots to look for, wherever they are.

    Attributes:
        colours, poses: (K, 3) and (K, 19). A slot that is out of sight keeps its last values.
        idle: (K,), frames since each slot showed; infinite if it stands for nothing.
        seen: (K,), frames on which it has shown.
    """

    def __init__(self, scene: Scene, count: int, known: np.ndarray) -> None:
        self.scene = scene
        self.count = count
        self.histograms = np.zeros((count, BINS))
        self.histograms[1 : 1 + len(known)] = known
        self.colours = np.zeros((count, 3), np.float32)
        self.poses = np.zeros((count, SHAPED_POSE), np.float32)
        self.poses[:, -2:] = -math.log(2) / 2  # A radius of 1.
        self.velocities = np.zeros((count, 2))
        self.idle = np.full(count, np.inf)
        self.seen = np.zeros(count, int)
        self._apart = np.zeros((count, count), int)  # Frames on which two slots were seen in different regions.

    def _attend(self, live: np.ndarray, bins: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How well (L, N) each live slot's histogram fits each pixel, and its spotlight there; both at most 1."""
        histograms = self.histograms[live]
        fit = (histograms / histograms.max(1, keepdims=True) + FLOOR)[:, bins]

        expected = self.poses[live, CENTRE] + self.velocities[live]
        offsets = points.view(complex)[:, 0] - expected.view(complex)
        reach = 2 * math.sqrt(2) * np.exp(self.poses[live, -1:]) + 0.05
        spotlight = (1 + (offsets.real**2 + offsets.imag**2) / reach**2) ** -2
        return fit, np.where(self.idle[live, None], ANYWHERE, spotlight)

    @staticmethod
    def _homes(fit: np.ndarray, spotlight: np.ndarray, regions: np.ndarray) -> np.ndarray:
        """Each live slot's region, or -1 if it does not show."""
        shares = fit * spotlight * (fit > UNEXPLAINED)
        shares /= shares.sum(0) + 1e-4
        members = (regions[:, None] == np.arange(regions.max(initial=0) + 1)).astype(float)
        homes = ((shares * np.sqrt(fit * spotlight)) @ members).argmax(1)
        area_at_home = (shares @ members)[np.arange(len(homes)), homes]
        return np.where(area_at_home < SMALLEST / 2, -1, homes)

    def _merge(self, live: np.ndarray, homes: np.ndarray) -> np.ndarray:
        """Of two slots on one object, drop the second. Returns the homes of those that remain."""
        together = homes[:, None] == homes
        both_show = (homes >= 0) & (homes[:, None] >= 0)
        pairs = np.ix_(live, live)
        self._apart[pairs] += both_show & ~together

        roots = np.sqrt(self.histograms[live])
        same = both_show & together & (roots @ roots.T > ALIKE) & (self._apart[pairs] < APART_FRAMES)
        dropped = np.tril(same, -1).any(1)
        self.histograms[live[dropped]] = 0
        self.idle[live[dropped]] = np.inf
        return np.where(dropped, -1, homes)

    def _vacate(self, owners: np.ndarray) -> int | None:
        """Clear an unused slot, or else the one that has been out of sight longest. None if every slot shows."""
        free = np.setdiff1d(np.arange(1, self.count), owners)
        if not len(free):
            return None
        staleness = np.where(self.histograms[free].any(1), self.idle[free].clip(max=1e9), np.inf)
        slot = int(free[staleness.argmax()])
        self._apart[slot] = self._apart[:, slot] = self.histograms[slot] = 0
        self.idle[slot] = np.inf
        return slot

    def _spawn(self, owners: np.ndarray, unexplained: np.ndarray, pixels: ForegroundPixels) -> bool:
        """Give a slot to the unexplained pixels of each piece that has enough of them. Changes `owners` in place."""
        needed = np.maximum(SMALLEST, NEW_OBJECT * np.bincount(pixels.pieces))
        births = False
        for piece in np.flatnonzero(np.bincount(pixels.pieces, unexplained) >= needed):
            slot = self._vacate(owners)
            if slot is not None:
                owners[unexplained & (pixels.pieces == piece)] = slot
                births = True
        return births

    def assign(self, frame: np.ndarray) -> Assignment:
        """Share the foreground of a frame (S, S, 3) among the slots, and give new objects slots."""
        side = len(frame)
        pixels = self.scene.segment(frame)
        bins = colour_bins(frame.reshape(-1, 3)[pixels.indices])
        points = (np.stack([pixels.indices % side, pixels.indices // side], -1) + 0.5) * 2 / side - 1

        live = np.flatnonzero(self.histograms.any(1))
        fit, spotlight = self._attend(live, bins, points)
        homes = self._merge(live, self._homes(fit, spotlight, pixels.regions))
        fit *= homes[:, None] == pixels.regions

        nobody = np.full(len(bins), 1e-30)
        owners = np.append(live, 0)[np.vstack([fit * spotlight, nobody]).argmax(0)]
        births = self._spawn(owners, fit.max(0, initial=0) < UNEXPLAINED, pixels)

        masks = np.zeros((side, side), np.uint8)
        masks.flat[pixels.indices] = owners
        return Assignment(masks, measure_masks(frame, masks, self.count), owners, bins, pixels.regions, births)

    def update(self, assignment: Assignment, held: np.ndarray) -> None:
        """Move the slots to their masks. Those that are not `held` (K,) also learn their object's colours."""
        measures = assignment.measures
        visible = measures.areas > 0
        rate = 1 if assignment.births else LEARNING_RATE  # A birth may mean that two objects have parted.
        for slot in np.flatnonzero(visible & ~held):
            own = assignment.owners == slot
            alone = own.sum() == (assignment.regions == assignment.regions[own.argmax()]).sum()
            if alone or not self.histograms[slot].any():
                self.histograms[slot] += rate * (histogram(assignment.bins[own]) - self.histograms[slot])

        followed = visible & (self.idle == 0)
        self.velocities = (measures.poses - self.poses)[:, CENTRE].astype(float) * followed[:, None]
        self.colours = np.where(visible[:, None], measures.colours, self.colours)
        self.poses = np.where(visible[:, None], measures.poses, self.poses)
        self.seen = self.seen * np.isfinite(self.idle) + visible
        self.idle = np.where(visible, 0, self.idle + 1)
