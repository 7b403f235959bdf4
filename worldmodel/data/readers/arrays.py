"""Frames and masks in NumPy arrays, and in `.npy` and `.npz` files."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from worldmodel.data.clips import Clip, Lazy
from worldmodel.errors import WorldModelError
from worldmodel.files import digest
from worldmodel.images import rgb

SUFFIXES = (".npz", ".npy")


def frames_in(array: np.ndarray, name: object) -> Iterator[Lazy]:
    shaped = array.ndim in (3, 4) and (array.shape[-1] <= 4) == (array.ndim == 4)
    if not (shaped and array.size and array.dtype.kind == "u" and array.itemsize <= 2):
        raise WorldModelError(f"{name} must hold uint8 RGB frames (T, H, W, 3), not {array.dtype} {array.shape}")
    return (partial(rgb, frame) for frame in array)


def masks_in(array: np.ndarray | None, name: object) -> Iterator[Lazy] | None:
    if array is None:
        return None
    array = array[..., 0] if array.shape[3:] == (1,) else array
    if array.ndim != 3 or array.dtype.kind not in "uib":
        raise WorldModelError(f"the masks in {name} must be integers (T, H, W), not {array.dtype} {array.shape}")
    return (mask.view for mask in array)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise WorldModelError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or 'not a whole NumPy file'}"
        ) from error


def stored(path: Path, *names: str) -> np.ndarray | None:
    """A `.npy` file's array, or the first of these arrays that a `.npz` file has."""
    with _reading(path):
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return next((loaded[name] for name in names if name in loaded), None)


def array_names(path: Path) -> list[str]:
    """The names of the arrays in a `.npz` file."""
    with _reading(path), np.lib.npyio.NpzFile(path) as archive:
        return list(archive)


def read_array(path: Path, *names: str) -> np.ndarray:
    if (array := stored(path, *names)) is None:
        raise WorldModelError(f"{path} has no array named {names[0]!r}")
    return array


def array_clip(path: Path, name: str) -> Clip:
    def masks() -> Iterator[Lazy] | None:
        return masks_in(stored(path, "masks", "segmentations"), path) if path.suffix.lower() == ".npz" else None

    # "arr_0" is what np.savez calls an array that is given no name.
    return Clip(
        name, lambda: frames_in(read_array(path, "frames", "video", "arr_0"), path), partial(digest, path), masks=masks
    )
