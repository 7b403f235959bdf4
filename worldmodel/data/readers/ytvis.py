"""YouTube-VIS 2019 and 2021, and HQ-YTVIS: a JSON file per split, which lists each video's annotated frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from worldmodel.data.clips import Clip, Lazy, Part
from worldmodel.data.readers.runs import paint
from worldmodel.data.readers.splits import split_named, split_within
from worldmodel.data.readers.stills import files_clip
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json

FPS = 6  # Every fifth frame of 30 is annotated.
INDEXES = ("train.json", "valid.json", "val.json", "test.json", "instances.json", "ytvis_hq-*.json")

Entry = dict[str, Any]  # A video or an object's track, as an index has it.


def index_part(index: Path) -> Part:
    """The clips that an index lists."""
    split = split_within(index.stem) or split_named(index.absolute().parent.name)
    return Part(split, partial(_clips, index))


def parts(folder: Path) -> list[Part]:
    """The splits whose indexes are in a folder or in its `annotations`, and whose frames are at hand."""
    indexes: dict[str | None, Path] = {}
    for place in (folder, folder / "annotations"):
        candidates = [file for pattern in INDEXES for file in sorted(place.glob(pattern))]
        for index in filter(_image_roots, candidates):
            split = index_part(index).split
            if split in indexes:
                raise WorldModelError(
                    f"both {indexes[split]} and {index} list that split; give the one that you want as the data"
                )
            indexes[split] = index
    return [index_part(index) for index in indexes.values()]


def _image_roots(index: Path) -> list[Path]:
    """Where an index's frames may be. Those of every split of HQ-YTVIS are among the training images."""
    homes = (index.parent, index.absolute().parent.parent)
    roots = [home / split / "JPEGImages" for split in ("", index.stem, "train", "valid") for home in homes]
    return [root for root in roots if root.is_dir()]


def _clips(index: Path) -> Iterator[Clip]:
    content = read_json(index)
    roots = _image_roots(index)
    try:
        tracks_by_video = defaultdict(list)
        for track in content.get("annotations") or ():
            tracks_by_video[track["video_id"]].append(track)
        for video in content["videos"]:
            yield _clip(video, tracks_by_video[video["id"]], roots, index)
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise WorldModelError(f"{index} is not a YouTube-VIS index ({type(error).__name__}: {error})") from error


def _clip(video: Entry, tracks: Sequence[Entry], roots: Sequence[Path], index: Path) -> Clip:
    first_frame = Path(video["file_names"][0])
    root = next((root for root in roots if (root / first_frame).is_file()), None)
    if root is None:
        raise WorldModelError(f"{index} lists {first_frame}, which is in no JPEGImages folder beside it")
    frames = [root / name for name in video["file_names"]]
    clip = files_clip(frames, first_frame.parent.name or str(video["id"]))
    classes = {number: track["category_id"] for number, track in enumerate(tracks, 1) if "category_id" in track}
    return replace(clip, fps=FPS, masks=partial(_masks, video, tracks, index), categories=classes.copy)


def _masks(video: Entry, tracks: Sequence[Entry], index: Path) -> Iterator[Lazy]:
    shapes_by_track = [track.get("segmentations") or [] for track in tracks]
    if any(len(shapes) != len(video["file_names"]) for shapes in shapes_by_track):
        raise WorldModelError(f"in {index}, a track of video {video['id']} does not have one entry per frame")
    for shapes in zip(*shapes_by_track, strict=True):
        objects = {number: shape for number, shape in enumerate(shapes, 1) if shape}
        yield partial(paint, objects, video["height"], video["width"], index)
