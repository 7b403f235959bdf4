"""Where the commands get their model and their clips."""

from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import fields
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import torch

from worldmodel.data.clips import Clip, Lazy
from worldmodel.data.generated import ScenesConfig, scene_frames
from worldmodel.data.selection import Selection
from worldmodel.data.store import Store
from worldmodel.dynamics import DynamicsConfig
from worldmodel.errors import WorldModelError
from worldmodel.folder import DEFAULT_MODEL, bundled
from worldmodel.frames import MODEL_FPS
from worldmodel.model import CONTEXT, WorldModel
from worldmodel.perception.backbones import Backbone, BackboneConfig, build_backbone
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.settings import Settings, refuse_sizes
from worldmodel.timing import step_rate

CONTINUOUS, CONTINUOUS_MODEL = "dynamics=ode", "ode"


class Context(NamedTuple):
    name: str
    read: Lazy  # Its last frames.
    fps: float = MODEL_FPS  # Of those.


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


def selection(arguments: Namespace) -> Selection:
    """Return the clips that the flags choose."""
    flags = {field.name: getattr(arguments, field.name) for field in fields(Selection) if field.name in arguments}
    return Selection(**flags)


def clips(arguments: Namespace) -> Iterator[Clip]:
    """The clips of the data that `--split` and `--clip` choose, at most `--episodes` of them."""
    return selection(arguments).clips()


def contexts(arguments: Namespace, model: WorldModel, count: int) -> Sequence[Context]:
    """Of `count` test scenes or clips. Data of a single clip gives it each time."""
    if arguments.data is None:
        seeds = range(arguments.seed, arguments.seed + count)
        return [Context(f"{arguments.scene} {n}", partial(scene_frames, arguments.scene, "test", n)) for n in seeds]
    found, size = list(islice(clips(arguments), count)), model.require_encoder().image_size
    if 1 < len(found) < count:
        raise WorldModelError(f"{arguments.data} has {len(found)} clips, too few for {count} episodes")
    return [Context(c.name, partial(c.read, size, CONTEXT), step_rate(c.fps)) for c in found] * (count // len(found))


def backbone_loader(arguments: Namespace, config: BackboneConfig, device: torch.device) -> Callable[[], Backbone]:
    return cache(lambda: build_backbone(config, arguments.backbone).to(device))


def features(
    arguments: Namespace, scenes: ScenesConfig, config: BackboneConfig, backbone: Callable[[], Backbone], folder: Path
) -> Store:
    """`--data` if it is a feature cache; otherwise its clips, or generated ones, cached in `folder`."""
    return selection(arguments).features(scenes, config, backbone, folder)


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
