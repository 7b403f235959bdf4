"""One occlusion's scores (iSEE, B.4 and B.5): does the target return to its slot, and is its place known meanwhile?"""

import numpy as np

from worldmodel.evaluation.occlusions import LABELS, Occlusion, Target, box
from worldmodel.evaluation.segmentation import box_overlap

INCLUSIVE = (0, 0, 1, 1)  # These boxes include their last row and column.
THRESHOLDS = np.linspace(0.1, 0.3, 5)
LENGTHS = {"under_1s": 25, "1_to_2s": 50, "2_to_4s": 100, "over_4s": np.inf}  # Upper bounds, in frames at 24 fps.


def owner(slots: np.ndarray, visible: np.ndarray) -> int:
    """The slot with most of an object's visible pixels, both (H, W). 0 means that the object was not found."""
    return int(np.bincount(slots[visible], minlength=1).argmax())


def hits(mask: np.ndarray, centres: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Per frame, the share of the thresholds passed by a box of the mask's size at `centres` (T, 2)."""
    half = (box(mask)[2:] - box(mask)[:2]) / 2
    return (
        box_overlap(np.hstack([centres - half, centres + half]) + INCLUSIVE, truth + INCLUSIVE)[:, None] > THRESHOLDS
    ).mean(1)


def occlusion_scores(
    occlusion: Occlusion, target: Target, ends: dict[int, tuple[np.ndarray, np.ndarray]], centres: np.ndarray
) -> dict[str, float | bool]:
    """`ends` holds the slots' masks and the target's on the frames `before` and `after`; `centres` is (T, K, 2).

    A target that no slot held before the occlusion scores zero.
    """
    slot, hidden = owner(*ends[occlusion.before]), slice(occlusion.start, occlusion.stop)
    scores: dict[str, float | bool] = {}
    if occlusion.after is not None:
        length = next(name for name, bound in LENGTHS.items() if occlusion.length < bound)
        scores["same"] = scores[f"same_{length}"] = slot > 0 and owner(*ends[occlusion.after]) == slot
    mask, labels = ends[occlusion.before][0] == slot, target.labels[hidden]
    for name, places in {"map": centres[hidden, slot], "frozen_map": centres[[occlusion.before], slot]}.items():
        passed = 100 * hits(mask, places, target.boxes[hidden]) * (slot > 0)
        scores[name] = float(passed.mean())
        scores |= {f"{name}_{LABELS[label]}": float(passed[labels == label].mean()) for label in np.unique(labels)}
    return scores
