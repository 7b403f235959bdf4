"""Folders of frames, with masks beside them or in a twin folder, as in Kubric, STEVE, SlotDiffusion and DAVIS."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from worldmodel.data.clips import Clip, Lazy, Picture
from worldmodel.data.readers.masks import merge_layers, read_mask
from worldmodel.data.readers.stills import files_clip
from worldmodel.errors import WorldModelError
from worldmodel.frames import HIGHEST_FPS

# By the name of a folder of frames: the folders beside it that may hold their masks, best first.
TWINS = {
    "rgb": ("seg",),
    "JPEGImages": ("Annotations", "Annotations_unsupervised", "Annotations_semantics"),
    "images": ("masks",),
    "frames": ("masks",),
}
MASK = re.compile(r"(?:segmentation_|masks?_?)(?P<after>\d+)|.*?(?P<before>\d+)_mask(?:_(?P<object>\d+))?", re.I)
OTHER_LAYERS = re.compile(r"(depth|normal|forward_flow|backward_flow|object_coordinates)_\d+")  # Kubric's.
NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
LONGEST_INTERVAL = 1  # Decimal names that are usually further apart than this are not taken for seconds.


def frame_number(file: Path) -> int | None:
    """The last number in a file's name."""
    numbers = re.findall("[0-9]+", file.stem)
    return int(numbers[-1]) if numbers else None


def folder_clip(images: Sequence[Path], name: str) -> Clip:
    """The clip in one folder's images, which are in counting order and may include masks."""
    frames = _frame_files(images)
    stamps = _decimal_stamps(frames)
    if stamps:
        frames = sorted(frames, key=stamps.__getitem__)
    clip = replace(files_clip(frames, name), masks=partial(_masks, images, frames, by_number=not stamps))
    return _with_times(clip, sorted(stamps.values())) if stamps else clip


def _frame_files(images: Sequence[Path]) -> list[Path]:
    """Those of a folder's images that are frames. They are refused if they have no one order."""
    folder = images[0].parent
    frames = [file for file in images if not MASK.fullmatch(file.stem) and not OTHER_LAYERS.fullmatch(file.stem)]
    patterns = Counter(NUMBER.sub("#", file.stem.lower()) for file in frames)
    series = [pattern for pattern, count in patterns.items() if count > 1]
    if len(series) > 1:
        raise WorldModelError(f"{folder} mixes the series {series[0]} and {series[1]}; give each a folder")
    repeated = [stem for stem, count in Counter(file.stem for file in frames).items() if count > 1]
    if repeated:
        raise WorldModelError(f"{folder} has two images named {repeated[0]}; keep one for each frame")
    return frames


def _decimal_stamps(frames: Sequence[Path]) -> dict[Path, float]:
    """Each frame's number, if they are told apart by a decimal such as `0.25`. Otherwise nothing."""
    numbers = [NUMBER.findall(file.stem) for file in frames]
    if len({len(own) for own in numbers}) != 1:
        return {}
    varying = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    if not varying:
        return {}
    texts = varying[0]
    stamps = [float(text) for text in texts]
    fractions = [text.partition(".")[2] for text in texts]
    if not any(fractions) or len(set(stamps)) < len(stamps) or _are_counters(fractions):
        return {}
    return dict(zip(frames, stamps, strict=True))


def _are_counters(fractions: Sequence[str]) -> bool:
    """Whether the digits after the point count on, as in `take1.9`, `take1.10`.

    Unpadded decimals do not end in a zero, and unpadded counters do not start with one.
    """
    longer = [digits for digits in fractions if len(digits) > 1]
    is_unpadded = len({len(digits) for digits in fractions}) > 1
    ends_in_zero = any(digits.endswith("0") for digits in longer)
    starts_with_zero = any(digits.startswith("0") for digits in longer)
    return is_unpadded and ends_in_zero and not starts_with_zero


def _with_times(clip: Clip, stamps: Sequence[float]) -> Clip:
    """The clip with these as its frames' times, if they can be seconds."""
    if not 1 / HIGHEST_FPS <= np.median(np.diff(stamps)) < LONGEST_INTERVAL:
        return clip

    def pictures() -> list[Picture]:
        return [Picture(picture.read, time) for picture, time in zip(clip.pictures(), stamps, strict=True)]

    return replace(clip, pictures=pictures, fps=(len(stamps) - 1) / (stamps[-1] - stamps[0]))


def _twin(folder: Path) -> Path | None:
    """The folder of masks whose path differs from this one's in one part, such as `Annotations/480p/bear`."""
    parts = folder.absolute().parts
    for index in reversed(range(len(parts))):
        for name in TWINS.get(parts[index], ()):
            twin = Path(*parts[:index], name, *parts[index + 1 :])
            if twin.is_dir():
                return twin
    return None


def _from_objects(files: dict[int, Path]) -> np.ndarray:
    """Ids (H, W) from one binary mask per object. Where they cover the whole frame, the first is the background's."""
    numbers = sorted(files)
    layers = np.stack([read_mask(files[number]) > 0 for number in numbers])
    shift = 0 if layers.any(0).all() else 1
    return merge_layers(layers, [number + shift for number in numbers])


def _masks(images: Sequence[Path], frames: Sequence[Path], by_number: bool) -> Iterator[Lazy | None]:
    """Each frame's mask: the one of the same name in the twin folder or, if `by_number`, one with its number."""
    twin = _twin(frames[0].parent)
    twin_files = [file for file in twin.glob("[!.]*") if file.suffix.lower() == ".png"] if twin else []
    named = {file.stem: file for file in twin_files}
    numbered = {frame_number(file): file for file in twin_files if by_number}
    per_object = defaultdict[int | None, dict[int, Path]](dict)
    for file in images:
        match = MASK.fullmatch(file.stem)
        if match and match["object"]:
            per_object[int(match["before"])][int(match["object"])] = file
        elif match:
            numbered[int(match["before"] or match["after"])] = file
    numbered.pop(None, None)

    for frame in frames:
        number = frame_number(frame)
        mask = named.get(frame.stem) or numbered.get(number)
        if number in per_object:
            yield partial(_from_objects, per_object[number])
        else:
            yield partial(read_mask, mask) if mask else None
