"""Planning with an object-centric world model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from worldmodel.errors import WorldModelError

if TYPE_CHECKING:
    from worldmodel.agent import Agent
    from worldmodel.data.readers import find_clips
    from worldmodel.model import WorldModel
    from worldmodel.slots import Slots
    from worldmodel.training.api import train

__all__ = ["Agent", "Slots", "WorldModel", "WorldModelError", "find_clips", "train"]
_HOMES = {
    "Agent": "agent",
    "Slots": "slots",
    "WorldModel": "model",
    "find_clips": "data.readers",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    """Import the model, and torch with it, on first use, so that the command line's help answers at once."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"worldmodel.{_HOMES[name]}"), name)
