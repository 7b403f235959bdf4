"""A trained model on disk: `model.json`, and one safetensors file for each of its parts. Nothing in it is ever run."""

from collections.abc import Callable
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_type_hints

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from worldmodel.control.agent_model import AgentConfig, AgentModel
from worldmodel.data.caching import PREPROCESSING
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.forms import AnyDynamics, build_dynamics
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json, write_json
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.forms import AnyPerception, build_perception
from worldmodel.perception.permanence.walker import Walker, WalkerConfig
from worldmodel.weights import load_strictly, write_tensors

FORMAT = 1
BUNDLED = Path(__file__).parents[1] / "models"
DEFAULT_MODEL = "default"
T = TypeVar("T")


class Parts(NamedTuple):
    perception: AnyPerception | None
    dynamics: AnyDynamics | None
    agent: AgentModel | None = None
    walker: Walker | None = None


def locate(model: str | Path) -> Path:
    """The folder of a bundled model's name, or the folder given."""
    names = sorted(path.parent.name for path in BUNDLED.glob("*/model.json"))
    folder = BUNDLED / model if model in names else Path(model)
    if not (folder / "model.json").is_file():
        raise WorldModelError(f"no model at {model}; give a folder with a model.json, or one of: {', '.join(names)}")
    return folder


def _build(kind: type[T], values: dict[str, Any]) -> T:
    hints = get_type_hints(kind)
    return kind(
        **{key: _build(hints[key], value) if is_dataclass(hints[key]) else value for key, value in values.items()}
    )


def read_description(folder: Path) -> dict[str, Any]:
    description = read_json(folder / "model.json")
    if not isinstance(description, dict) or not {"format", "commands"} <= set(description):
        raise WorldModelError(f"the model.json of {folder} is not one of worldmodel's")
    if description["format"] != FORMAT:
        raise WorldModelError(f"{folder} is not a model in format {FORMAT}; it may need a newer worldmodel")
    return description


def read_parts(folder: Path) -> Parts:
    description = read_description(folder)

    def part(name: str, module: Callable[[Any], nn.Module], config: type) -> Any:
        if name not in description:
            return None
        try:
            built = module(_build(config, description[name]))
            path = folder / f"{name}.safetensors"
            load_strictly(built, load_file(path), path, f"the {name} that model.json describes")
        except (OSError, SafetensorError, RuntimeError, KeyError, TypeError, ValueError, AttributeError) as error:
            raise WorldModelError(f"the {name} of {folder} is damaged: {str(error).splitlines()[0]}") from error
        return built.eval().requires_grad_(False)

    return Parts(
        part("perception", build_perception, PerceptionConfig),
        part("dynamics", build_dynamics, DynamicsConfig),
        part("agent", AgentModel, AgentConfig),
        part("walker", Walker, WalkerConfig),
    )


def read_perception(model: str | Path) -> AnyPerception:
    if (perception := read_parts(locate(model)).perception) is None:
        raise WorldModelError(f"the model at {model} has no encoder")
    return perception


def write_parts(folder: Path, parts: Parts, *commands: str) -> None:
    """The commands join those that trained what the folder already holds."""
    earlier = read_description(folder)["commands"] if (folder / "model.json").exists() else []
    description: dict[str, Any] = {
        "format": FORMAT,
        "commands": list(dict.fromkeys([*earlier, *commands])),
        "preprocessing": {"resize": PREPROCESSING["resize"]} if parts.agent else PREPROCESSING,
    }
    for name, module in parts._asdict().items():
        if module is not None:
            description[name] = asdict(module.config)
            write_tensors(folder / f"{name}.safetensors", module.state_dict())
    write_json(folder / "model.json", description)
