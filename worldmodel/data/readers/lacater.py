"""LA-CATER: OPNet's videos and RAM's folders of frames, each with its target's boxes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from worldmodel.data.clips import Boxes, Clip, Part
from worldmodel.data.readers.splits import split_named
from worldmodel.data.readers.stills import files_clip
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json, read_text

FPS = 24
TARGET = "small_gold_spl_metal_Spl_0"  # The snitch.
# The files that list the frames on which each flag of `Boxes` holds, in its order.
FRAME_LISTS = (
    "visibility_rate_gt_0",
    "visibility_rate_gt_30",
    "containment_annotations",
    "containment_with_move_annotations",
)


def with_target(clip: Clip, video: Path) -> Clip:
    """The clip of a video such as `test_data/videos/NAME.avi`, with its target if its split has labels for it."""
    return _labelled(clip, video.absolute().parent.parent, video.stem)


def parts(folder: Path) -> list[Part]:
    """The clips of a split's folder of frames, if RAM's index lists them."""
    name = folder.absolute().name
    index = folder.absolute().parent / "annotations" / f"{name}.json"
    if name.endswith("_data") and (folder / "frames").is_dir() and index.is_file():
        return [Part(split_named(name), partial(_indexed_clips, index, folder))]
    return []


def _indexed_clips(index: Path, split_folder: Path) -> Iterator[Clip]:
    content = read_json(index)
    frames = defaultdict(list)
    try:
        for image in sorted(content["images"], key=lambda image: image["frame_id"]):
            frames[image["video_id"]].append(split_folder / "frames" / image["file_name"])
        names = {video["id"]: Path(video["file_name"]).name.removesuffix(".avi") for video in content["videos"]}
    except (KeyError, TypeError) as error:
        raise WorldModelError(f"{index} is not an index of LA-CATER's frames: it lacks {error}") from error
    for video_id, name in names.items():
        clip = replace(files_clip(frames[video_id], name), fps=FPS)
        yield _labelled(clip, split_folder, name)


def _boxes_file(split_folder: Path, video: str) -> Path:
    return split_folder / "labels" / f"{video}_bb.json"


def _labelled(clip: Clip, split_folder: Path, video: str) -> Clip:
    if not _boxes_file(split_folder, video).is_file():
        return clip
    return replace(clip, target=partial(_read_target, split_folder, video))


def _read_target(split_folder: Path, video: str) -> Boxes:
    file = _boxes_file(split_folder, video)
    try:
        boxes = np.array(read_json(file)[TARGET], float).reshape(-1, 4)
        flags = []
        for name in FRAME_LISTS:
            file = split_folder / "containment_and_occlusions" / f"{name}.txt"
            listed = _frame_lists(file, file.stat().st_mtime_ns)[video]
            frames = np.array(re.findall("[0-9]+", listed), int)
            flags.append(np.isin(np.arange(len(boxes)), frames))
    except (KeyError, ValueError, TypeError, OSError) as error:
        raise WorldModelError(f"cannot read the target of {video} from {file}: {error}") from error
    return Boxes(boxes, *flags)


@lru_cache(len(FRAME_LISTS))
def _frame_lists(file: Path, _modified: int) -> dict[str, str]:
    """By video, its comma-separated frame numbers. The time of the file's last change keeps the cache fresh."""
    lines = (line.partition("\t") for line in read_text(file).splitlines())
    return {video.strip(): frames for video, _, frames in lines}
