"""The parts that a model folder can hold, and their files."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import worldmodel.perception.encoders.builtin  # noqa: F401  It registers them.
from worldmodel.control.adapters import ADAPTERS, ActionAdapter
from worldmodel.control.costs import COSTS, Cost
from worldmodel.dynamics import DYNAMICS, Dynamics
from worldmodel.perception.encoders.base import ENCODERS, SlotEncoder
from worldmodel.perception.permanence.walker import Walker, WalkerConfig
from worldmodel.registry import Registry

FORMAT = 2
DESCRIPTION = "model.json"

WALKERS = Registry[Walker]("walker")
WALKERS.register("walker", WalkerConfig)(Walker)
REGISTRIES: dict[str, Registry[Any]] = {
    "encoder": ENCODERS,
    "dynamics": DYNAMICS,
    "walker": WALKERS,
    "adapter": ADAPTERS,
    "cost": COSTS,
}


class Parts(NamedTuple):
    """A model's parts. An agent is a model that has an adapter."""

    encoder: SlotEncoder | None = None
    dynamics: Dynamics | None = None
    walker: Walker | None = None
    adapter: ActionAdapter | None = None
    cost: Cost | None = None


def part_file(folder: Path, name: str) -> Path:
    """Return the file of a part's tensors."""
    return folder / f"{'perception' if name == 'encoder' else name}.safetensors"


def staged(file: Path) -> Path:
    """Return where a part's new tensors wait until `model.json` names them."""
    return file.with_name(f".next-{file.name}")


def checksum(file: Path) -> str | None:
    """Return the SHA-256 of a file, or None if there is no such file."""
    if not file.is_file():
        return None
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
