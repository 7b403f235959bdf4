"""Identity over whole clips (iSEE, C.2): higher order tracking accuracy (HOTA), as `trackeval` computes it."""

from collections.abc import Collection
from contextlib import redirect_stdout
from importlib.util import find_spec
from io import StringIO

import numpy as np

from worldmodel.evaluation.segmentation import overlaps


def has_trackeval() -> bool:
    """Whether the optional package that `hota` needs is installed."""
    return find_spec("trackeval") is not None


def hota(truth: np.ndarray, slots: np.ndarray, objects: Collection[int]) -> dict[str, float]:
    """Return HOTA and its parts for detection (DetA) and association (AssA), in percent.

    Args:
        truth: The true masks (T, H, W).
        slots: The slot (T, H, W) of each pixel. Each but the background is a track.
        objects: The values of the true masks that are scored. All other pixels are ignored.
    """
    with redirect_stdout(StringIO()):  # It lists the datasets that it cannot load.
        from trackeval.metrics import HOTA

    slot_count = int(slots.max()) + 1
    scored = np.array(sorted(objects))
    true_ids = []
    slot_ids = []
    similarities = []
    for true_masks, slot_masks in zip(truth, slots, strict=True):
        kept = np.isin(true_masks, scored)
        cells = scored.searchsorted(true_masks[kept]) * slot_count + slot_masks[kept]
        table = np.bincount(cells, minlength=len(scored) * slot_count).reshape(-1, slot_count)
        true_ids.append(np.flatnonzero(table.any(1)))
        slot_ids.append(1 + np.flatnonzero(table[:, 1:].any(0)))
        similarities.append(overlaps(table)[np.ix_(true_ids[-1], slot_ids[-1])])

    sequence = {
        "num_gt_ids": len(scored),
        "num_tracker_ids": slot_count,
        "num_gt_dets": sum(map(len, true_ids)),
        "num_tracker_dets": sum(map(len, slot_ids)),
        "gt_ids": true_ids,
        "tracker_ids": slot_ids,
        "similarity_scores": similarities,
    }
    scores = HOTA().eval_sequence(sequence)
    return {name.lower(): 100 * float(scores[name].mean()) for name in ("HOTA", "DetA", "AssA")}


def occluded_objects(truth: np.ndarray, shortest: int) -> list[int]:
    """Return the objects of true masks (T, H, W) that vanish for `shortest` frames in a row, and then show again."""
    count = int(truth.max()) + 1
    shows = np.stack([np.bincount(frame.ravel(), minlength=count) > 0 for frame in truth])
    gaps = {index: np.diff(np.flatnonzero(shows[:, index])) - 1 for index in range(1, count)}
    return [index for index, lengths in gaps.items() if (lengths >= shortest).any()]
