"""Video segmentation scores, all from one table of how many pixels each true object shares with each slot."""

import numpy as np


def count_table(truth: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Counts (objects + 1, slots) over a whole clip. Row 0 is the background; pixels below 0 are left out."""
    truth, masks = truth[truth >= 0], masks[truth >= 0]
    rows, columns = int(truth.max(initial=0)) + 1, int(masks.max(initial=0)) + 1
    cells = truth.ravel().astype(np.int64) * columns + masks.ravel()
    return np.bincount(cells, minlength=rows * columns).reshape(rows, columns).astype(np.float64)


def fg_ari(table: np.ndarray) -> float:
    """The adjusted Rand index on object pixels; 1 where it is undefined."""
    objects = table[1:]
    together, true, found, total = (
        float((counts * (counts - 1)).sum()) for counts in (objects, objects.sum(1), objects.sum(0), objects.sum())
    )
    chance = true * found / max(total, 1)
    room = (true + found) / 2 - chance
    return (together - chance) / room if room > 0 else 1.0


def mbo(table: np.ndarray) -> float:
    """The mean, over the objects that show, of the best intersection over union with any slot."""
    overlap = table / (table.sum(1, keepdims=True) + table.sum(0) - table).clip(1)
    best = overlap.max(1)[1:][table[1:].any(1)]
    return float(best.mean()) if len(best) else 1.0
