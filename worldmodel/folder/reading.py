"""Finding a model folder, and reading it."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from worldmodel import schema
from worldmodel.errors import WorldModelError
from worldmodel.files import read_json
from worldmodel.folder import migration
from worldmodel.folder.parts import DESCRIPTION, FORMAT, REGISTRIES, Parts, checksum, part_file, staged
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.weights import check_not_zeroed, check_weights_file, load_strictly, read_tensors

BUNDLED = Path(__file__).parents[1] / "models"
DEFAULT_MODEL = "default"
# What a description that is not ours raises.
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, RuntimeError)


def bundled(name: str) -> Path:
    """Return the folder of a bundled model, whatever the current folder holds."""
    return BUNDLED / name


def locate(model: str | Path | None) -> Path:
    """Return the model folder at a path or, failing that, the bundled model of this name. None is the default one."""
    if model is None:
        return bundled(DEFAULT_MODEL)
    folder = Path(model)
    if (folder / DESCRIPTION).is_file():
        return folder
    if (folder / "work").is_dir() or any(folder.glob("*.safetensors")):
        raise WorldModelError(f"{model} has no {DESCRIPTION}; if its training was interrupted, run that command again")
    names = sorted(path.parent.name for path in BUNDLED.glob(f"*/{DESCRIPTION}"))
    if model not in names:
        raise WorldModelError(f"no model at {model}; give a folder with a {DESCRIPTION}, or one of: {', '.join(names)}")
    return bundled(str(model))


def read_description(folder: str | Path) -> dict[str, Any]:
    """Return a folder's `model.json` with its parts laid out as in the present format. "format" is the stored one."""
    description = read_json(Path(folder) / DESCRIPTION)
    not_ours = WorldModelError(f"the {DESCRIPTION} of {folder} is not one of worldmodel's")
    if not isinstance(description, dict) or not isinstance(description.get("format"), int):
        raise not_ours
    if description["format"] not in (1, FORMAT):
        raise WorldModelError(f"{folder} is not a model in format 1 or {FORMAT}; it may need a newer worldmodel")
    if description["format"] == 1:
        try:
            description = migration.upgrade_description(description)
        except MALFORMED as error:
            raise not_ours from error

    parts = description.get("parts")
    has_parts = isinstance(parts, dict) and parts and set(parts) <= set(REGISTRIES)
    if not has_parts or not isinstance(description.get("commands"), list):
        raise not_ours
    return description


def _checked_tensors(folder: Path, name: str, sha256: str) -> dict[str, Tensor]:
    """A write that was interrupted after `model.json` leaves the tensors that it names in the staged file."""
    file = part_file(folder, name)
    for candidate in (file, staged(file)):
        if checksum(candidate) == sha256:
            return read_tensors(candidate)
    check_weights_file(file)
    raise WorldModelError(f"{file} is damaged or from another model: its checksum is not the one in {DESCRIPTION}")


def build_part(name: str, entry: dict[str, Any]) -> nn.Module:
    """Build the untrained part that an entry of `model.json` describes."""
    registry = REGISTRIES[name]
    with torch.random.fork_rng(devices=[]):  # Its initial weights are not to use up the caller's random numbers.
        return registry.build(entry["kind"], schema.from_record(registry.config_type(entry["kind"]), entry["config"]))


def _read_part(folder: Path, description: dict[str, Any], name: str) -> nn.Module:
    entry = description["parts"][name]
    part = build_part(name, entry)
    if description["format"] == 1:
        file, tensors = migration.read_part_tensors(folder, description, name)
        check_not_zeroed(part, tensors, file)
    else:
        file, tensors = part_file(folder, name), _checked_tensors(folder, name, entry["sha256"])
    load_strictly(part, tensors, file, f"the {name} that {DESCRIPTION} describes")
    return part.eval()


def read_parts(folder: str | Path) -> Parts:
    """Read a model folder of any released format. Its parts are on the CPU, in evaluation mode."""
    description = read_description(folder)
    parts: dict[str, Any] = {}
    for name in description["parts"]:
        try:
            parts[name] = _read_part(Path(folder), description, name)
        except MALFORMED as error:
            raise WorldModelError(f"the {name} of {folder} is damaged: {str(error).splitlines()[0]}") from error
    return Parts(**parts)


def read_encoder(model: str | Path | None) -> SlotEncoder:
    """Read the encoder of a model that `locate` finds."""
    encoder = read_parts(locate(model)).encoder
    if encoder is None:
        raise WorldModelError(f"the model at {model} has no encoder")
    return encoder
