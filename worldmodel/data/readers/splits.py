"""The names that datasets give their splits, and choosing among them."""

import re
from collections.abc import Iterable, Iterator, Sequence

from worldmodel.data.clips import Clip, Part
from worldmodel.errors import WorldModelError

SPELLINGS = {"train": "train", "validation": "validation", "valid": "validation", "val": "validation", "test": "test"}
HELD_OUT = ("validation", "test")
PREFERENCES = {"train": ("train",), "validation": HELD_OUT}  # By the usual split: those that may stand for it.
HOLD_OUT_EVERY = 5
# Such as `val`, `test_data` and LA-CATER's `train_data_part_2`.
SPLIT_FOLDER = re.compile(r"(?P<split>[a-z]+)(?:[-_](?:data|set))?(?:[-_]part[-_]?[0-9]+)?")


def split_named(name: str) -> str | None:
    """The split of a folder such as `val` or `train_data`."""
    match = SPLIT_FOLDER.fullmatch(name.lower())
    return SPELLINGS.get(match["split"]) if match else None


def split_within(name: str) -> str | None:
    """The split of a file such as `movi_c-validation-000003.tar`."""
    words = re.split("[-_.]", name.lower())
    return next((SPELLINGS[word] for word in reversed(words) if word in SPELLINGS), None)


def present_in(parts: Sequence[Part]) -> list[str]:
    """The names of the parts' splits, in alphabetical order."""
    return sorted({part.split for part in parts if part.split})


def choose(parts: Sequence[Part], asked: str | None, usual: str, data: object) -> list[Part]:
    """The parts to read.

    Args:
        parts: All that the data has.
        asked: The split that the user named. Only its parts are given.
        usual: "train" or "validation". If none was named, this split or the only one is given, with the parts that
            belong to no split. A held-out split never joins those for training.
        data: What errors call the data.
    """
    present = present_in(parts)
    if asked:
        split = SPELLINGS.get(asked, asked)
        if split not in present:
            raise _no_such_split(split, present, data)
        return [part for part in parts if part.split == split]

    unassigned = [part for part in parts if part.split is None]
    preferred = [split for split in PREFERENCES[usual] if split in present]
    only_held_out = usual == "train" and set(present) <= set(HELD_OUT)
    if not present or (only_held_out and unassigned):
        return unassigned
    if not preferred and len(present) > 1:
        raise _no_such_split(usual, present, data)
    split = (preferred or present)[0]
    return [part for part in parts if part.split in (split, None)]


def share(clips: Iterable[Clip], held_out: bool) -> Iterator[Clip]:
    """The clips that are `held_out` from data with no split to score on, or else the rest.

    One in five is held out, starting with the second, so that two clips are enough.
    """
    for index, clip in enumerate(clips):
        if (index % HOLD_OUT_EVERY == 1) == held_out:
            yield clip


def _no_such_split(split: str, present: Sequence[str], data: object) -> WorldModelError:
    advice = f"choose from {', '.join(present)} with --split" if present else "it is not divided into splits"
    return WorldModelError(f"{data} has no split named {split}; {advice}")
