"""TensorFlow Datasets' shards, such as MOVi's, without TensorFlow.

A record is its length, that length's checksum, a protobuf `Example`, and the example's checksum.
"""

import re
import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from crc32c import crc32c

from worldmodel.data.clips import Clip, Lazy, Part
from worldmodel.data.readers.masks import read_mask
from worldmodel.data.readers.splits import SPELLINGS
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json
from worldmodel.images import read_image

SHARD = re.compile(r"(?:.*-(?P<split>\w+)|.*)\.tfrecords?(?:-(?P<index>\d+)-of-(?P<count>\d+))?")
INFO = "dataset_info.json"
HEADER, CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")


def _checksum(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def _records(path: Path) -> list[tuple[int, int, int]]:
    """Each record's offset, length and checksum. Only the frames of the records are read."""
    records, size = list[tuple[int, int, int]](), path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while header := file.read(HEADER.size):
            length, checksum = HEADER.unpack(header.ljust(HEADER.size))
            if checksum != _checksum(header[:8]) or file.tell() + length + CHECKSUM.size > size:
                raise WorldModelError(f"{path} is damaged or cut short, after {len(records)} records")
            records.append((file.seek(length, 1) - length, length, *CHECKSUM.unpack(file.read(CHECKSUM.size))))
    return records


def _fields(path: Path, offset: int, length: int, checksum: int) -> Any:
    from google.protobuf.message import DecodeError
    from tfrecord.example_pb2 import Example

    with path.open("rb") as file:
        file.seek(offset)
        if _checksum(payload := file.read(length)) != checksum:
            raise WorldModelError(f"{path} is damaged: the record at byte {offset} fails its checksum")
    try:
        return Example.FromString(payload).features.feature
    except DecodeError as error:
        raise WorldModelError(f"the records of {path} are not TensorFlow examples") from error


def _images(path: Path, record: tuple[int, int, int]) -> Iterator[Lazy]:
    """MOVi's `video` or, in robots' episodes, the first camera by name."""
    fields = _fields(path, *record)
    for key in ("video", *sorted(key for key in fields if re.search("image|rgb", key) and "depth" not in key)):
        if key in fields and (images := fields[key].bytes_list.value):
            return (partial(read_image, image, f"a frame in {path}") for image in images)
    raise WorldModelError(f"the records of {path} have no `video`, nor any other series of images")


def _masks(path: Path, record: tuple[int, int, int]) -> Iterator[Lazy]:
    masks = _fields(path, *record)["segmentations"].bytes_list.value
    return (partial(read_mask, mask, f"a mask in {path}") for mask in masks)


def _categories(path: Path, record: tuple[int, int, int]) -> dict[int, int]:
    return dict(enumerate(_fields(path, *record)["instances/category"].int64_list.value, 1))


def shard_lengths(folder: Path) -> dict[str, list[int]]:
    """By split, the records in each shard."""
    try:
        return {s["name"]: [int(n) for n in s["shardLengths"]] for s in read_json(folder / INFO)["splits"]}
    except (KeyError, TypeError, ValueError) as error:
        raise WorldModelError(f"{folder / INFO} does not list the lengths of its splits' shards") from error


def shard_clips(path: Path, name: str) -> Iterator[Clip]:
    records, named = _records(path), SHARD.fullmatch(path.name)
    if named and named["index"] and (path.parent / INFO).is_file():
        expected = shard_lengths(path.parent).get(named["split"], [])[int(named["index"]) :]
        if expected and expected[0] != len(records):
            raise WorldModelError(f"{path} is cut short: it has {len(records)} records, and {INFO} says {expected[0]}")
    if not records:
        raise WorldModelError(f"{path} is empty")
    for number, record in enumerate(records):
        yield Clip(
            f"{name}/{number}",
            partial(_images, path, record),
            record.__repr__,
            masks=partial(_masks, path, record),
            categories=partial(_categories, path, record),
        )


def parts(shards: Sequence[Path], names: Sequence[str], whole_folder: bool) -> list[Part]:
    """The shards of one folder."""
    splits = defaultdict[tuple[str, int], list[tuple[Path, str]]](list)
    for path, name in zip(shards, names, strict=True):
        if named := SHARD.fullmatch(path.name):
            splits[named["split"] if named["index"] else "", int(named["count"] or 0)].append((path, name))

    def clips(files: list[tuple[Path, str]], count: int) -> Iterator[Clip]:
        if whole_folder and len(files) < count:
            warnings.warn(f"{files[0][0].parent} has only {len(files)} of this split's {count} shards", stacklevel=1)
        return (clip for file in files for clip in shard_clips(*file))

    return [
        Part(SPELLINGS.get(split, split) or None, partial(clips, files, count))
        for (split, count), files in splits.items()
    ]
