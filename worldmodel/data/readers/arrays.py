"""Frames and masks in NumPy arrays, and in `.npy` and `.npz` files."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np

from worldmodel.data.clips import Clip, Lazy, Picture
from worldmodel.data.readers.masks import merge_layers
from worldmodel.errors import WorldModelError
from worldmodel.files import digest
from worldmodel.images import bit_depth, to_rgb

SUFFIXES = (".npz", ".npy")
FRAME_NAMES = ("frames", "video", "arr_0")  # The last is what np.savez calls an array that is given no name.
MASK_NAMES = ("masks", "segmentations")
MOST_CHANNELS = 4


def frames_in(array: np.ndarray, name: object) -> list[Picture]:
    """The frames of a uint8 or uint16 array (T, H, W) or (T, H, W, C). `name` is what errors call it."""
    is_grey = array.ndim == 3 and array.shape[-1] > MOST_CHANNELS
    has_channels = array.ndim == 4 and array.shape[-1] <= MOST_CHANNELS
    has_fixed_range = array.dtype.kind == "u" and array.itemsize <= 2
    if not ((is_grey or has_channels) and has_fixed_range and array.size):
        raise WorldModelError(f"{name} must hold uint8 RGB frames (T, H, W, 3), not {array.dtype} {array.shape}")
    depth = cache(partial(bit_depth, array))
    return [Picture(partial(to_rgb, frame, depth)) for frame in array]


def masks_in(array: np.ndarray, name: object) -> list[Lazy]:
    """The masks in an array of ids (T, H, W) or (T, H, W, 1), or of binary layers (T, H, W, instances)."""
    if array.shape[3:] == (1,):
        array = array[..., 0]
    is_integer = array.dtype.kind in "uib"
    if is_integer and array.ndim == 3:
        return [mask.view for mask in array]
    if is_integer and array.ndim == 4 and array.max(initial=0) <= 1:
        return _layered_masks(array.astype(bool))
    raise WorldModelError(
        f"the masks in {name} must be integers (T, H, W) or binary (T, H, W, instances), "
        f"not {array.dtype} {array.shape}"
    )


def _layered_masks(layers: np.ndarray) -> list[Lazy]:
    """Where the layers (T, H, W, K) cover every pixel, the first is the background's."""
    first_id = 0 if layers.any(-1).all() else 1
    ids = range(first_id, first_id + layers.shape[-1])
    return [partial(merge_layers, np.moveaxis(frame, -1, 0), ids) for frame in layers]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        reason = getattr(error, "strerror", None) or "not a whole NumPy file"
        raise WorldModelError(f"cannot read {path}: {reason}") from error


def stored(path: Path, *names: str) -> np.ndarray | None:
    """A `.npy` file's array, or the first of these arrays that a `.npz` file has, or None."""
    with _reading(path):
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return next((loaded[name] for name in names if name in loaded), None)


def array_names(path: Path) -> list[str]:
    """The names of the arrays in a `.npz` file."""
    with _reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        return list(archive)


def read_array(path: Path, *names: str) -> np.ndarray:
    """As `stored`, but a file that has none of these arrays is refused."""
    array = stored(path, *names)
    if array is None:
        raise WorldModelError(f"{path} has no array named {names[0]!r}")
    return array


def array_clip(path: Path, name: str) -> Clip:
    """The clip in a `.npy` or `.npz` file."""

    def pictures() -> list[Picture]:
        return frames_in(read_array(path, *FRAME_NAMES), path)

    def masks() -> list[Lazy] | None:
        array = stored(path, *MASK_NAMES) if path.suffix.lower() == ".npz" else None
        return None if array is None else masks_in(array, path)

    return Clip(name, pictures, partial(digest, path), masks=masks)
