"""LA-CATER: OPNet's videos and RAM's folders of frames, each with its target's boxes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from worldmodel.data.clips import Boxes, Clip, Part
from worldmodel.data.readers.folders import files_clip
from worldmodel.data.readers.splits import split_named
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json, read_text

FPS, TARGET = 24, "small_gold_spl_metal_Spl_0"
LISTS = (
    "visibility_rate_gt_0",
    "visibility_rate_gt_30",
    "containment_annotations",
    "containment_with_move_annotations",
)


@lru_cache(len(LISTS))
def _lists(file: Path, _modified: int) -> dict[str, str]:
    return {name.strip(): frames for name, _, frames in (line.partition("\t") for line in read_text(file).splitlines())}


def _target(root: Path, video: str) -> Boxes:
    file = root / "labels" / f"{video}_bb.json"
    try:
        boxes, flags = np.array(read_json(file)[TARGET], float).reshape(-1, 4), []
        for name in LISTS:
            file = root / "containment_and_occlusions" / f"{name}.txt"
            frames = re.findall("[0-9]+", _lists(file, file.stat().st_mtime_ns)[video])
            flags.append(np.isin(np.arange(len(boxes)), np.array(frames, int)))
    except (KeyError, ValueError, TypeError, OSError) as error:
        raise WorldModelError(f"cannot read the target of {video} from {file}: {error}") from error
    return Boxes(boxes, *flags)


def labelled(clip: Clip, root: Path, video: str) -> Clip:
    """The clip with its target, if `root` is a split's folder that has its labels."""
    known = (root / "labels" / f"{video}_bb.json").is_file()
    return replace(clip, target=partial(_target, root, video)) if known else clip


def _listed(index: Path, root: Path) -> Iterator[Clip]:
    content, frames = read_json(index), defaultdict(list)
    try:
        for image in sorted(content["images"], key=lambda image: image["frame_id"]):
            frames[image["video_id"]].append(root / "frames" / image["file_name"])
        names = {video["id"]: Path(video["file_name"]).name.removesuffix(".avi") for video in content["videos"]}
    except (KeyError, TypeError) as error:
        raise WorldModelError(f"{index} is not an index of LA-CATER's frames: it lacks {error}") from error
    for number, name in names.items():
        yield labelled(replace(files_clip(frames[number], name), fps=FPS), root, name)


def parts(folder: Path) -> list[Part]:
    """The frames of a split's folder, where RAM's index lists them."""
    index = folder.absolute().parent / "annotations" / f"{folder.absolute().name}.json"
    if folder.absolute().name.endswith("_data") and (folder / "frames").is_dir() and index.is_file():
        return [Part(split_named(index.stem), partial(_listed, index, folder))]
    return []
