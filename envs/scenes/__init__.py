"""Generated clips: `generate("thrown", "test", 0)` is always the same clip."""

import zlib
from typing import NamedTuple

import numpy as np

from envs.scenes.camera_effects import degrade
from envs.scenes.families import FAMILIES
from envs.scenes.stage import Stage

SPLITS = {"train": 0, "tune": 1, "test": 9}  # Random streams. In the last, seed 0 has the five objects of a star.
FPS = 12


class Scene(NamedTuple):
    frames: np.ndarray  # (T, size, size, 3) uint8
    masks: np.ndarray | None  # (T, size, size) uint8, 0 for the background; for scoring only


def generate(family: str, split: str, seed: int, frames: int = 24, size: int = 224, masks: bool = False) -> Scene:
    """Simulate and film one scene. The splits draw from separate random streams, so they share no scene."""
    if family not in FAMILIES:
        raise ValueError(f"unknown scene family {family!r}; choose from {', '.join(FAMILIES)}")
    if split not in SPLITS:
        raise ValueError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    rng = np.random.default_rng([zlib.crc32(family.encode()), SPLITS[split], seed])
    stage = Stage(rng)
    fill, effects = FAMILIES[family]
    fill(stage)
    images, labels = stage.film(frames, FPS, size, masks)
    return Scene(degrade(images, rng, effects) if effects else images, labels)
