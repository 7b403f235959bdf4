"""Reading clips: video files and GIFs, folders of images, and arrays of frames in `.npz` or `.npy` files."""

import re
import zipfile
import zlib
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import av
import cv2
import numpy as np

from worldmodel.errors import WorldModelError
from worldmodel.perception.backbone import resize

MODEL_FPS = 12
ARRAY_SUFFIXES = (".npz", ".npy")
SUFFIXES = (*ARRAY_SUFFIXES, ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif")
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp")


def stride(fps: float) -> int:
    """The model sees one frame in this many."""
    return max(1, int(fps / MODEL_FPS + 0.5))


def check_frames(frames: np.ndarray, name: object = "frames") -> np.ndarray:
    if frames.ndim != 4 or frames.shape[-1] != 3 or frames.dtype != np.uint8 or not frames.size:
        raise WorldModelError(f"{name} must hold uint8 RGB frames (T, H, W, 3), not {frames.dtype} {frames.shape}")
    return frames


def stored(path: Path, name: str) -> np.ndarray | None:
    """A `.npy` file's array, or the array `name` of a `.npz` file."""
    try:
        loaded = np.load(path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return loaded.get(name)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise WorldModelError(
            f"cannot read {path}: {getattr(error, 'strerror', None) or 'not a whole NumPy file'}"
        ) from error


def read_array(path: Path, name: str) -> np.ndarray:
    if (array := stored(path, name)) is None:
        raise WorldModelError(f"{path} has no array named {name!r}")
    return array


def _in_counting_order(file: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", file.name.lower()))]


def _images(folder: Path) -> Iterator[np.ndarray]:
    files = [file for file in folder.glob("[!.]*") if file.suffix.lower() in IMAGE_SUFFIXES]
    if not files:
        raise WorldModelError(f"{folder} is a folder with no images ({', '.join(IMAGE_SUFFIXES)})")
    for file in sorted(files, key=_in_counting_order):
        content = np.fromfile(file, np.uint8)
        if (image := cv2.imdecode(content, cv2.IMREAD_COLOR_RGB) if len(content) else None) is None:
            raise WorldModelError(f"cannot read {file} as an image")
        yield image


def decode(path: Path) -> Iterator[tuple[np.ndarray, float]]:
    """Each frame (H, W, 3) of a file or folder, upright, with its frame rate. Arrays and folders have the model's."""
    if path.is_dir():
        yield from ((frame, MODEL_FPS) for frame in _images(path))
        return
    if not path.is_file():
        raise WorldModelError(f"no such video: {path}")
    if path.suffix.lower() in ARRAY_SUFFIXES:
        yield from ((frame, MODEL_FPS) for frame in check_frames(read_array(path, "frames"), path))
        return
    try:
        with path.open("rb") as file, av.open(file, mode="r") as container:
            if not container.streams.video:
                raise WorldModelError(f"{path} has no video stream")
            stream = container.streams.video[0]
            fps = float(stream.average_rate or stream.guessed_rate or MODEL_FPS)
            for frame in container.decode(stream):
                yield np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90), fps
    except (av.FFmpegError, OSError) as error:
        raise WorldModelError(f"cannot read {path} as a video: {getattr(error, 'strerror', None) or error}") from error


def read_clip(path: Path, size: int, last: int | None = None) -> np.ndarray:
    """Frames (T, size, size, 3) at about the model's rate, stretched to a square; only the `last` ones if given."""
    kept: deque[np.ndarray] = deque(maxlen=last)
    for index, (frame, fps) in enumerate(decode(path)):
        if index % stride(fps) == 0:
            kept.append(resize(frame[None], size)[0])
    if not kept:
        raise WorldModelError(f"{path} has no frames")
    return np.stack(kept)


def read_masks(path: Path) -> np.ndarray | None:
    """The true masks stored beside a clip's frames, if any. For scoring only."""
    return stored(path, "masks") if path.suffix.lower() == ".npz" else None


def find_clips(path: Path) -> dict[str, Path]:
    """A file, or the clips in and below a folder, each under a unique name. Hidden files and caches are skipped."""
    if path.is_file():
        return {path.name: path}
    files = {file.relative_to(path): file for file in sorted(path.rglob("*")) if file.suffix.lower() in SUFFIXES}
    clips = {
        "+".join(part.replace("+", "++") for part in name.parts): file
        for name, file in files.items()
        if not any(part.startswith(".") for part in name.parts) and not file.with_name("store.json").exists()
    }
    if not clips:
        raise WorldModelError(
            f"no clips ({', '.join(SUFFIXES)}) in {path}" if path.exists() else f"no such folder: {path}"
        )
    return clips
