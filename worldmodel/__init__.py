"""Planning with an object-centric world model."""

from typing import TYPE_CHECKING, Any

from worldmodel.errors import WorldModelError

if TYPE_CHECKING:
    from worldmodel.agent import Agent
    from worldmodel.model import WorldModel

__all__ = ["Agent", "WorldModel", "WorldModelError"]


def __getattr__(name: str) -> Any:
    """Import the model, and torch with it, on first use, so that the command line's help answers at once."""
    if name == "WorldModel":
        from worldmodel.model import WorldModel

        return WorldModel
    if name == "Agent":
        from worldmodel.agent import Agent

        return Agent
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
