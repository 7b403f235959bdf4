"""Still images, from files or from bytes, and their conversion to 8-bit RGB."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageFile, ImageOps

from worldmodel.errors import WorldModelError
from worldmodel.frames import check_size

SUFFIXES = (".png", ".apng", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".avif")
BIT_DEPTHS = (8, 10, 12, 14, 16)  # What cameras store in 16-bit files.
DEEP_COLOUR = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_BGR  # Its RGB mode garbles 16-bit TIFF.


def _without_alpha(values: np.ndarray) -> np.ndarray:
    """Values (H, W) or (H, W, C) -> (H, W, 1) if they are grey, and otherwise (H, W, 3)."""
    values = np.atleast_3d(values)
    return values[..., :3] if values.shape[-1] >= 3 else values[..., :1]


def bit_depth(images: Iterable[np.ndarray]) -> int:
    """The least of the usual depths that holds every value of these images, alpha aside."""
    bits = 0
    for values in images:
        bits = max(bits, int(_without_alpha(values).max()).bit_length())
        if bits > BIT_DEPTHS[-2]:  # No later image can change the answer.
            break
    return next(depth for depth in BIT_DEPTHS if depth >= bits)


def to_rgb(values: np.ndarray, depth: Callable[[], int]) -> np.ndarray:
    """Convert an image to uint8 RGB (H, W, 3).

    Args:
        values: uint8 or uint16, (H, W) or (H, W, C). Alpha is dropped.
        depth: Gives the number of bits in use, which is one for a whole clip. It is called only for uint16.
    """
    values = _without_alpha(values)
    if values.dtype != np.uint8:
        values = (values >> (depth() - 8)).astype(np.uint8)
    return values if values.shape[-1] == 3 else values.repeat(3, -1)


@contextmanager
def open_image(source: Path | bytes, name: object = None) -> Iterator[ImageFile.ImageFile]:
    """Open an image with Pillow. Faults in the block become errors that call it `name`, or else by its path."""
    try:
        with Image.open(BytesIO(source) if isinstance(source, bytes) else source) as image:
            check_size(image.height, image.width, name or source)
            yield image
    except (OSError, EOFError, SyntaxError, TypeError, ValueError, Image.DecompressionBombError) as error:
        reason = "it is not one" if isinstance(error, Image.UnidentifiedImageError) else error
        raise WorldModelError(f"cannot read {name or source} as an image: {reason}") from error


def page_values(image: ImageFile.ImageFile, source: Path | bytes) -> np.ndarray:
    """The upright uint8 or uint16 values, (H, W) or (H, W, C), of the current page of an image opened from `source`."""
    if image.mode in ("I", "F"):
        raise ValueError("it has 32 bits per value, and so no fixed range")
    if image.mode.startswith("I;16"):
        return np.asarray(ImageOps.exif_transpose(image))
    if image.format in ("PNG", "TIFF") and any(";16" in str(tile.args) for tile in image.tile):
        return _deep_colour_values(source, image.tell())
    return np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))


def _deep_colour_values(source: Path | bytes, page: int) -> np.ndarray:
    """OpenCV reads 16-bit colour, of which Pillow keeps only the upper 8 bits."""
    content = np.frombuffer(source, np.uint8) if isinstance(source, bytes) else np.memmap(source, mode="r")
    is_read, pages = cv2.imdecodemulti(content, DEEP_COLOUR, range=(page, page + 1))
    if not is_read:
        raise ValueError("it is damaged or cut short")
    return pages[0][..., ::-1]


def read_values(source: Path | bytes, name: object = None) -> np.ndarray:
    """An image's upright uint8 or uint16 values, (H, W) or (H, W, C). `name` is what errors call it."""
    with open_image(source, name) as image:
        return page_values(image, source)


def read_image(source: Path | bytes, name: object = None) -> np.ndarray:
    """An image on its own, as upright uint8 RGB (H, W, 3). `name` is what errors call it."""
    values = read_values(source, name)
    return to_rgb(values, lambda: bit_depth([values]))
