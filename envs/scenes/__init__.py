"""Generated clips: `generate("thrown", "test", 0)` is always the same clip."""

import zlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from worldmodel.envs.scenes import cones
from worldmodel.envs.scenes.builder import SceneBuilder
from worldmodel.envs.scenes.camera_effects import degrade
from worldmodel.envs.scenes.cones import Film
from worldmodel.envs.scenes.families import FAMILIES
from worldmodel.envs.scenes.shapes import NO_KIND
from worldmodel.envs.scenes.stickers import sticker_clip

SPLITS = {"train": 0, "tune": 1, "test": 9}  # Random streams. In the last, seed 0 has the five objects of a star.
FPS = 12
FILMS = {"cones": False, "cones-moving": True}  # The long scenes with occlusions, and whether their camera moves.


class Scene(NamedTuple):
    """A generated clip, and its true masks if they were asked for."""

    frames: np.ndarray  # (T, H, W, 3) uint8
    masks: np.ndarray | None  # (T, H, W) uint8, 0 for the background; for scoring only


def _random_stream(family: str, split: str, seed: int, known_families: Collection[str]) -> np.random.Generator:
    """Each family and split draws from its own random stream, so the splits share no scene."""
    if family not in known_families:
        raise ValueError(f"unknown scene family {family!r}; choose from {', '.join(known_families)}")
    if split not in SPLITS:
        raise ValueError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
    return np.random.default_rng([zlib.crc32(family.encode()), SPLITS[split], seed])


def film(family: str, split: str, seed: int) -> Film:
    """Lay out a scene of one of `FILMS`: 300 frames at 24 fps, with amodal masks. Arguments are as in `generate`."""
    rng = _random_stream(family, split, seed, FILMS)
    return Film(rng, moving_camera=FILMS[family])


def generate(
    family: str, split: str, seed: int, frames: int = 24, size: int = 224, masks: bool = False, fps: int = FPS
) -> Scene:
    """Simulate and render one scene.

    The families in `FILMS` keep their own length, size and frame rate, and "stickers" keeps its own frame rate.

    Args:
        family: A key of `FAMILIES` or `FILMS`, or "stickers".
        split: "train", "tune" or "test".
        seed: The scene's number within its family and split.
        frames: The clip's length.
        size: The side of its square frames, in pixels.
        masks: Whether to render the true masks too.
        fps: Frames per simulated second.

    Returns:
        The frames and, if asked for, the masks.
    """
    rng = _random_stream(family, split, seed, [*FAMILIES, "stickers", *FILMS])
    if family in FILMS:
        long_scene = Film(rng, moving_camera=FILMS[family])
        stride = cones.FPS // FPS
        return Scene(long_scene.frames(every=stride), long_scene.truth().masks[::stride] if masks else None)

    if family == "stickers":
        images, labels = sticker_clip(rng, frames, size)
        return Scene(degrade(images, rng, strength=1.0), labels if masks else None)

    builder = SceneBuilder(rng)
    FAMILIES[family].build(builder)
    images, body_ids = builder.simulate(frames, fps, size, masks)
    if FAMILIES[family].camera_effects:
        images = degrade(images, rng, FAMILIES[family].camera_effects)
    return Scene(images, body_ids)


def categories(family: str, split: str, seed: int) -> dict[int, int]:
    """Map each value of a scene's masks to the kind of that object's main part, an index into `shapes.KINDS`.

    Only the objects of "thrown" have kinds. The arguments are as in `generate`.
    """
    if family not in FAMILIES:
        return {}
    builder = SceneBuilder(_random_stream(family, split, seed, FAMILIES))
    FAMILIES[family].build(builder)
    return {label: kind for label, kind in enumerate(builder.kinds, start=1) if kind != NO_KIND}
