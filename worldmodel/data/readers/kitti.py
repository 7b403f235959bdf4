"""KITTI-MOTS: the labels of a sequence's folder of frames, in their PNG or their text form."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from worldmodel.data.clips import IGNORED, Clip, Lazy
from worldmodel.data.readers.folders import frame_number
from worldmodel.data.readers.masks import read_ids
from worldmodel.data.readers.runs import paint
from worldmodel.data.readers.stills import files_clip
from worldmodel.errors import WorldModelError
from worldmodel.files import read_text

FPS = 10
IGNORE_REGION = 10000
VALIDATION_SEQUENCES = (2, 6, 7, 8, 10, 13, 14, 16, 18)
MASK_FOLDER = "instances"
FRAME_FOLDERS = ("images", "image_02", "training", "data_tracking_image_2")  # What may lie beside the masks' folder.


def split_of(folder: Path) -> str | None:
    """The split of a sequence's folder, or None if it is not one."""
    folder = folder.absolute()
    if not re.fullmatch("[0-9]{4}", folder.name):
        return None
    if folder.parent.name != "image_02" and _find_labels(folder) is None:
        return None
    if _is_test_sequence(folder):
        return "test"
    return "validation" if int(folder.name) in VALIDATION_SEQUENCES else "train"


def sequence_clip(frames: Sequence[Path], name: str) -> Clip:
    """The clip of a sequence's frames, with its masks."""
    return replace(files_clip(frames, name), fps=FPS, masks=partial(_masks, frames))


def _is_test_sequence(folder: Path) -> bool:
    return folder.parent.parent.name in ("testing", "test")


def _find_labels(folder: Path) -> Path | None:
    """A sequence's folder of masks, or its text file. Test sequences have the numbers of others, but no labels."""
    if _is_test_sequence(folder):
        return None
    for root in folder.parents[1:4]:
        for labels in (root / MASK_FOLDER / folder.name, root / "instances_txt" / f"{folder.name}.txt"):
            if labels.exists():
                return labels
    return None


def _masks(frames: Sequence[Path]) -> Iterator[Lazy | None] | None:
    labels = _find_labels(frames[0].absolute().parent)
    if labels is None:
        return None
    return _png_masks(frames, labels) if labels.is_dir() else _text_masks(frames, labels)


def _png_masks(frames: Sequence[Path], folder: Path) -> Iterator[Lazy | None]:
    for frame in frames:
        file = folder / f"{frame.stem}.png"
        yield partial(_read_png, file) if file.exists() else None


def _read_png(file: Path) -> np.ndarray:
    ids = read_ids(file)
    return np.where(ids == IGNORE_REGION, IGNORED, ids)


def _text_masks(frames: Sequence[Path], file: Path) -> Iterator[Lazy]:
    objects_by_frame = defaultdict[int | None, dict[int, object]](dict)
    height = width = 1
    for row, line in enumerate(read_text(file).strip().splitlines(), 1):
        try:
            *numbers, runs = line.split()
            number, track, _, height, width = map(int, numbers)
        except ValueError as error:
            raise WorldModelError(f"line {row} of {file} is not frame, id, class, height, width, RLE") from error
        object_id = IGNORED if track == IGNORE_REGION else track
        objects_by_frame[number][object_id] = {"size": [height, width], "counts": runs}
    for frame in frames:
        yield partial(paint, objects_by_frame[frame_number(frame)], height, width, file)
