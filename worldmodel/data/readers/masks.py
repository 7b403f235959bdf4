"""True masks from label images, and from one binary layer per object."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ImageOps

from worldmodel.data.clips import IGNORED
from worldmodel.data.readers.smoothed import label_ids
from worldmodel.images import open_image

VOID = 255  # The palette index of pixels that are not labelled, as in DAVIS.
JPEG_NOISE = 16  # Colours of a JPEG that differ by no more than this in any channel are one label.


def read_ids(source: Path | bytes, name: object = None) -> np.ndarray:
    """The values (H, W) of a one-channel image, for datasets that are known to store exact ids."""
    with open_image(source, name) as image:
        return np.asarray(image).astype(np.int32)


def read_mask(path: Path) -> np.ndarray:
    """The ids (H, W) in a label image: its palette indices, its grey values or its colours, with black as 0.

    Where its edges were smoothed, each blended pixel goes to one of the labels that it blends.
    """
    with open_image(path) as stored:
        image = ImageOps.exif_transpose(stored)
        is_colour = len(image.getbands()) > 1
        values = np.asarray(image.convert("RGB") if is_colour else image).astype(np.int32)
    if image.mode == "P":
        is_binary = len(np.unique(values)) <= 2
        return values if is_binary else np.where(values == VOID, IGNORED, values)
    return label_ids(np.atleast_3d(values), JPEG_NOISE if stored.format == "JPEG" else 0)


def merge_layers(layers: np.ndarray, numbers: Sequence[int]) -> np.ndarray:
    """Ids (H, W) from boolean layers (K, H, W), which have these numbers. A later layer covers an earlier one."""
    ids = np.zeros(layers.shape[1:], np.int32)
    for layer, number in zip(layers, numbers, strict=True):
        ids[layer] = number
    return ids
