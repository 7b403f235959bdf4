"""Single images and masks, from files or from bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from worldmodel.data.clips import IGNORED, check_size
from worldmodel.data.readers.arrays import rgb
from worldmodel.errors import WorldModelError

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")
VOID = 255  # The palette index of pixels that are not labelled, as in DAVIS.


@contextmanager
def _upright(source: Path | bytes, name: object) -> Iterator[Image.Image]:
    try:
        with Image.open(BytesIO(source) if isinstance(source, bytes) else source) as image:
            check_size(image.height, image.width, name or source)
            yield ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = "it is not one" if isinstance(error, Image.UnidentifiedImageError) else error
        raise WorldModelError(f"cannot read {name or source} as an image: {reason}") from error


def read_image(source: Path | bytes, name: object = None) -> np.ndarray:
    with _upright(source, name) as image:
        if image.mode in ("I", "F"):
            raise ValueError("it has 32 bits per value, and so no fixed range")
        return rgb(np.asarray(image if image.mode.startswith("I;16") else image.convert("RGBA")))


def read_mask(source: Path | bytes, name: object = None) -> np.ndarray:
    """Ids (H, W): the palette's indices, the grey values or, with black as the background, the colours."""
    with _upright(source, name) as image:
        if len(image.getbands()) > 1:
            return np.asarray(image.convert("RGB")) @ np.array([1, 1 << 8, 1 << 16], np.int32)
        ids = np.asarray(image).astype(np.int32)
        return np.where(ids == VOID, IGNORED, ids) if image.mode == "P" and len(np.unique(ids)) > 2 else ids
