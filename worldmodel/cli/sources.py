"""Where the commands get their model and their clips."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch

from worldmodel.cli.settings import ScenesConfig, Settings
from worldmodel.data.caching import ClipSource, cache_features
from worldmodel.data.clips import Clip, Lazy
from worldmodel.data.readers import find_clips
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.folder import DEFAULT_MODEL
from worldmodel.model import CONTEXT, WorldModel
from worldmodel.perception.backbone import Backbone, BackboneConfig

Scene = tuple[np.ndarray, np.ndarray | None]


def refuse_sizes(arguments: Namespace) -> None:
    fixed = [word for word in arguments.overrides if word.lstrip("+").startswith(("perception", "dynamics", "walker"))]
    if fixed:
        raise WorldModelError(f"{fixed[0]} is a setting for training; a trained model keeps its own")


def load_model(arguments: Namespace, settings: Settings) -> WorldModel:
    """The model, whose own settings replace the defaults in `settings`."""
    refuse_sizes(arguments)
    check_choices(arguments)
    model = WorldModel.load(arguments.model or DEFAULT_MODEL, arguments.device, arguments.backbone, settings.permanence)
    settings.perception = model.perception.config
    settings.dynamics = model.dynamics.config if model.can_imagine else settings.dynamics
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


def clips(arguments: Namespace) -> Iterator[Clip]:
    """The clips of the data that `--split` and `--clip` choose, at most `--episodes` of them."""
    found = find_clips(arguments.data, arguments.split, arguments.fps, arguments.usual_split)
    chosen = (clip for clip in found if _is_named(clip.name, arguments.clip or "*"))
    if (first := next(chosen, None)) is None:
        raise WorldModelError(f"{arguments.data} has no clip{f' named {arguments.clip}' if arguments.clip else 's'}")
    return islice(chain([first], chosen), getattr(arguments, "episodes", None))


def _is_named(name: str, pattern: str) -> bool:
    """The pattern may leave out folders in front, and the suffix."""
    return bool(re.fullmatch(rf"(.*/)?{re.escape(pattern).replace(re.escape('*'), '.*')}(\.\w+)?", name, re.S))


def contexts(arguments: Namespace, model: WorldModel, count: int) -> Sequence[tuple[str, Lazy]]:
    """The names and last frames of `count` test scenes or clips. Data of a single clip gives it each time."""
    if arguments.data is None:
        seeds = range(arguments.seed, arguments.seed + count)
        return [(f"{arguments.scene} {n}", partial(_frames, partial(scene, arguments.scene, "test", n))) for n in seeds]
    found, size = list(islice(clips(arguments), count)), model.perception.config.backbone.size
    if 1 < len(found) < count:
        raise WorldModelError(f"{arguments.data} has {len(found)} clips, too few for {count} episodes")
    return [(clip.name, partial(clip.read, size, CONTEXT)) for clip in found] * (count // len(found))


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


def backbone_loader(arguments: Namespace, config: BackboneConfig, device: torch.device) -> Callable[[], Backbone]:
    return cache(lambda: Backbone(config, arguments.backbone).to(device))


def features(arguments: Namespace, config: ScenesConfig, backbone: Callable[[], Backbone], folder: Path) -> Store:
    """`--data` if it is a feature cache; otherwise its clips, or generated ones, cached in `folder`."""
    source: ClipSource
    if arguments.data is None:
        source = {name: partial(_frames, make) for name, make in scenes(config, arguments.seed).items()}
    elif Store.kind(arguments.data):
        return Store(arguments.data, "features")
    else:
        source = {clip.key(): partial(clip.steps, backbone().config.size) for clip in clips(arguments)}
    return cache_features(source, backbone(), folder)


def check_choices(arguments: Namespace) -> None:
    """The flags that choose among clips would otherwise be passed over in silence."""
    if arguments.data is None or Store.kind(arguments.data):
        counts_scenes = arguments.command in ("plan", "eval")
        flags = ["clip", "fps", *["split"] * (arguments.command != "eval"), *["episodes"] * (not counts_scenes)]
        if given := [flag for flag in flags if getattr(arguments, flag, None) is not None]:
            raise WorldModelError(f"--{given[0]} applies to clips, not to generated scenes, caches or environments")
