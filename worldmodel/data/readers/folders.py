"""Folders of frames, with masks beside them or in a twin folder, as in Kubric, STEVE, SlotDiffusion and DAVIS."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from worldmodel.data.clips import Clip, Lazy
from worldmodel.data.readers.masks import read_mask
from worldmodel.errors import WorldModelError
from worldmodel.files import digest
from worldmodel.images import read_image

TWINS = {"rgb": "seg", "JPEGImages": "Annotations", "images": "masks", "frames": "masks"}  # Frames' folder: masks'.
MASK = re.compile(r"(?:segmentation_|masks?_?)(?P<after>\d+)|.*?(?P<before>\d+)_mask(?:_(?P<object>\d+))?", re.I)
OTHER_LAYERS = re.compile(r"(depth|normal|forward_flow|backward_flow|object_coordinates)_\d+")  # Kubric's.


def frame_number(file: Path) -> int | None:
    return int(numbers[-1]) if (numbers := re.findall("[0-9]+", file.stem)) else None


def frame_files(images: Sequence[Path]) -> list[Path]:
    """Those of a folder's images that are frames."""
    frames = [file for file in images if not MASK.fullmatch(file.stem) and not OTHER_LAYERS.fullmatch(file.stem)]
    kinds = Counter(re.sub("[0-9]+", "#", file.stem.lower()) for file in frames)
    if len(series := [kind for kind, count in kinds.items() if count > 1]) > 1:
        raise WorldModelError(f"{images[0].parent} mixes the series {series[0]} and {series[1]}; give each a folder")
    if twice := [stem for stem, count in Counter(file.stem for file in frames).items() if count > 1]:
        raise WorldModelError(f"{images[0].parent} has two images named {twice[0]}; keep one for each frame")
    return frames


def _twin(folder: Path) -> Path | None:
    parts = folder.absolute().parts
    places = reversed([index for index, part in enumerate(parts) if part in TWINS])
    twins = (Path(*parts[:index], TWINS[parts[index]], *parts[index + 1 :]) for index in places)
    return next((twin for twin in twins if twin.is_dir()), None)


def _from_objects(files: dict[int, Path]) -> np.ndarray:
    """One binary mask per object. Where they cover the whole frame, the first is the background's."""
    layers = np.stack([read_mask(files[index]) > 0 for index in sorted(files)])
    ids = np.array(sorted(files)) + (not layers.any(0).all())
    return (layers * ids[:, None, None]).max(0)


def _masks(images: Sequence[Path], frames: Sequence[Path]) -> Iterator[Lazy | None]:
    whole, objects = dict[object, Path](), defaultdict[object, dict[int, Path]](dict)
    if twin := _twin(frames[0].parent):
        files = [file for file in twin.glob("[!.]*") if file.suffix.lower() == ".png"]
        whole = {frame_number(file): file for file in files} | {file.stem: file for file in files}
    for file in images:
        if found := MASK.fullmatch(file.stem):
            if found["object"]:
                objects[int(found["before"])][int(found["object"])] = file
            else:
                whole[int(found["before"] or found["after"])] = file
    for frame in frames:
        if (number := frame_number(frame)) in objects:
            yield partial(_from_objects, objects[number])
        else:
            mask = whole.get(frame.stem) or (None if number is None else whole.get(number))
            yield partial(read_mask, mask) if mask else None


def files_clip(frames: Sequence[Path], name: str) -> Clip:
    def content() -> str:
        if missing := [file for file in frames if not file.is_file()]:
            raise WorldModelError(f"{name} lacks its frame {missing[0]}")
        return digest(*frames)

    return Clip(name, lambda: (partial(read_image, file) for file in frames), content)


def folder_clip(images: Sequence[Path], name: str) -> Clip:
    """`images` are all of one folder's, in order."""
    frames = frame_files(images)
    return replace(files_clip(frames, name), masks=partial(_masks, images, frames))
