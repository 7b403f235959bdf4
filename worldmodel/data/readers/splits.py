"""The names that datasets give their splits, and choosing among them."""

import re
from collections.abc import Sequence

from worldmodel.data.clips import Part
from worldmodel.errors import WorldModelError

SPELLINGS = {"train": "train", "validation": "validation", "valid": "validation", "val": "validation", "test": "test"}
FALLBACKS = {"train": ["train"], "validation": ["validation", "test"]}


def split_named(name: str) -> str | None:
    """The split of a folder such as `val` or `train_data`."""
    return SPELLINGS.get(name.lower().removesuffix("_data"))


def split_within(name: str) -> str | None:
    """The split of a file such as `movi_c-validation-000003.tar`."""
    return next((SPELLINGS[word] for word in re.split("[-_.]", name.lower())[::-1] if word in SPELLINGS), None)


def choose(parts: Sequence[Part], asked: str | None, usual: str, data: object) -> list[Part]:
    """The split `asked` for. Otherwise the `usual` one or the only one, with whatever belongs to no split."""
    present = sorted({part.split for part in parts if part.split})
    wanted = [SPELLINGS.get(asked, asked)] if asked else FALLBACKS[usual] + present * (len(present) == 1)
    split = next((name for name in wanted if name in present), None)
    if split is None and (asked or present):
        others = f"choose from {', '.join(present)} with --split" if present else "it is not divided into splits"
        raise WorldModelError(f"{data} has no split named {wanted[0]}; {others}")
    return [part for part in parts if part.split == split or (part.split is None and not asked)]
