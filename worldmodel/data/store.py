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
    "clips": ("commands", "centres", "masks", "frames"),
    "play": ("commands", "visible", "appearance", "pose"),
}
TIMES = "times"  # A field that any clip may have beside those: the time of each frame, in seconds.
DESCRIPTION = "store.json"


class Store:
    """A cache on disk. A clip counts as present once its last field is written, so an interrupted run resumes by clip.

    Args:
        folder: An existing cache.
        kind: What it must be a cache of: a key of `FIELDS`.

    Attributes:
        fields: The names of each clip's arrays.
        meta: Its format, its kind and what it was made with.
    """

    def __init__(self, folder: Path, kind: str) -> None:
        self.folder = folder
        self.fields = FIELDS[kind]
        self.meta = read_json(folder / DESCRIPTION)
        if not isinstance(self.meta, dict) or self.meta.get("kind") != kind:
            raise WorldModelError(f"{folder} is not a cache of {kind}")
        if self.meta.get("format") != FORMAT:
            raise WorldModelError(f"{folder} is not a cache in format {FORMAT}; it may need a newer worldmodel")

    @staticmethod
    def kind(folder: Path) -> str | None:
        """Return what a folder caches, or None if it is not a cache."""
        meta = read_json(folder / DESCRIPTION) if (folder / DESCRIPTION).is_file() else None
        return meta["kind"] if isinstance(meta, dict) and str(meta.get("kind")) in FIELDS else None

    @classmethod
    def create(cls, folder: Path, kind: str, **made_with: Any) -> "Store":
        """Open a cache for writing. One that was made with anything else is refused."""
        claim(folder / DESCRIPTION, {"format": FORMAT, "kind": kind, **made_with})
        return cls(folder, kind)

    def path(self, clip: str, field: str) -> Path:
        """Return the file of one of a clip's arrays."""
        return self.folder / f"{clip}.{field}.npy"

    def clips(self) -> list[str]:
        """Return the names of the clips that are present, in order."""
        ending = f".{self.fields[-1]}.npy"
        return sorted(path.name.removesuffix(ending) for path in self.folder.glob(f"[!.]*{ending}"))

    def has(self, clip: str, field: str) -> bool:
        """Whether one of a clip's arrays has been written."""
        return self.path(clip, field).exists()

    def __contains__(self, clip: str) -> bool:
        return self.has(clip, self.fields[-1])

    def read(self, clip: str, field: str) -> np.ndarray:
        """Return one of a clip's arrays, memory-mapped and read-only."""
        try:
            return np.load(self.path(clip, field), mmap_mode="r")
        except (OSError, ValueError, EOFError) as error:
            raise WorldModelError(f"cannot read {self.path(clip, field)}: {error}") from error

    def frame_shape(self, field: str) -> tuple[int, ...]:
        """The least shape that holds a frame of this field from any clip. Clips may differ in their number of slots."""
        return largest_shape(self.read(clip, field).shape[1:] for clip in self.clips())

    def length(self, clip: str) -> int:
        """Return a clip's number of frames."""
        return len(self.read(clip, self.fields[-1]))

    def write_field(self, clip: str, field: str, array: np.ndarray) -> None:
        """Write one of a clip's arrays, whole or not at all."""
        with atomic(self.path(clip, field)) as partial:
            np.save(partial, array)

    def write(self, clip: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Write a clip. `arrays` has every field, and may have `TIMES`."""
        if TIMES in arrays:
            self.write_field(clip, TIMES, arrays[TIMES])
        for field in self.fields:
            self.write_field(clip, field, arrays[field])

    def remove(self, *clips: str) -> None:
        """Delete whatever the cache has of these clips."""
        for clip in clips:
            for field in (*reversed(self.fields), TIMES):
                self.path(clip, field).unlink(missing_ok=True)
