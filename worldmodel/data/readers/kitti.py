"""KITTI-MOTS: the labels of a sequence's folder of frames, in their PNG or their text form."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from worldmodel.data.clips import IGNORED, Clip, Lazy
from worldmodel.data.readers.folders import files_clip, frame_number
from worldmodel.data.readers.masks import read_mask
from worldmodel.data.readers.runs import paint
from worldmodel.errors import WorldModelError
from worldmodel.files import read_text

FPS, IGNORE_REGION = 10, 10000
VALIDATION = (2, 6, 7, 8, 10, 13, 14, 16, 18)


def _labels(folder: Path) -> Path | None:
    """The test sequences have the same numbers as others, but no labels."""
    names = f"instances/{folder.name}", f"instances_txt/{folder.name}.txt"
    roots = [] if folder.parent.parent.name in ("testing", "test") else list(folder.parents)[1:4]
    return next((root / name for root in roots for name in names if (root / name).exists()), None)


def split_of(folder: Path) -> str | None:
    """The split of a sequence's folder; None if it is not one."""
    folder = folder.absolute()
    if not (re.fullmatch("[0-9]{4}", folder.name) and (folder.parent.name == "image_02" or _labels(folder))):
        return None
    if folder.parent.parent.name in ("testing", "test"):
        return "test"
    return "validation" if int(folder.name) in VALIDATION else "train"


def _from_png(file: Path) -> np.ndarray:
    ids = read_mask(file)
    return np.where(ids == IGNORE_REGION, IGNORED, ids)


def _masks(frames: Sequence[Path]) -> Iterator[Lazy | None]:
    labels = _labels(frames[0].absolute().parent)
    if labels and labels.is_dir():
        yield from (partial(_from_png, file) if (file := labels / f"{f.stem}.png").exists() else None for f in frames)
    elif labels:
        objects, size = defaultdict[int | None, dict[int, object]](dict), [1, 1]
        for row, line in enumerate(read_text(labels).strip().splitlines(), 1):
            try:
                *numbers, runs = line.split()
                frame, track, _, *size = map(int, numbers)
                height, width = size
            except ValueError as error:
                raise WorldModelError(f"line {row} of {labels} is not frame, id, class, height, width, RLE") from error
            objects[frame][IGNORED if track == IGNORE_REGION else track] = {"size": [height, width], "counts": runs}
        yield from (partial(paint, objects[frame_number(file)], size[0], size[1], labels) for file in frames)


def sequence_clip(frames: Sequence[Path], name: str) -> Clip:
    return replace(files_clip(frames, name), fps=FPS, masks=partial(_masks, frames))
