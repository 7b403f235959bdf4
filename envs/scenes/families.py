"""The families of simulated scenes. Each is a function that adds a random scene to a builder."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from worldmodel.envs.scenes import sliding, throwing
from worldmodel.envs.scenes.builder import SceneBuilder


class Family(NamedTuple):
    """How to build a family's scenes, and how much to degrade their frames."""

    build: Callable[[SceneBuilder], None]
    camera_effects: float  # Their strength, from 0 to 1.


FAMILIES = {
    "tabletop": Family(sliding.tabletop, camera_effects=0.3),
    "thrown": Family(throwing.thrown, camera_effects=1.0),
    "novel": Family(partial(throwing.thrown, assets=throwing.NOVEL_ASSETS), camera_effects=1.0),
    "assorted": Family(sliding.assorted, camera_effects=0.0),
    "scenery": Family(throwing.scenery, camera_effects=1.0),
}
