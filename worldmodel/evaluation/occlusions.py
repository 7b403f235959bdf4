"""Which occlusions of a target are scored (iSEE, B.2). Everything here reads ground truth, and none of it a model."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

LABELS = ("occluded", "contained", "carried")
SHORTEST, FLANK, LEAST_PIXELS = 5, 3, 20  # Frames hidden; frames on each side that must show this many pixels.
MOVED, MOST_STILL = 10, 50  # Pixels of hidden motion that make an occlusion count; how many of the others do.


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
        boxes = np.stack([box(mask) for mask in amodal])
        return cls(visible.sum((1, 2)), amodal.sum((1, 2)), boxes, contained.astype(int) + carried)


class Occlusion(NamedTuple):
    clip: int
    start: int  # The first frame with no visible pixel,
    stop: int  # and the next with one.
    before: int  # The last frame before it on which half of the target shows,
    after: int | None  # and the first such frame after it.
    moved: float  # The furthest that its amodal centre gets from where it was first hidden, in pixels.
    label: int  # The commonest.

    @property
    def length(self) -> int:
        return self.stop - self.start


def box(mask: np.ndarray) -> np.ndarray:
    """Left, top, right and bottom, inclusive; NaN if the mask is empty."""
    columns, rows = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return np.array([columns[0], rows[0], columns[-1], rows[-1]], float) if len(rows) else np.full(4, np.nan)


def find_occlusions(target: Target, clip: int = 0, every: int = 1) -> list[Occlusion]:
    """The runs of frames with no visible pixel that are long enough, in view, and flanked by visible ones.

    `before` and `after` are among the frames that a model sees: one in `every`.
    """
    runs = [
        run for (run,) in ndimage.find_objects(ndimage.label(target.shown == 0)[0]) if run.stop - run.start >= SHORTEST
    ]
    plain = np.flatnonzero((target.shown > 0) & (2 * target.shown >= target.area))
    plain = plain[plain % every == 0]
    edges, found = [slice(0, 0), *runs, slice(len(target.shown), None)], []
    for earlier, run, later in zip(edges, runs, edges[2:], strict=False):
        flanks = target.shown[earlier.stop : run.start], target.shown[run.stop : later.start]
        before, after = plain[plain < run.start], plain[plain >= run.stop]
        if min((flank >= LEAST_PIXELS).sum() for flank in flanks) >= FLANK and len(before) and target.area[run].all():
            centres = (target.boxes[run, :2] + target.boxes[run, 2:]) / 2
            moved, label = np.linalg.norm(centres - centres[0], axis=1).max(), np.bincount(target.labels[run]).argmax()
            returned = int(after[0]) if len(after) else None
            found.append(Occlusion(clip, run.start, run.stop, int(before[-1]), returned, float(moved), int(label)))
    return found


def choose(occlusions: Sequence[Occlusion]) -> list[Occlusion]:
    """Every occlusion through which the target moves, and a fixed sample of the rest, by label and length."""
    strata = defaultdict(list)
    for occlusion in occlusions:
        if occlusion.moved < MOVED:
            strata[occlusion.label, int(np.digitize(occlusion.length, [10, 30]))].append(occlusion)
    rng = np.random.default_rng(0)
    still = [group[index] for _, group in sorted(strata.items()) for index in rng.permutation(len(group))]
    if len(still) > MOST_STILL:  # Even steps through the sorted strata keep their proportions.
        still = [still[int((step + 0.5) * len(still) / MOST_STILL)] for step in range(MOST_STILL)]
    return sorted([*still, *(occlusion for occlusion in occlusions if occlusion.moved >= MOVED)], key=lambda o: o[:2])
