"""YouTube-VIS 2019 and 2021, and HQ-YTVIS: a JSON file per split, which lists each video's annotated frames."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from worldmodel.data.clips import Clip, Lazy, Part
from worldmodel.data.readers.folders import files_clip
from worldmodel.data.readers.runs import paint
from worldmodel.data.readers.splits import split_named, split_within
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json

FPS = 6
INDEXES = ("train.json", "valid.json", "val.json", "test.json", "instances.json", "ytvis_hq-*.json")


def _image_roots(index: Path) -> list[Path]:
    """Where its frames may be. Those of every split of HQ-YTVIS are among the training images."""
    homes = index.parent, index.absolute().parent.parent
    roots = [home / split / "JPEGImages" for split in ("", index.stem, "train", "valid") for home in homes]
    return [root for root in roots if root.is_dir()]


def _masks(video: dict[str, Any], tracks: list[dict[str, Any]], index: Path) -> Iterator[Lazy]:
    shapes = [track.get("segmentations") or [] for track in tracks]
    if any(len(own) != len(video["file_names"]) for own in shapes):
        raise WorldModelError(f"in {index}, a track of video {video['id']} does not have one entry per frame")
    for frame in zip(*shapes, strict=True):
        objects = {number: shape for number, shape in enumerate(frame, 1) if shape}
        yield partial(paint, objects, video["height"], video["width"], index)


def _clips(index: Path) -> Iterator[Clip]:
    content, tracks, roots = read_json(index), defaultdict(list), _image_roots(index)
    try:
        for track in content.get("annotations") or ():
            tracks[track["video_id"]].append(track)
        for video in content["videos"]:
            first = Path(video["file_names"][0])
            if (root := next((root for root in roots if (root / first).is_file()), None)) is None:
                raise WorldModelError(f"{index} lists {first}, which is in no JPEGImages folder beside it")
            clip = files_clip([root / name for name in video["file_names"]], first.parent.name or str(video["id"]))
            own = tracks[video["id"]]
            classes = {number: track["category_id"] for number, track in enumerate(own, 1) if "category_id" in track}
            yield replace(clip, fps=FPS, masks=partial(_masks, video, own, index), categories=classes.copy)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise WorldModelError(f"{index} is not a YouTube-VIS index ({type(error).__name__}: {error})") from error


def index_part(index: Path) -> Part:
    return Part(split_within(index.stem) or split_named(index.absolute().parent.name), partial(_clips, index))


def parts(folder: Path) -> list[Part]:
    files = [file for place in ("", "annotations/") for name in INDEXES for file in sorted(folder.glob(place + name))]
    found: dict[str | None, Path] = {}
    for index in filter(_image_roots, files):
        if (other := found.setdefault(index_part(index).split, index)) != index:
            raise WorldModelError(f"both {other} and {index} list that split; give the one that you want as the data")
    return [index_part(index) for index in found.values()]
