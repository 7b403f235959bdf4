"""WebDataset shards: a tar file whose members `KEY.video.npy` and `KEY.segmentations.npy` make up a clip."""

import gzip
import hashlib
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath

import numpy as np

from worldmodel.data.clips import Clip
from worldmodel.data.readers import video
from worldmodel.data.readers.arrays import frames_in, masks_in
from worldmodel.errors import WorldModelError

FRAMES = ("video.npy", "video.npy.gz", "frames.npy")
MASKS = ("segmentations.npy", "segmentations.npy.gz", "masks.npy")


def _members(path: Path) -> list[tarfile.TarInfo]:
    try:
        with tarfile.open(path, "r:") as archive, path.open("rb") as file:
            members = archive.getmembers()
            file.seek(archive.offset)
            if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it has no end mark")
            return [member for member in members if member.isfile()]
    except tarfile.TarError as error:
        raise WorldModelError(f"{path} is damaged or cut short: {error}") from error


def _content(path: Path, member: tarfile.TarInfo) -> BytesIO:
    with path.open("rb") as file:
        file.seek(member.offset_data)
        return BytesIO(file.read(member.size))


def _array(path: Path, member: tarfile.TarInfo) -> np.ndarray:
    try:
        content = _content(path, member)
        return np.asarray(np.load(gzip.open(content) if member.name.endswith(".gz") else content))
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise WorldModelError(f"{member.name} in {path} is not a whole NumPy file") from error


def _clip(path: Path, name: str, sample: dict[str, tarfile.TarInfo]) -> Clip | None:
    array, masks = (next((sample[field] for field in fields if field in sample), None) for fields in (FRAMES, MASKS))
    member = array or next((m for m in sample.values() if m.name.lower().endswith(video.SUFFIXES)), None)
    if member is None:
        return None
    shown = f"{member.name} in {path}"

    def content() -> str:
        return hashlib.sha256(_content(path, member).getbuffer()).hexdigest()

    if array is None:
        return video.stream_clip(partial(_content, path, member), name, content, shown)
    clip = Clip(name, lambda: frames_in(_array(path, array), shown), content)
    return replace(clip, masks=lambda: masks_in(_array(path, masks), path)) if masks else clip


def tar_clips(path: Path, name: str) -> Iterator[Clip]:
    samples = defaultdict[str, dict[str, tarfile.TarInfo]](dict)
    for member in _members(path):
        file = PurePosixPath(member.name)
        key, _, field = file.name.partition(".")
        if key:  # Not a hidden file.
            samples[str(file.parent / key)][field] = member
    clips = [clip for key, sample in samples.items() if (clip := _clip(path, f"{name}/{key}", sample))]
    if not clips:
        raise WorldModelError(f"{path} holds no video: no member ends in {', '.join(FRAMES)} or a video's suffix")
    yield from clips
