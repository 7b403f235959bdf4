"""From a command's flags to its model and its choice of clips."""

from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields
from functools import cache

import torch

from worldmodel.data.selection import Selection
from worldmodel.data.store import Store
from worldmodel.dynamics import DynamicsConfig
from worldmodel.errors import WorldModelError
from worldmodel.folder import DEFAULT_MODEL, bundled
from worldmodel.model import WorldModel
from worldmodel.perception.backbones import Backbone, BackboneConfig, build_backbone
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.settings import Settings, refuse_sizes

CONTINUOUS = "dynamics=ode"  # The override that asks for continuous dynamics,
CONTINUOUS_MODEL = "ode"  # and the bundled model that has them.


def load_model(arguments: Namespace, settings: Settings) -> WorldModel:
    """Load `--model`, which must have an encoder, and put its own settings in place of the defaults in `settings`.

    Without `--model` it is always a bundled one, whatever folders the user has.
    """
    refuse_sizes([word for word in arguments.typed if word != CONTINUOUS])
    check_choices(arguments)
    wants_continuous = CONTINUOUS in arguments.overrides
    name = arguments.model or (CONTINUOUS_MODEL if wants_continuous else DEFAULT_MODEL)
    model = WorldModel.load(arguments.model or bundled(name), arguments.device, arguments.backbone, settings.permanence)
    if model.encoder is None:
        raise WorldModelError(
            f"{name} has no encoder, so it cannot read frames; in Python, give your own encoder's `Slots` "
            "to its `plan`, `rollout` or `imagine`"
        )
    if wants_continuous and not model.require_dynamics().continuous:
        raise WorldModelError(
            f"{name} has discrete dynamics; see `worldmodel train dynamics {CONTINUOUS} --model {name}`"
        )

    if isinstance(model.encoder.config, PerceptionConfig):
        settings.perception = model.encoder.config
    if model.dynamics is not None and isinstance(model.dynamics.config, DynamicsConfig) and model.keeps_time:
        settings.dynamics = model.dynamics.config  # An agent's are not set through `dynamics`.
    return model


def selection(arguments: Namespace) -> Selection:
    """Return the clips that the flags choose."""
    flags = {field.name: getattr(arguments, field.name) for field in fields(Selection) if field.name in arguments}
    return Selection(**flags)


def backbone_loader(arguments: Namespace, config: BackboneConfig, device: torch.device) -> Callable[[], Backbone]:
    """Return a function that gives the backbone, and loads it on its first call."""
    return cache(lambda: build_backbone(config, arguments.backbone).to(device))


def check_choices(arguments: Namespace) -> None:
    """Refuse the flags that choose among clips where there are none, rather than pass over them in silence."""
    if arguments.data is not None and not Store.kind(arguments.data):
        return
    also_for_scenes = {"plan": ["episodes"], "eval": ["split", "episodes"], "analyse": ["split", "episodes"]}
    for flag in ("clip", "fps", "split", "episodes"):
        if getattr(arguments, flag, None) is not None and flag not in also_for_scenes.get(arguments.command, ()):
            raise WorldModelError(f"--{flag} applies to clips, not to generated scenes, caches or environments")
