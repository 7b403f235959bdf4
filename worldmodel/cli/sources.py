"""Where the commands get their model and their clips."""

import re
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from worldmodel.cli.settings import ScenesConfig, Settings
from worldmodel.data.caching import ClipSource, cache_features
from worldmodel.data.clips import Clip, Lazy
from worldmodel.data.readers import find_clips, splits
from worldmodel.data.store import Store
from worldmodel.dynamics import DynamicsConfig
from worldmodel.errors import WorldModelError
from worldmodel.folder import DEFAULT_MODEL, bundled
from worldmodel.frames import MODEL_FPS
from worldmodel.model import CONTEXT, WorldModel
from worldmodel.perception.backbones import Backbone, BackboneConfig, build_backbone
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.timing import step_rate

Scene = tuple[np.ndarray, np.ndarray | None]
SceneKey = tuple[str, str, int, int]  # The family, the split, the seed and the number of frames.
CONTINUOUS, CONTINUOUS_MODEL = "dynamics=ode", "ode"


class Context(NamedTuple):
    name: str
    read: Lazy  # Its last frames.
    fps: float = MODEL_FPS  # Of those.


def refuse_sizes(overrides: list[str]) -> None:
    fixed = [
        word
        for word in overrides
        if word.lstrip("+").startswith(("perception", "dynamics", "walker", "encoder=", "cycle="))
    ]
    if fixed:
        raise WorldModelError(f"{fixed[0]} is a setting for training; a trained model keeps its own")


def load_model(arguments: Namespace, settings: Settings) -> WorldModel:
    """The model, whose own settings replace the defaults in `settings`. `dynamics=ode` asks for continuous dynamics."""
    continuous = CONTINUOUS in arguments.overrides
    refuse_sizes([word for word in arguments.typed if word != CONTINUOUS])
    check_choices(arguments)
    name = arguments.model or (CONTINUOUS_MODEL if continuous else DEFAULT_MODEL)
    model = WorldModel.load(arguments.model or bundled(name), arguments.device, arguments.backbone, settings.permanence)
    if continuous and not model.require_dynamics().continuous:
        raise WorldModelError(
            f"{name} has discrete dynamics; see `worldmodel train dynamics {CONTINUOUS} --model {name}`"
        )
    if isinstance(model.require_encoder().config, PerceptionConfig):
        settings.perception = model.require_encoder().config
    if model.dynamics is not None and isinstance(model.dynamics.config, DynamicsConfig) and model.keeps_time:
        settings.dynamics = model.dynamics.config
    return model


@contextmanager
def rendering() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:  # No OpenGL; an unknown family or split.
        raise WorldModelError(str(error)) from error


def scene(family: str, split: str, seed: int, frames: int = 24, masks: bool = False) -> Scene:
    with rendering():
        from worldmodel.envs.scenes import generate

        return generate(family, split, seed, frames, masks=masks)


def clips(arguments: Namespace) -> Iterator[Clip]:
    """The clips of the data that `--split` and `--clip` choose, at most `--episodes` of them."""
    found = find_clips(arguments.data, arguments.split, arguments.fps, arguments.usual_split)
    if hasattr(arguments, "held_out"):  # A sweep divides data that has no split to score on.
        found = splits.share(found, arguments.held_out)
    chosen = (clip for clip in found if _is_named(clip.name, arguments.clip or "*"))
    if (first := next(chosen, None)) is None:
        raise WorldModelError(f"{arguments.data} has no clip{f' named {arguments.clip}' if arguments.clip else 's'}")
    return islice(chain([first], chosen), getattr(arguments, "episodes", None))


def _is_named(name: str, pattern: str) -> bool:
    """The pattern may leave out folders in front, and the suffix."""
    return bool(re.fullmatch(rf"(.*/)?{re.escape(pattern).replace(re.escape('*'), '.*')}(\.\w+)?", name, re.S))


def contexts(arguments: Namespace, model: WorldModel, count: int) -> Sequence[Context]:
    """Of `count` test scenes or clips. Data of a single clip gives it each time."""
    if arguments.data is None:
        seeds = range(arguments.seed, arguments.seed + count)
        return [Context(f"{arguments.scene} {n}", partial(scene_frames, arguments.scene, "test", n)) for n in seeds]
    found, size = list(islice(clips(arguments), count)), model.require_encoder().image_size
    if 1 < len(found) < count:
        raise WorldModelError(f"{arguments.data} has {len(found)} clips, too few for {count} episodes")
    return [Context(c.name, partial(c.read, size, CONTEXT), step_rate(c.fps)) for c in found] * (count // len(found))


def scene_name(family: str, split: str, seed: int, frames: int) -> str:
    return f"{family}-{split}-{seed:05d}-{frames}f"


def scene_keys(config: ScenesConfig, first_seed: int) -> list[SceneKey]:
    counts = config.counts().items()
    return [(family, config.split, first_seed + n, frames) for (family, frames), count in counts for n in range(count)]


def scene_frames(family: str, split: str, seed: int, frames: int = 24) -> np.ndarray:
    return scene(family, split, seed, frames)[0]


def backbone_loader(arguments: Namespace, config: BackboneConfig, device: torch.device) -> Callable[[], Backbone]:
    return cache(lambda: build_backbone(config, arguments.backbone).to(device))


def features(
    arguments: Namespace, scenes: ScenesConfig, config: BackboneConfig, backbone: Callable[[], Backbone], folder: Path
) -> Store:
    """`--data` if it is a feature cache; otherwise its clips, or generated ones, cached in `folder`."""
    source: ClipSource
    if arguments.data is None:
        source = {scene_name(*key): partial(scene_frames, *key) for key in scene_keys(scenes, arguments.seed)}
    elif Store.kind(arguments.data):
        return Store(arguments.data, "features")
    else:
        source = {clip.key(): partial(clip.steps, config.size) for clip in clips(arguments)}
    return cache_features(source, config, backbone, folder)


def check_choices(arguments: Namespace) -> None:
    """The flags that choose among clips would otherwise be passed over in silence."""
    if arguments.data is None or Store.kind(arguments.data):
        counts_scenes = arguments.command in ("plan", "eval", "analyse")
        flags = [
            "clip",
            "fps",
            *["split"] * (arguments.command not in ("eval", "analyse")),
            *["episodes"] * (not counts_scenes),
        ]
        if given := [flag for flag in flags if getattr(arguments, flag, None) is not None]:
            raise WorldModelError(f"--{given[0]} applies to clips, not to generated scenes, caches or environments")
