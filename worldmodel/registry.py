"""The names under which a model folder records the kind of each part, so that reading one never runs its code."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Any, Generic, TypeVar

from torch import nn

from worldmodel.errors import WorldModelError

ENTRY_POINTS = "worldmodel.parts"
Module = TypeVar("Module", bound=nn.Module)
Kind = TypeVar("Kind", bound=type)


@dataclass
class NoConfig:
    """The settings of a part that has none."""


class Part(nn.Module):
    """A module that a model folder can hold. Its constructor takes its `config`, a dataclass of plain values."""

    config: Any

    def __init__(self, config: Any = None) -> None:
        super().__init__()
        self.config = NoConfig() if config is None else config


def _full_name(kind: type) -> str:
    """It stays the same when a class is defined again, as in a notebook."""
    return f"{kind.__module__}.{kind.__qualname__}"


class Registry(Generic[Module]):
    """The implementations of one interface, by name. `role` names the interface in error messages."""

    def __init__(self, role: str) -> None:
        self.role = role
        self._kinds: dict[str, tuple[type, type]] = {}

    def register(self, name: str, config: type = NoConfig) -> Callable[[Kind], Kind]:
        """Return a class decorator that makes the class known as `name`. `config` is its settings' dataclass."""

        def decorate(kind: Kind) -> Kind:
            if name in self._kinds and _full_name(self._kinds[name][0]) != _full_name(kind):
                raise WorldModelError(f"there is already a kind of {self.role} named {name}; choose another name")
            self._kinds[name] = (kind, config)
            return kind

        return decorate

    def _find(self, name: str) -> tuple[type, type]:
        if name not in self._kinds:
            for plugin in entry_points(group=ENTRY_POINTS, name=name):
                plugin.load()
        if name not in self._kinds:
            raise WorldModelError(
                f"there is no {self.role} named {name}; use {', '.join(self._kinds)}, "
                "or first import the module that registers it"
            )
        return self._kinds[name]

    def config_type(self, name: str) -> type:
        """Return the dataclass of a kind's settings."""
        return self._find(name)[1]

    def build(self, name: str, config: Any) -> Module:
        """Build an untrained part of this kind."""
        return self._find(name)[0](config)

    def name_of(self, part: Module) -> str:
        """Return the name under which a part's class is registered."""
        for name, (kind, _) in self._kinds.items():
            if type(part) is kind:
                return name
        raise WorldModelError(f"the {self.role} {type(part).__name__} must be registered before it can be saved")
