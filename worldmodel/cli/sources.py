"""Where the commands get their model and their clips."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch

from worldmodel.cli.settings import ScenesConfig, Settings
from worldmodel.data.caching import ClipSource, cache_features, file_source
from worldmodel.data.clips import read_clip
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.folder import DEFAULT_MODEL
from worldmodel.model import CONTEXT, WorldModel
from worldmodel.perception.backbone import Backbone, BackboneConfig

Scene = tuple[np.ndarray, np.ndarray | None]


def load_model(arguments: Namespace, settings: Settings) -> WorldModel:
    """The model, whose own settings replace the defaults in `settings`."""
    if fixed := [
        word for word in arguments.overrides if word.lstrip("+").startswith(("perception", "dynamics", "walker"))
    ]:
        raise WorldModelError(f"{fixed[0]} is a setting for training; a trained model keeps its own")
    model = WorldModel.load(arguments.model or DEFAULT_MODEL, arguments.device, arguments.backbone, settings.permanence)
    settings.perception, settings.dynamics = model.perception.config, model.dynamics.config
    return model


@contextmanager
def rendering() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:  # No OpenGL; an unknown family or split.
        raise WorldModelError(str(error)) from error


def scene(family: str, split: str, seed: int, frames: int = 24, masks: bool = False) -> Scene:
    with rendering():
        from envs.scenes import generate

        return generate(family, split, seed, frames, masks=masks)


def clip(arguments: Namespace, model: WorldModel, seed: int) -> np.ndarray:
    """The end of `--video`, or a test scene."""
    if arguments.video is None:
        return scene(arguments.scene, "test", seed)[0]
    return read_clip(arguments.video, model.perception.config.backbone.size, last=CONTEXT)


def scene_name(family: str, split: str, seed: int, frames: int) -> str:
    return f"{family}-{split}-{seed:05d}-{frames}f"


def scenes(config: ScenesConfig, first_seed: int, masks: bool = False) -> dict[str, Callable[[], Scene]]:
    return {
        scene_name(family, config.split, seed, frames): partial(scene, family, config.split, seed, frames, masks)
        for (family, frames), count in config.counts().items()
        for seed in range(first_seed, first_seed + count)
    }


def _frames(make: Callable[[], Scene]) -> np.ndarray:
    return make()[0]


def features(
    arguments: Namespace, config: ScenesConfig, backbone: BackboneConfig, folder: Path, device: torch.device
) -> Store:
    """`--data` if it is a feature cache; otherwise its clips, or generated ones, cached in `folder`."""
    source: ClipSource
    if arguments.data is None:
        source = {name: partial(_frames, make) for name, make in scenes(config, arguments.seed).items()}
    elif Store.kind(arguments.data):
        return Store(arguments.data, "features")
    else:
        source = file_source(arguments.data, backbone.size)
    return cache_features(source, Backbone(backbone, arguments.backbone).to(device), folder)
