"""The schema of every setting, and its composition by Hydra from `configs/` and the command line."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from itertools import product
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from worldmodel.control.horizon import ControlConfig
from worldmodel.control.open_loop import PlanConfig
from worldmodel.data.generated import ScenesConfig
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.errors import WorldModelError
from worldmodel.files import read_text
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.walker import WalkerConfig
from worldmodel.training.config import AgentTraining, TrainingConfig

CONFIGS = (Path(__file__).parent / "_configs").resolve()
GROUPS = ("encoder", "dynamics", "preset", "cycle")


@dataclass
class SweepConfig:
    """The settings of `worldmodel sweep`."""

    seed: int = 0  # `--seed` and `--seeds` set it.
    clips: int = 40  # That are scored.
    dynamics: bool = False  # Also train and score dynamics on each encoder's slots.

    def __post_init__(self) -> None:
        if self.clips < 1:
            raise WorldModelError("a sweep needs at least one clip to score")


@dataclass
class Settings:
    """Every setting, by section. `load_settings` builds one from overrides, and `worldmodel info` prints them."""

    plan: PlanConfig = field(default_factory=PlanConfig)
    control: ControlConfig = field(default_factory=ControlConfig)
    scenes: ScenesConfig = field(default_factory=ScenesConfig)
    # Further clips for `train`. They teach the encoder and the walker, but not the foreground network or the dynamics.
    occlusions: ScenesConfig = field(default_factory=lambda: ScenesConfig(0, 0, 0, 0, 0, cones=32, cones_moving=24))
    permanence: PermanenceConfig = field(default_factory=PermanenceConfig)
    walker: WalkerConfig = field(default_factory=WalkerConfig)
    perception: PerceptionConfig = field(default_factory=PerceptionConfig)
    dynamics: DynamicsConfig = field(default_factory=DynamicsConfig)
    training: TrainingConfig = field(default_factory=TrainingConfig)
    agent: AgentTraining = field(default_factory=AgentTraining)
    sweep: SweepConfig = field(default_factory=SweepConfig)
    env: dict[str, Any] = field(default_factory=dict)  # Keyword arguments for `--env`.

    def __post_init__(self) -> None:
        if not self.scenes.counts():
            raise WorldModelError(f"scenes need at least one clip, not {self.scenes}")


def _for_hydra(word: str, has_env: bool) -> str:
    """With an environment, `env.key=value` and any plain `key=value` that is not ours is an argument for it."""
    key, _, value = word.partition("=")
    if not value.isascii() and value[0] not in "\"'[{":  # Hydra takes such letters only in quotes.
        word = f"{key}={json.dumps(value, ensure_ascii=False)}"
    if has_env and key.isidentifier() and key not in (*GROUPS, *Settings.__annotations__):
        return f"++env.{word}"
    return f"++{word}" if key.startswith("env.") else word


def _entries(values: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted key with its value, those of sections too."""
    for name, value in values.items():
        yield f"{prefix}{name}", value
        if isinstance(value, dict):
            yield from _entries(value, f"{prefix}{name}.")


def file_overrides(path: Path | None) -> list[str]:
    """Return a YAML file's settings, as they would be typed."""
    if path is None:
        return []
    try:
        values = OmegaConf.to_container(OmegaConf.create(read_text(path)))
    except (YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise WorldModelError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(values, dict):
        raise WorldModelError(f"{path} must hold `key: value` lines, not a list")
    return [
        f"{key}={value if key in GROUPS else json.dumps(value, ensure_ascii=False)}"
        for key, value in _entries(values)
        if not isinstance(value, dict)
    ]


def _misspelt(overrides: list[str]) -> str | None:
    """What is wrong with the first override whose key, or whose choice from a group, does not exist."""
    keys = [*GROUPS, *dict(_entries(asdict(Settings())))]
    for word in overrides:
        if word.startswith(("++env.", "~")):
            continue
        key, _, value = word.lstrip("+").partition("=")
        if key in GROUPS:
            options = sorted(file.stem for file in (CONFIGS / key).glob("[!_]*.yaml"))
            if value not in options and not value.startswith("{"):
                return f"{key} must be one of {', '.join(options)}, not {value}"
        elif key not in keys:
            in_a_section = [known for known in keys if known.endswith(f".{key}")]
            close = in_a_section[:3] or get_close_matches(key, keys, 1)
            hint = f"did you mean {' or '.join(close)}?" if close else "see `worldmodel info`"
            return f"there is no setting {key}; {hint}"
    return None


def load_settings(overrides: list[str], has_env: bool = False) -> Settings:
    """Return the default settings with overrides applied.

    Args:
        overrides: Words such as "plan.horizon=16", or "preset=tiny" for a file of `configs/`.
        has_env: Take any plain key that is not a setting as a keyword argument for the environment.
    """
    ConfigStore.instance().store("schema", Settings)
    words = [_for_hydra(word, has_env) for word in overrides]
    try:
        with initialize_config_dir(str(CONFIGS), version_base="1.3"):
            return cast(Settings, OmegaConf.to_object(compose("config", words)))
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        cause = error.__cause__ or error
        reason = _misspelt(words) or str(cause).splitlines()[0]
        key = getattr(cause, "full_key", None)
        raise WorldModelError(f"bad setting {key}: {reason}" if key else f"bad setting: {reason}") from error


def refuse_sizes(overrides: list[str]) -> None:
    """Refuse overrides of a model's architecture, where a trained model is used."""
    for word in overrides:
        if word.lstrip("+").startswith(("perception", "dynamics", "walker", "encoder=", "cycle=")):
            raise WorldModelError(f"{word} is a setting for training; a trained model keeps its own")


def with_preset(name: str, overrides: list[str]) -> list[str]:
    """Return the overrides with a command's own preset first, unless they name another."""
    return overrides if any(word.startswith("preset=") for word in overrides) else [f"preset={name}", *overrides]


def _choices(word: str) -> list[str]:
    """The overrides that one word of a sweep stands for."""
    (override,) = OverridesParser.create().parse_overrides([word])
    if not override.is_sweep_override():
        return [word]
    return [f"{override.get_key_element()}={value}" for value in override.sweep_string_iterator()]


def combinations(overrides: list[str]) -> Iterator[list[str]]:
    """Return the overrides of each run of a sweep such as `a=1,2 b=range(3)`."""
    try:
        choices = [_choices(word) for word in overrides]
    except HydraException as error:
        raise WorldModelError(f"bad sweep `{' '.join(overrides)}`: {str(error).splitlines()[0]}") from error
    return map(list, product(*choices))


def as_yaml(settings: Settings) -> str:
    """Return the settings as a file that `--config` reads."""
    return OmegaConf.to_yaml(settings)
