"""One occlusion's scores (iSEE, B.4 and B.5).

SAME says whether the target returns to its slot. mAP says whether its place is known meanwhile: it is the share of
hidden frames and of IoU thresholds at which a box on the slot's centre overlaps the true amodal box.
"""

from collections.abc import Iterable

import numpy as np

from worldmodel.evaluation.occlusions import LABELS, Occlusion, Target, box
from worldmodel.evaluation.segmentation import box_overlap
from worldmodel.evaluation.summary import Scores, Summary, summarise

INCLUSIVE = (0, 0, 1, 1)  # These boxes include their last row and column.
THRESHOLDS = np.linspace(0.1, 0.3, 5)
LENGTHS = {"under_1s": 25, "1_to_2s": 50, "2_to_4s": 100, "over_4s": np.inf}  # Upper bounds, in frames at 24 fps.


def owner(slots: np.ndarray, visible: np.ndarray) -> int:
    """Return the slot with most of an object's visible pixels, both (H, W). 0 means that it was not found."""
    return int(np.bincount(slots[visible], minlength=1).argmax())


def hits(mask: np.ndarray, centres: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Return the share (T,) of the thresholds that a box of a mask's size, at `centres` (T, 2), passes on `truth`."""
    top_left, bottom_right = np.split(box(mask), 2)
    half_size = (bottom_right - top_left) / 2
    boxes = np.hstack([centres - half_size, centres + half_size])
    overlap = box_overlap(boxes + INCLUSIVE, truth + INCLUSIVE)
    return (overlap[:, None] > THRESHOLDS).mean(1)


def occlusion_scores(
    occlusion: Occlusion, target: Target, ends: dict[int, tuple[np.ndarray, np.ndarray]], centres: np.ndarray
) -> Scores:
    """Score one occlusion. A target that no slot held before it scores zero.

    Args:
        occlusion: Its frames.
        target: The hidden object's truth.
        ends: The slots' masks and the target's (H, W), on the frames `before` and `after`.
        centres: (T, K, 2), of each slot on every frame, in pixels.

    Returns:
        SAME, also by the occlusion's length; and mAP, also by label, beside that of a slot which stays where it was.
    """
    slot_masks, visible = ends[occlusion.before]
    slot = owner(slot_masks, visible)
    was_found = slot > 0
    scores: Scores = {}
    if occlusion.after is not None:
        length = next(name for name, bound in LENGTHS.items() if occlusion.length < bound)
        scores["same"] = was_found and owner(*ends[occlusion.after]) == slot
        scores[f"same_{length}"] = scores["same"]

    hidden = slice(occlusion.start, occlusion.stop)
    labels = target.labels[hidden]
    paths = {"map": centres[hidden, slot], "frozen_map": centres[[occlusion.before], slot]}
    for name, path in paths.items():
        passed = 100 * hits(slot_masks == slot, path, target.boxes[hidden]) * was_found
        scores[name] = float(passed.mean())
        for label in np.unique(labels):
            scores[f"{name}_{LABELS[label]}"] = float(passed[labels == label].mean())
    return scores


def summarise_occlusions(rows: Iterable[Scores]) -> Summary:
    """As `summarise`, with each row's scores in the order of their names."""
    return summarise(dict(sorted(row.items())) for row in rows)
