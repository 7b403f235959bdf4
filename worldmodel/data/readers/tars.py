"""WebDataset shards: a tar file whose members `KEY.video.npy` and `KEY.segmentations.npy` make up a clip."""

import gzip
import hashlib
import re
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from io import BytesIO
from pathlib import Path, PurePosixPath

import numpy as np

from worldmodel.data.clips import Clip, Lazy, Picture
from worldmodel.data.readers import video, ytvis
from worldmodel.data.readers.arrays import frames_in, masks_in
from worldmodel.errors import WorldModelError
from worldmodel.frames import MODEL_FPS

SUFFIX = ".tar"
FRAME_FIELDS = ("video.npy", "video.npy.gz", "frames.npy")
MASK_FIELDS = ("segmentations.npy", "segmentations.npy.gz", "masks.npy")
YOUTUBE_VIS = re.compile(r"(yt|youtube)[-_]?vis", re.I)  # In the names of VideoSAUR's shards, which state no rate.

Sample = dict[str, tarfile.TarInfo]  # The members that share a key, by the rest of their names.


def tar_clips(path: Path, name: str) -> Iterator[Clip]:
    """The clips of a tar file, named `NAME/KEY`."""
    samples = defaultdict[str, Sample](dict)
    for member in _members(path):
        file = PurePosixPath(member.name)
        key, _, field = file.name.partition(".")
        if key:  # Not a hidden file.
            samples[str(file.parent / key)][field] = member

    found = False
    for key, sample in samples.items():
        clip = _array_clip(path, f"{name}/{key}", sample) or _video_clip(path, f"{name}/{key}", sample)
        if clip:
            found = True
            yield clip
    if not found:
        raise WorldModelError(f"{path} holds no video: no member ends in {', '.join(FRAME_FIELDS)} or a video's suffix")


def _array_clip(path: Path, name: str, sample: Sample) -> Clip | None:
    frames_member = _first_of(sample, FRAME_FIELDS)
    masks_member = _first_of(sample, MASK_FIELDS)
    if frames_member is None:
        return None

    def pictures() -> list[Picture]:
        return frames_in(_read_array(path, frames_member), f"{frames_member.name} in {path}")

    def masks() -> list[Lazy] | None:
        return masks_in(_read_array(path, masks_member), path) if masks_member else None

    fps = ytvis.FPS if YOUTUBE_VIS.search(path.name) else MODEL_FPS
    return Clip(name, pictures, partial(_fingerprint, path, frames_member), fps, masks=masks)


def _video_clip(path: Path, name: str, sample: Sample) -> Clip | None:
    for member in sample.values():
        opener = partial(_content, path, member)
        if video.is_video(member.name, opener):
            return video.stream_clip(opener, name, partial(_fingerprint, path, member), f"{member.name} in {path}")
    return None


def _first_of(sample: Sample, fields: Sequence[str]) -> tarfile.TarInfo | None:
    return next((sample[field] for field in fields if field in sample), None)


def _members(path: Path) -> list[tarfile.TarInfo]:
    """The files in a tar file, which is refused if it is cut short."""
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


def _fingerprint(path: Path, member: tarfile.TarInfo) -> str:
    return hashlib.sha256(_content(path, member).getbuffer()).hexdigest()


def _read_array(path: Path, member: tarfile.TarInfo) -> np.ndarray:
    try:
        content = _content(path, member)
        return np.asarray(np.load(gzip.open(content) if member.name.endswith(".gz") else content))
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise WorldModelError(f"{member.name} in {path} is not a whole NumPy file") from error
