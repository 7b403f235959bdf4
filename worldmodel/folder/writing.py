"""Writing a model folder, so that an interruption at any point leaves the earlier model or the new one, whole."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from worldmodel.data.caching import PREPROCESSING
from worldmodel.errors import WorldModelError
from worldmodel.files import write_json
from worldmodel.folder import migration
from worldmodel.folder.parts import DESCRIPTION, FORMAT, REGISTRIES, Parts, checksum, part_file, staged
from worldmodel.folder.reading import MALFORMED, build_part, read_description
from worldmodel.registry import Part
from worldmodel.weights import write_tensors


def _settle(folder: Path, description: dict[str, Any]) -> None:
    """Move the staged files that a description names into place."""
    for name, entry in description["parts"].items():
        file = part_file(folder, name)
        if staged(file).exists() and checksum(staged(file)) == entry.get("sha256"):
            staged(file).replace(file)


def _stored_file(folder: Path, description: dict[str, Any], name: str) -> Path:
    return folder / migration.stored_file(description, name) if description["format"] == 1 else part_file(folder, name)


def _entry(name: str, part: Part) -> dict[str, Any]:
    """A part's kind and settings. It is refused unless reading could build it again from those."""
    registry = REGISTRIES[name]
    kind = registry.name_of(part)
    try:
        entry = json.loads(json.dumps({"kind": kind, "config": asdict(part.config)}))
        build_part(name, entry).load_state_dict(part.state_dict())
    except (*MALFORMED, WorldModelError) as error:
        raise WorldModelError(
            f"the {name} {kind} could not be read back. Its constructor must build it from its `config` alone, "
            f"which must be the dataclass of plain values that it is registered with: {' '.join(str(error).split())}"
        ) from error
    return entry


def check_vacant(folder: Path) -> None:
    """Refuse a folder in which writing a model could replace a file."""
    for file in (folder / DESCRIPTION, *(part_file(folder, name) for name in REGISTRIES)):
        if file.exists():
            raise WorldModelError(
                f"{folder} already holds a model's {file.name}; save into a new folder, or pass overwrite=True"
            )


def write_parts(folder: Path, parts: Parts, commands: Iterable[str] = ()) -> None:
    """Write a model in place of any that the folder holds.

    Args:
        folder: It is made if need be. Files that are not a model's are left alone.
        parts: Each must be of a registered class.
        commands: The command lines that trained it.
    """
    modules = {name: module for name, module in parts._asdict().items() if module is not None}
    if not modules:
        raise WorldModelError("the model has no parts, so there is nothing to save")
    entries = {name: _entry(name, module) for name, module in modules.items()}
    earlier_files: set[Path] = set()
    if (folder / DESCRIPTION).exists():
        earlier = read_description(folder)
        _settle(folder, earlier)
        earlier_files = {_stored_file(folder, earlier, name) for name in earlier["parts"]}

    description: dict[str, Any] = {
        "format": FORMAT,
        "commands": list(dict.fromkeys(commands)),
        "preprocessing": {"resize": PREPROCESSING["resize"]} if parts.adapter else PREPROCESSING,
        "parts": entries,
    }
    for name, module in modules.items():
        file = staged(part_file(folder, name))
        write_tensors(file, module.state_dict())
        entries[name]["sha256"] = checksum(file)
    write_json(folder / DESCRIPTION, description)

    _settle(folder, description)
    for file in earlier_files - {part_file(folder, name) for name in modules}:
        file.unlink(missing_ok=True)
