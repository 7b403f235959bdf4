"""A cache of per-clip arrays: `store.json`, and one memory-mapped `<clip>.<field>.npy` per clip and field."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from worldmodel.errors import WorldModelError
from worldmodel.files import atomic, claim, read_json
from worldmodel.slots import largest_shape

FORMAT = 1
FIELDS = {
    "features": ("pixels", "features"),
    "motion": ("labels",),
    "regions": ("objects", "single", "regions"),
    "collages": ("features", "pixels", "owners"),
    "grids": ("features", "cells", "regions"),
    "glances": ("looks", "points", "owners", "places", "sizes", "shown", "updated", "fresh"),
    "slots": ("active", "slots"),
    "truth": ("categories", "masks"),
    "boxes": ("boxes",),
    "play": ("commands", "visible", "appearance", "pose"),
}


class Store:
    """A clip counts as present once its last field is written, so an interrupted run resumes by clip."""

    def __init__(self, folder: Path, kind: str) -> None:
        self.folder, self.fields = folder, FIELDS[kind]
        self.meta = read_json(folder / "store.json")
        if not isinstance(self.meta, dict) or self.meta.get("kind") != kind:
            raise WorldModelError(f"{folder} is not a cache of {kind}")
        if self.meta.get("format") != FORMAT:
            raise WorldModelError(f"{folder} is not a cache in format {FORMAT}; it may need a newer worldmodel")

    @staticmethod
    def kind(folder: Path) -> str | None:
        """What a folder caches, or None if it is not a cache."""
        meta = read_json(folder / "store.json") if (folder / "store.json").is_file() else None
        return meta["kind"] if isinstance(meta, dict) and str(meta.get("kind")) in FIELDS else None

    @classmethod
    def create(cls, folder: Path, kind: str, **made_with: Any) -> "Store":
        """Open a cache for writing. One that was made with anything else is refused."""
        claim(folder / "store.json", {"format": FORMAT, "kind": kind, **made_with})
        return cls(folder, kind)

    def _path(self, clip: str, field: str) -> Path:
        return self.folder / f"{clip}.{field}.npy"

    def clips(self) -> list[str]:
        ending = f".{self.fields[-1]}.npy"
        return sorted(path.name.removesuffix(ending) for path in self.folder.glob(f"[!.]*{ending}"))

    def __contains__(self, clip: str) -> bool:
        return self._path(clip, self.fields[-1]).exists()

    def read(self, clip: str, field: str) -> np.ndarray:
        try:
            return np.load(self._path(clip, field), mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise WorldModelError(f"cannot read {self._path(clip, field)}: {error}") from error

    def frame_shape(self, field: str) -> tuple[int, ...]:
        """The least shape that holds a frame of this field from any clip. Clips may differ in their number of slots."""
        return largest_shape(self.read(clip, field).shape[1:] for clip in self.clips())

    def length(self, clip: str) -> int:
        return len(self.read(clip, self.fields[-1]))

    def write(self, clip: str, arrays: Mapping[str, np.ndarray]) -> None:
        for field in self.fields:
            with atomic(self._path(clip, field)) as partial:
                np.save(partial, arrays[field])

    def remove(self, *clips: str) -> None:
        for clip in clips:
            for field in reversed(self.fields):
                self._path(clip, field).unlink(missing_ok=True)
