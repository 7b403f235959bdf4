"""Generated clips: `generate("thrown", "test", 0)` is always the same clip."""

import zlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from worldmodel.envs.scenes.camera_effects import degrade
from worldmodel.envs.scenes.cones import Film
from worldmodel.envs.scenes.families import FAMILIES
from worldmodel.envs.scenes.stage import Stage
from worldmodel.envs.scenes.stickers import stickers

SPLITS = {"train": 0, "tune": 1, "test": 9}  # Random streams. In the last, seed 0 has the five objects of a star.
FPS = 12
FILMS = {"cones": False, "cones-moving": True}  # Long scenes with occlusions; whether the camera moves.


class Scene(NamedTuple):
    frames: np.ndarray  # (T, size, size, 3) uint8
    masks: np.ndarray | None  # (T, size, size) uint8, 0 for the background; for scoring only


def _stream(family: str, known: Collection[str], split: str, seed: int) -> np.random.Generator:
    """The splits draw from separate random streams, so they share no scene."""
    if family not in known:
        raise ValueError(f"unknown scene family {family!r}; choose from {', '.join(known)}")
    if split not in SPLITS:
        raise ValueError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    return np.random.default_rng([zlib.crc32(family.encode()), SPLITS[split], seed])


def film(family: str, split: str, seed: int) -> Film:
    """A scene of 300 frames at 24 fps, with amodal truth."""
    return Film(_stream(family, FILMS, split, seed), FILMS[family])


def generate(
    family: str, split: str, seed: int, frames: int = 24, size: int = 224, masks: bool = False, fps: int = FPS
) -> Scene:
    """Simulate and film one scene. Those in `FILMS` keep their own length, size and rate, and stickers their rate."""
    rng = _stream(family, [*FAMILIES, "stickers", *FILMS], split, seed)
    if family in FILMS:
        whole = Film(rng, FILMS[family])
        return Scene(whole.frames(every=2), whole.truth().masks[::2] if masks else None)
    if family == "stickers":
        pictures, owners = stickers(rng, frames, size)
        return Scene(degrade(pictures, rng, 1.0), owners if masks else None)
    stage = Stage(rng)
    fill, effects = FAMILIES[family]
    fill(stage)
    images, labels = stage.film(frames, fps, size, masks)
    return Scene(degrade(images, rng, effects) if effects else images, labels)


def categories(family: str, split: str, seed: int) -> dict[int, int]:
    """By the values of a scene's masks, the kind of each object's main part. Only `thrown` has kinds."""
    if family not in FAMILIES:
        return {}
    FAMILIES[family].fill(stage := Stage(_stream(family, FAMILIES, split, seed)))
    return {value: kind for value, kind in enumerate(stage.kinds, 1) if kind >= 0}
