"""Video segmentation scores, all from one table of how many pixels each true object shares with each slot."""

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from worldmodel.frames import MASK_SIZE


def at_mask_size(masks: np.ndarray) -> np.ndarray:
    """Resize masks (T, H, W) to the model's (T, 128, 128)."""
    size = (MASK_SIZE, MASK_SIZE)
    return np.stack([cv2.resize(mask.astype(np.int32), size, interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks])


def count_table(truth: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Count the pixels (objects + 1, slots) that true masks share with the slots' masks of the same shape.

    Row 0 is the background. Pixels whose truth is below 0 are left out.
    """
    labelled = truth >= 0
    objects = truth[labelled].astype(np.int64)
    slots = masks[labelled]
    rows = int(objects.max(initial=0)) + 1
    columns = int(slots.max(initial=0)) + 1
    counts = np.bincount(objects * columns + slots, minlength=rows * columns)
    return counts.reshape(rows, columns).astype(np.float64)


def _pairs(counts: np.ndarray) -> float:
    """The number of ordered pairs of pixels within groups of these sizes."""
    return float((counts * (counts - 1)).sum())


def ari(table: np.ndarray) -> float:
    """Return the adjusted Rand index of a `count_table`. It is 1 where it is undefined."""
    same_object = _pairs(table.sum(1))
    same_slot = _pairs(table.sum(0))
    by_chance = same_object * same_slot / max(_pairs(table.sum()), 1)
    most_above_chance = (same_object + same_slot) / 2 - by_chance
    return (_pairs(table) - by_chance) / most_above_chance if most_above_chance > 0 else 1.0


def fg_ari(table: np.ndarray) -> float:
    """Return the foreground ARI, which counts the true objects' pixels alone."""
    return ari(table[1:])


def overlaps(table: np.ndarray) -> np.ndarray:
    """Return the intersection over union (IoU) of each true mask with each slot's."""
    union = table.sum(1, keepdims=True) + table.sum(0) - table
    return table / union.clip(1)


def _box_area(top_left: np.ndarray, bottom_right: np.ndarray) -> np.ndarray:
    return (bottom_right - top_left).clip(0).prod(-1)


def box_overlap(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the IoU (...) of boxes (..., 4), each given as left, top, right and bottom."""
    shared = _box_area(np.maximum(boxes[..., :2], others[..., :2]), np.minimum(boxes[..., 2:], others[..., 2:]))
    both = _box_area(boxes[..., :2], boxes[..., 2:]) + _box_area(others[..., :2], others[..., 2:])
    return shared / (both - shared)


def _object_overlaps(table: np.ndarray) -> np.ndarray:
    """The IoU with each slot of the true objects that show."""
    shows = table[1:].any(1)
    return overlaps(table)[1:][shows]


def mbo(table: np.ndarray) -> float:
    """Return the mean best overlap: each object's highest IoU with any slot, averaged over those that show."""
    overlap = _object_overlaps(table)
    return float(overlap.max(1).mean()) if len(overlap) else 1.0


def miou(table: np.ndarray) -> float:
    """Return the mean IoU. It is as `mbo`, but no slot may serve two objects."""
    overlap = _object_overlaps(table)
    if not len(overlap):
        return 1.0
    matched = overlap[linear_sum_assignment(overlap, maximize=True)]
    return float(matched.sum() / len(overlap))


def segmentation_scores(truth: np.ndarray, masks: np.ndarray) -> dict[str, float]:
    """Return the four scores, in percent, of the slots' masks (T, H, W) over a whole clip."""
    table = count_table(truth, masks)
    return {score.__name__: 100 * score(table) for score in (ari, fg_ari, mbo, miou)}
