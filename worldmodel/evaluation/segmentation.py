"""Video segmentation scores, all from one table of how many pixels each true object shares with each slot."""

import numpy as np
from scipy.optimize import linear_sum_assignment


def count_table(truth: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Counts (objects + 1, slots) over a whole clip. Row 0 is the background; pixels below 0 are left out."""
    truth, masks = truth[truth >= 0], masks[truth >= 0]
    rows, columns = int(truth.max(initial=0)) + 1, int(masks.max(initial=0)) + 1
    cells = truth.ravel().astype(np.int64) * columns + masks.ravel()
    return np.bincount(cells, minlength=rows * columns).reshape(rows, columns).astype(np.float64)


def ari(table: np.ndarray) -> float:
    """The adjusted Rand index; 1 where it is undefined."""
    together, true, found, total = (
        float((counts * (counts - 1)).sum()) for counts in (table, table.sum(1), table.sum(0), table.sum())
    )
    chance = true * found / max(total, 1)
    room = (true + found) / 2 - chance
    return (together - chance) / room if room > 0 else 1.0


def fg_ari(table: np.ndarray) -> float:
    """On object pixels alone."""
    return ari(table[1:])


def overlaps(table: np.ndarray) -> np.ndarray:
    """The intersection over union of each true mask with each slot's."""
    return table / (table.sum(1, keepdims=True) + table.sum(0) - table).clip(1)


def box_overlap(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The same for boxes (..., 4): left, top, right and bottom."""
    shared = (np.minimum(boxes[..., 2:], others[..., 2:]) - np.maximum(boxes[..., :2], others[..., :2])).clip(0)
    areas = [(part[..., 2:] - part[..., :2]).clip(0).prod(-1) for part in (boxes, others)]
    return shared.prod(-1) / (sum(areas) - shared.prod(-1))


def mbo(table: np.ndarray) -> float:
    """The mean, over the objects that show, of the best overlap with any slot."""
    best = overlaps(table).max(1)[1:][table[1:].any(1)]
    return float(best.mean()) if len(best) else 1.0


def miou(table: np.ndarray) -> float:
    """The same, but no slot may serve two objects."""
    overlap = overlaps(table)[1:][table[1:].any(1)]
    return float(overlap[linear_sum_assignment(overlap, maximize=True)].sum() / len(overlap)) if len(overlap) else 1.0


def segmentation_scores(table: np.ndarray) -> dict[str, float]:
    """In percent."""
    return {score.__name__: 100 * score(table) for score in (ari, fg_ari, mbo, miou)}
