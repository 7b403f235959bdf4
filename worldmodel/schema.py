"""Dataclass settings as they are recorded in model folders, caches and work folders.

Those records are compared, and hashed, to tell whether stored work still fits. So a setting that is newer than
format 1 is declared with `added`, and stays out of the record while it has its default.
"""

from copy import deepcopy
from dataclasses import field, fields, is_dataclass
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from worldmodel.errors import WorldModelError

T = TypeVar("T")


def added(default: T) -> T:
    """Declare a dataclass field that format 1 lacks. Its default must give format 1's behaviour."""
    return field(default_factory=lambda: deepcopy(default), metadata={"unrecorded": default})


def _recorded_fields(config: Any) -> dict[str, Any]:
    values = {}
    for setting in fields(config):
        value = getattr(config, setting.name)
        if "unrecorded" not in setting.metadata or value != setting.metadata["unrecorded"]:
            values[setting.name] = value
    return values


def as_record(config: Any) -> dict[str, Any]:
    """Return a dataclass as nested dictionaries, without the added settings that have their default."""
    return {
        name: as_record(value) if is_dataclass(value) else value for name, value in _recorded_fields(config).items()
    }


def as_text(config: Any) -> str:
    """Return a dataclass's `repr`, without the added settings that have their default."""
    if not is_dataclass(config):
        return repr(config)
    entries = [f"{name}={as_text(value)}" for name, value in _recorded_fields(config).items()]
    return f"{type(config).__name__}({', '.join(entries)})"


def from_record(kind: type[T], record: dict[str, Any]) -> T:
    """Build the dataclass `kind` from nested dictionaries. Settings that they lack take their defaults."""
    hints: dict[str, Any] = get_type_hints(kind)
    values = {}
    for name, value in record.items():
        if name not in hints:
            raise WorldModelError(f"{kind.__name__} has no setting {name}; it may have been written by a newer version")
        values[name] = _as_declared(hints[name], value)
    return kind(**values)


def _as_declared(hint: Any, value: Any) -> Any:
    """Restore what JSON does not keep: dataclasses and tuples, also where they are optional."""
    for option in get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,):
        if isinstance(value, dict) and isinstance(option, type) and is_dataclass(option):
            return from_record(option, value)
        if isinstance(value, list) and tuple in (option, get_origin(option)):
            return tuple(value)
    return value
