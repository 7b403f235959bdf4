"""TensorFlow Datasets' shards, such as MOVi's, without TensorFlow.

A record is its length, that length's checksum, a protobuf `Example`, and the example's checksum.
"""

import re
import struct
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from io import SEEK_CUR
from pathlib import Path
from typing import Any, NamedTuple

from crc32c import crc32c

from worldmodel.data.clips import Clip, Lazy, Part, Picture
from worldmodel.data.readers.masks import read_ids
from worldmodel.data.readers.splits import SPELLINGS
from worldmodel.data.readers.stills import pictures_of
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json

SHARD = re.compile(r"(?:.*-(?P<split>\w+)|.*)\.tfrecords?(?:-(?P<index>\d+)-of-(?P<count>\d+))?")
INFO = "dataset_info.json"
LENGTH = struct.Struct("<Q")
CHECKSUM = struct.Struct("<I")
HEADER = struct.Struct("<QI")  # A length and its checksum.
CHECKSUM_OFFSET = 0xA282EAD8


class _Record(NamedTuple):
    """Where an example lies in its shard."""

    offset: int
    length: int
    checksum: int

    def fingerprint(self) -> str:
        return repr(tuple(self))


def parts(names: Mapping[Path, str], whole_folder: bool) -> list[Part]:
    """The splits of one folder's shards.

    Args:
        names: Each shard's name within the data.
        whole_folder: Whether these are all that the folder has, so that missing shards are worth a warning.
    """
    groups = defaultdict[tuple[str, int], list[Path]](list)
    for path in names:
        match = SHARD.fullmatch(path.name)
        assert match is not None
        split = match["split"] if match["index"] else ""
        groups[split, int(match["count"] or 0)].append(path)

    def clips(shards: list[Path], count: int) -> Iterator[Clip]:
        if whole_folder and len(shards) < count:
            warnings.warn(f"{shards[0].parent} has only {len(shards)} of this split's {count} shards", stacklevel=1)
        for shard in shards:
            yield from shard_clips(shard, names[shard])

    return [
        Part(SPELLINGS.get(split, split) or None, partial(clips, shards, count))
        for (split, count), shards in groups.items()
    ]


def shard_lengths(folder: Path) -> dict[str, list[int]]:
    """By split, the number of records in each shard, as the folder's `dataset_info.json` states it."""
    try:
        splits = read_json(folder / INFO)["splits"]
        return {split["name"]: [int(length) for length in split["shardLengths"]] for split in splits}
    except (KeyError, TypeError, ValueError) as error:
        raise WorldModelError(f"{folder / INFO} does not list the lengths of its splits' shards") from error


def shard_clips(path: Path, name: str) -> Iterator[Clip]:
    """The clips of one shard, named `NAME/0`, `NAME/1` and so on."""
    records = _records(path)
    stated = _stated_length(path)
    if stated not in (None, len(records)):
        raise WorldModelError(f"{path} is cut short: it has {len(records)} records, and {INFO} says {stated}")
    if not records:
        raise WorldModelError(f"{path} is empty")
    for number, record in enumerate(records):
        yield Clip(
            f"{name}/{number}",
            partial(_pictures, path, record),
            record.fingerprint,
            masks=partial(_masks, path, record),
            categories=partial(_categories, path, record),
        )


def _stated_length(shard: Path) -> int | None:
    match = SHARD.fullmatch(shard.name)
    if not (match and match["index"] and (shard.parent / INFO).is_file()):
        return None
    lengths = shard_lengths(shard.parent).get(match["split"], [])
    index = int(match["index"])
    return lengths[index] if index < len(lengths) else None


def _checksum(data: bytes) -> int:
    """TensorFlow's masked CRC-32C: rotated right by 15 bits, plus a constant."""
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + CHECKSUM_OFFSET) % 2**32


def _records(path: Path) -> list[_Record]:
    """List a shard's records without reading their examples."""
    records: list[_Record] = []
    size = path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while header := file.read(HEADER.size):
            length, length_checksum = HEADER.unpack(header.ljust(HEADER.size))
            offset = file.tell()
            if length_checksum != _checksum(header[: LENGTH.size]) or offset + length + CHECKSUM.size > size:
                raise WorldModelError(f"{path} is damaged or cut short, after {len(records)} records")
            file.seek(length, SEEK_CUR)
            (checksum,) = CHECKSUM.unpack(file.read(CHECKSUM.size))
            records.append(_Record(offset, length, checksum))
    return records


def _features(path: Path, record: _Record) -> Any:
    """A record's features by name."""
    from google.protobuf.message import DecodeError
    from tfrecord.example_pb2 import Example

    with path.open("rb") as file:
        file.seek(record.offset)
        payload = file.read(record.length)
    if _checksum(payload) != record.checksum:
        raise WorldModelError(f"{path} is damaged: the record at byte {record.offset} fails its checksum")
    try:
        return Example.FromString(payload).features.feature
    except DecodeError as error:
        raise WorldModelError(f"the records of {path} are not TensorFlow examples") from error


def _pictures(path: Path, record: _Record) -> list[Picture]:
    """MOVi's `video` or, in robots' episodes, the first camera by name."""
    features = _features(path, record)
    cameras = sorted(key for key in features if re.search("image|rgb", key) and "depth" not in key)
    for key in ("video", *cameras):
        if key in features and features[key].bytes_list.value:
            return pictures_of(features[key].bytes_list.value, f"a frame in {path}")
    raise WorldModelError(f"the records of {path} have no `video`, nor any other series of images")


def _masks(path: Path, record: _Record) -> list[Lazy]:
    masks = _features(path, record)["segmentations"].bytes_list.value
    return [partial(read_ids, mask, f"a mask in {path}") for mask in masks]


def _categories(path: Path, record: _Record) -> dict[int, int]:
    classes = _features(path, record)["instances/category"].int64_list.value
    return dict(enumerate(classes, 1))
