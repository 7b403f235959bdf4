"""Generated scenes as a source of clips: which ones are made, their names in a cache, their frames and their labels."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from worldmodel.data.caching import ClipSource
from worldmodel.data.clips import NO_CATEGORY, Labels
from worldmodel.data.truth import LabelSource
from worldmodel.errors import WorldModelError
from worldmodel.frames import MASK_SIZE

Scene = tuple[np.ndarray, np.ndarray | None]  # The frames (T, H, W, 3) and, if asked for, the true masks (T, H, W).
SceneKey = tuple[str, str, int, int]  # The family, the split, the seed and the number of frames.


@dataclass
class ScenesConfig:
    """How many clips of each family `collect`, `cache` and `train` generate."""

    thrown: int = 528
    tabletop: int = 176
    assorted: int = 400  # Eight frames each.
    stickers: int = 320  # Six frames each.
    scenery: int = 176  # Two frames each, with no objects.
    novel: int = 0  # For testing: its shapes and textures are kept out of training.
    cones: int = 0  # 150 frames each,
    cones_moving: int = 0  # and the same with a moving camera.
    frames: int = 24
    split: str = "train"

    def counts(self) -> dict[tuple[str, int], int]:
        """By family and length, for the families that are asked for."""
        lengths = {
            "thrown": self.frames,
            "tabletop": self.frames,
            "assorted": 8,
            "stickers": 6,
            "novel": self.frames,
            "scenery": 2,
            "cones": 150,
            "cones_moving": 150,
        }
        return {
            (name.replace("_", "-"), frames): getattr(self, name)
            for name, frames in lengths.items()
            if getattr(self, name)
        }

    def __post_init__(self) -> None:
        if self.frames < 1 or min(self.counts().values(), default=0) < 0:
            raise WorldModelError(f"scenes need at least one frame, and no count below zero, not {self}")


@contextmanager
def rendering() -> Iterator[None]:
    """Report a missing OpenGL, or an unknown family or split, as a `WorldModelError`."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise WorldModelError(str(error)) from error


def scene(family: str, split: str, seed: int, frames: int = 24, masks: bool = False) -> Scene:
    """Render one scene."""
    with rendering():
        from worldmodel.envs.scenes import generate

        return generate(family, split, seed, frames, masks=masks)


def scene_frames(family: str, split: str, seed: int, frames: int = 24) -> np.ndarray:
    """Render one scene's frames (T, H, W, 3)."""
    return scene(family, split, seed, frames)[0]


def scene_labels(family: str, split: str, seed: int, frames: int) -> Labels:
    """Render one scene's true masks at the model's mask size, with the class of each object."""
    masks = scene(family, split, seed, frames, masks=True)[1]
    assert masks is not None
    with rendering():
        from worldmodel.envs.scenes import categories

        classes = categories(family, split, seed)
    size = (MASK_SIZE, MASK_SIZE)
    small = [cv2.resize(mask.astype(np.int32), size, interpolation=cv2.INTER_NEAREST_EXACT) for mask in masks]
    return Labels(np.stack(small), np.array([classes.get(value, NO_CATEGORY) for value in range(masks.max() + 1)]))


def scene_name(family: str, split: str, seed: int, frames: int) -> str:
    """Return a scene's name in a cache, or in a folder of clips."""
    return f"{family}-{split}-{seed:05d}-{frames}f"


def scene_keys(config: ScenesConfig, first_seed: int) -> list[SceneKey]:
    """List the scenes that `config` asks for. Each family's seeds count up from `first_seed`."""
    return [
        (family, config.split, seed, frames)
        for (family, frames), count in config.counts().items()
        for seed in range(first_seed, first_seed + count)
    ]


def frame_source(keys: Iterable[SceneKey]) -> ClipSource:
    """Return the scenes' frames by name, to be rendered on demand."""
    return {scene_name(*key): partial(scene_frames, *key) for key in keys}


def label_source(keys: Iterable[SceneKey]) -> LabelSource:
    """Return the scenes' labels by name, to be rendered on demand."""
    return {scene_name(*key): partial(scene_labels, *key) for key in keys}
