"""Caches of labels. They serve scoring, and the one start of an encoder that is given true boxes."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from scipy import ndimage

from worldmodel.data.caching import PIECE, fill
from worldmodel.data.clips import Labels
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError

LabelSource = Mapping[str, Callable[[], Labels | None]]


def true_boxes(masks: np.ndarray, count: int) -> np.ndarray:
    """Masks (T, H, W) -> left, top, right and bottom (T, count, 4), from 0 to 1, of the values below `count`."""
    boxes, (height, width) = np.zeros((len(masks), count, 4), np.float32), masks.shape[1:]
    for frame, mask in zip(boxes, masks, strict=True):
        for box, found in zip(frame, ndimage.find_objects(mask.astype(np.int32) + 1, count), strict=True):
            if found:
                box[:] = found[1].start / width, found[0].start / height, found[1].stop / width, found[0].stop / height
    return boxes


def _labels(features: Store, source: LabelSource, name: str) -> Labels:
    """Of a cached clip, or of a piece of one."""
    clip, _, piece = (name, "", "0") if name in source else name.rpartition("~")
    if clip not in source or (labels := source[clip]()) is None:
        raise WorldModelError(f"true masks are needed here, and the clip {name} has none")
    if len(masks := labels.masks[PIECE * int(piece) :][: features.length(name)]) < features.length(name):
        raise WorldModelError(f"{name} must have one mask per frame")
    return labels._replace(masks=masks.astype(np.int16))


def cache_truth(features: Store, source: LabelSource, folder: Path) -> Store:
    return fill(Store.create(folder, "truth"), features.clips(), lambda name: _labels(features, source, name)._asdict())


def cache_boxes(features: Store, source: LabelSource, count: int, folder: Path) -> Store:
    def compute(name: str) -> dict[str, np.ndarray]:
        return {"boxes": true_boxes(_labels(features, source, name).masks, count)}

    return fill(Store.create(folder, "boxes", count=count), features.clips(), compute)
