"""Single images and masks, from files or from bytes."""

from pathlib import Path

import numpy as np

from worldmodel.data.clips import IGNORED
from worldmodel.images import open_upright

VOID = 255  # The palette index of pixels that are not labelled, as in DAVIS.


def read_mask(source: Path | bytes, name: object = None) -> np.ndarray:
    """Ids (H, W): the palette's indices, the grey values or, with black as the background, the colours."""
    with open_upright(source, name) as image:
        if len(image.getbands()) > 1:
            return np.asarray(image.convert("RGB")) @ np.array([1, 1 << 8, 1 << 16], np.int32)
        ids = np.asarray(image).astype(np.int32)
        return np.where(ids == VOID, IGNORED, ids) if image.mode == "P" and len(np.unique(ids)) > 2 else ids
