"""Single images, from files or from bytes."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from worldmodel.errors import WorldModelError
from worldmodel.frames import check_size


def rgb(image: np.ndarray) -> np.ndarray:
    """An image (H, W) or (H, W, C) of 8 or 16 bits, grey or in colour, without its alpha."""
    image = np.atleast_3d(image)
    image = image[..., :3] if image.shape[-1] >= 3 else image[..., :1].repeat(3, -1)
    return image if image.dtype == np.uint8 else (image >> 8).astype(np.uint8)


SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


@contextmanager
def open_upright(source: Path | bytes, name: object) -> Iterator[Image.Image]:
    try:
        with Image.open(BytesIO(source) if isinstance(source, bytes) else source) as image:
            check_size(image.height, image.width, name or source)
            yield ImageOps.exif_transpose(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = "it is not one" if isinstance(error, Image.UnidentifiedImageError) else error
        raise WorldModelError(f"cannot read {name or source} as an image: {reason}") from error


def read_image(source: Path | bytes, name: object = None) -> np.ndarray:
    with open_upright(source, name) as image:
        if image.mode in ("I", "F"):
            raise ValueError("it has 32 bits per value, and so no fixed range")
        return rgb(np.asarray(image if image.mode.startswith("I;16") else image.convert("RGBA")))
