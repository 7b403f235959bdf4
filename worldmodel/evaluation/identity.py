"""Identity over whole clips (iSEE, C.2): HOTA, as the `trackeval` package computes it."""

from collections.abc import Collection
from contextlib import redirect_stdout
from importlib.util import find_spec
from io import StringIO

import numpy as np

from worldmodel.evaluation.segmentation import overlaps


def has_trackeval() -> bool:
    return find_spec("trackeval") is not None


def hota(truth: np.ndarray, slots: np.ndarray, objects: Collection[int]) -> dict[str, float]:
    """HOTA, DetA and AssA in percent, for these of the true masks (T, H, W). All other pixels are ignored.

    Each slot but the background is a track.
    """
    with redirect_stdout(StringIO()):  # It lists the datasets that it cannot load.
        from trackeval.metrics import HOTA

    count, wanted = int(slots.max()) + 1, np.array(sorted(objects))
    true_ids, slot_ids, likeness = [], [], []
    for true, found in zip(truth, slots, strict=True):
        kept = np.isin(true, wanted)
        pairs = wanted.searchsorted(true[kept]) * count + found[kept]
        table = np.bincount(pairs, minlength=len(wanted) * count).reshape(-1, count)
        true_ids.append(rows := np.flatnonzero(table.any(1)))
        slot_ids.append(columns := 1 + np.flatnonzero(table[:, 1:].any(0)))
        likeness.append(overlaps(table)[np.ix_(rows, columns)])
    scores = HOTA().eval_sequence(
        {
            "num_gt_ids": len(wanted),
            "num_tracker_ids": count,
            "num_gt_dets": sum(map(len, true_ids)),
            "num_tracker_dets": sum(map(len, slot_ids)),
            "gt_ids": true_ids,
            "tracker_ids": slot_ids,
            "similarity_scores": likeness,
        }
    )
    return {name.lower(): 100 * float(scores[name].mean()) for name in ("HOTA", "DetA", "AssA")}


def occluded_objects(truth: np.ndarray, shortest: int) -> list[int]:
    """Those with no visible pixel for `shortest` frames in a row, between frames on which they show."""
    shows = np.stack([np.bincount(frame.ravel(), minlength=int(truth.max()) + 1) > 0 for frame in truth])
    return [index for index in range(1, shows.shape[1]) if (np.diff(np.flatnonzero(shows[:, index])) > shortest).any()]
