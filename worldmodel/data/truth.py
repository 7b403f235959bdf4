"""Caches of labels. They serve scoring, and the one start of an encoder that is given true boxes."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from scipy import ndimage

from worldmodel.data.caching import PIECE, fill
from worldmodel.data.clips import Labels
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.perception.encoders.config import PerceptionConfig

LabelSource = Mapping[str, Callable[[], Labels | None]]  # By clip name, a function that reads its labels.


def true_boxes(masks: np.ndarray, count: int) -> np.ndarray:
    """Return the boxes (T, count, 4) of the values below `count` in masks (T, H, W), the background's first.

    A box is left, top, right and bottom, from 0 to 1. It is all zeros where a frame lacks the value.
    """
    height, width = masks.shape[1:]
    boxes = np.zeros((len(masks), count, 4), np.float32)
    for frame, mask in enumerate(masks):
        for value, bounds in enumerate(ndimage.find_objects(mask.astype(np.int32) + 1, count)):
            if bounds:
                rows, columns = bounds
                boxes[frame, value] = (
                    columns.start / width,
                    rows.start / height,
                    columns.stop / width,
                    rows.stop / height,
                )
    return boxes


def start_boxes(masks: np.ndarray, config: PerceptionConfig) -> np.ndarray:
    """Return the boxes (T, K - 1, 4) from which an encoder would start on each frame of a clip's masks (T, H, W).

    The objects that show anywhere in the clip come first, in the order of their numbers. Padding follows them.
    """
    count = config.slots - 1
    if config.parts.box_style == "with_background":
        return true_boxes(masks, count)
    objects = np.unique(masks[masks > 0])[:count]
    boxes = np.full((len(masks), count, 4), config.parts.box_padding, np.float32)
    boxes[:, : len(objects)] = true_boxes(masks, int(objects.max(initial=0)) + 1)[:, objects]
    return boxes


def _labels(features: Store, source: LabelSource, name: str) -> Labels:
    """Read the labels of a cached clip, or of a piece of one, which is named `clip~index`."""
    clip = name
    first_frame = 0
    if name not in source:
        clip, _, piece = name.rpartition("~")
        first_frame = PIECE * int(piece) if clip in source else 0
    labels = source[clip]() if clip in source else None
    if labels is None:
        raise WorldModelError(f"true masks are needed here, and the clip {name} has none")

    length = features.length(name)
    masks = labels.masks[first_frame : first_frame + length]
    if len(masks) < length:
        raise WorldModelError(f"{name} must have one mask per frame")
    return labels._replace(masks=masks.astype(np.int16))


def cache_truth(features: Store, source: LabelSource, folder: Path) -> Store:
    """Cache the masks and categories of each clip of a feature cache in `folder`."""
    return fill(Store.create(folder, "truth"), features.clips(), lambda name: _labels(features, source, name)._asdict())


def cache_boxes(features: Store, source: LabelSource, config: PerceptionConfig, folder: Path) -> Store:
    """Cache the `start_boxes` of each clip of a feature cache in `folder`."""

    def compute(name: str) -> dict[str, np.ndarray]:
        return {"boxes": start_boxes(_labels(features, source, name).masks, config)}

    made_with: dict[str, object] = {"count": config.slots - 1}
    if config.parts.box_style != "with_background":  # The caches of format 1 name no style.
        made_with["style"] = config.parts.box_style
    return fill(Store.create(folder, "boxes", **made_with), features.clips(), compute)
