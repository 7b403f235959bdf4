"""Which occlusions of a target are scored (iSEE, B.2). Everything here reads ground truth, and none of it a model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

LABELS = ("occluded", "contained", "carried")
SHORTEST = 5  # An occlusion lasts this many frames, at 24 fps.
FLANK = 3  # On each side of it, this many frames
LEAST_PIXELS = 20  # must show this many of the target's pixels.
MOVED = 10  # An occlusion always counts if the hidden target moves this many pixels.
MOST_STILL = 50  # How many of the others count.
LENGTH_STRATA = (10, 30)  # Those are sampled by label, and by these classes of length.


class Target(NamedTuple):
    """One object through a clip."""

    shown: np.ndarray  # (T,), its visible pixels
    area: np.ndarray  # (T,), its amodal pixels
    boxes: np.ndarray  # (T, 4), amodal: left, top, right, bottom, inclusive
    labels: np.ndarray  # (T,), indices into LABELS, for the frames on which it is hidden

    @classmethod
    def from_masks(
        cls, visible: np.ndarray, amodal: np.ndarray, contained: np.ndarray, carried: np.ndarray
    ) -> "Target":
        """Measure an object's visible and amodal masks (T, H, W). The flags are (T,)."""
        boxes = np.stack([box(mask) for mask in amodal])
        return cls(visible.sum((1, 2)), amodal.sum((1, 2)), boxes, contained.astype(int) + carried)


class Occlusion(NamedTuple):
    """A run of frames on which a target is wholly hidden."""

    clip: int
    start: int  # The first frame with no visible pixel,
    stop: int  # and the next with one.
    before: int  # The last frame before it on which half of the target shows,
    after: int | None  # and the first such frame after it.
    moved: float  # The furthest that its amodal centre gets from where it was first hidden, in pixels.
    label: int  # The commonest.

    @property
    def length(self) -> int:
        """In frames."""
        return self.stop - self.start


def box(mask: np.ndarray) -> np.ndarray:
    """Return a mask's left, top, right and bottom, inclusive. They are NaN if it is empty."""
    columns = np.flatnonzero(mask.any(0))
    rows = np.flatnonzero(mask.any(1))
    if not len(rows):
        return np.full(4, np.nan)
    return np.array([columns[0], rows[0], columns[-1], rows[-1]], float)


def end_frames(occlusions: Sequence[Occlusion]) -> set[int]:
    """Return the frames `before` and `after` these occlusions."""
    return {frame for one in occlusions for frame in (one.before, one.after) if frame is not None}


def _flanked_runs(shown: np.ndarray) -> list[slice]:
    """The long runs of frames with no visible pixel that have enough visible frames on each side."""
    run_numbers, _ = ndimage.label(shown == 0)
    runs = [run for (run,) in ndimage.find_objects(run_numbers) if run.stop - run.start >= SHORTEST]
    gap_starts = [0, *(run.stop for run in runs)]
    gap_stops = [*(run.start for run in runs), len(shown)]
    is_flank = [
        (shown[start:stop] >= LEAST_PIXELS).sum() >= FLANK for start, stop in zip(gap_starts, gap_stops, strict=True)
    ]
    return [run for index, run in enumerate(runs) if is_flank[index] and is_flank[index + 1]]


def find_occlusions(target: Target, clip: int = 0, every: int = 1) -> list[Occlusion]:
    """Return a target's occlusions that are long enough, within the image, and flanked by visible frames.

    Args:
        target: Its truth.
        clip: The number of its clip.
        every: The model sees one frame in this many. `before` and `after` are among those.
    """
    half_visible = np.flatnonzero((target.shown > 0) & (2 * target.shown >= target.area))
    half_visible = half_visible[half_visible % every == 0]
    occlusions = []
    for run in _flanked_runs(target.shown):
        before = half_visible[half_visible < run.start]
        after = half_visible[half_visible >= run.stop]
        if not len(before) or not target.area[run].all():
            continue
        centres = (target.boxes[run, :2] + target.boxes[run, 2:]) / 2
        occlusion = Occlusion(
            clip=clip,
            start=run.start,
            stop=run.stop,
            before=int(before[-1]),
            after=int(after[0]) if len(after) else None,
            moved=float(np.linalg.norm(centres - centres[0], axis=1).max()),
            label=int(np.bincount(target.labels[run]).argmax()),
        )
        occlusions.append(occlusion)
    return occlusions


def _stratified_sample(occlusions: Sequence[Occlusion]) -> list[Occlusion]:
    strata = defaultdict(list)
    for occlusion in occlusions:
        length_class = int(np.digitize(occlusion.length, LENGTH_STRATA))
        strata[occlusion.label, length_class].append(occlusion)
    rng = np.random.default_rng(0)
    ordered = [stratum[index] for _, stratum in sorted(strata.items()) for index in rng.permutation(len(stratum))]
    if len(ordered) <= MOST_STILL:
        return ordered
    # Even steps through the sorted strata keep their proportions.
    return [ordered[int((step + 0.5) * len(ordered) / MOST_STILL)] for step in range(MOST_STILL)]


def choose(occlusions: Sequence[Occlusion]) -> list[Occlusion]:
    """Return every occlusion through which the target moves, and a fixed sample of the rest."""
    moving = [occlusion for occlusion in occlusions if occlusion.moved >= MOVED]
    still = _stratified_sample([occlusion for occlusion in occlusions if occlusion.moved < MOVED])
    return sorted(still + moving, key=lambda occlusion: (occlusion.clip, occlusion.start))
