"""MOVi by name. A shard is fetched when its first clip is needed."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from worldmodel.data.clips import Clip, Part
from worldmodel.data.readers import tfds
from worldmodel.data.readers.download import download

NAME = re.compile(r"(?P<name>movi_[a-f])(?:/(?P<size>128x128|256x256|512x512))?")
BUCKET = "https://storage.googleapis.com/kubric-public/tfds"
VERSION = "1.0.0"
DEFAULT_SIZE = "256x256"


def parts(name: str, size: str | None) -> list[Part]:
    """The splits of a dataset such as "movi_c", at a size such as "128x128"."""
    place = f"{name}/{size or DEFAULT_SIZE}/{VERSION}"
    mirror = os.environ.get("WORLDMODEL_MOVI_URL", BUCKET).rstrip("/")
    home = os.environ.get("WORLDMODEL_DATA") or Path.home() / ".cache" / "worldmodel"
    folder = Path(home).expanduser() / place

    def fetch(file: str) -> Path:
        return download(f"{mirror}/{place}/{file}", folder / file)

    def clips(split: str, shard_count: int) -> Iterator[Clip]:
        for index in range(shard_count):
            file = f"{name}-{split}.tfrecord-{index:05d}-of-{shard_count:05d}"
            yield from tfds.shard_clips(fetch(file), file)

    fetch(tfds.INFO)
    splits = tfds.shard_lengths(folder)
    # A split's name goes into file names, so it must be a plain word.
    return [Part(split, partial(clips, split, len(splits[split]))) for split in splits if split.isidentifier()]
