"""Writing files so that an interrupted run never leaves half of one."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from worldmodel.errors import WorldModelError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour of `path`, which replaces it once written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def digest(*paths: Path) -> str:
    """A short mark of files' contents, for names that must change when the files do."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as content:
            hashlib.file_digest(content, lambda: total)
    return total.hexdigest()[:8]


def digest_names(names: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]


def write_json(path: Path, content: object) -> None:
    with atomic(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise WorldModelError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise WorldModelError(f"{path} is not valid JSON: {error}") from error


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for name in {**old, **new} for line in _differences(old.get(name), new.get(name), f"{key}.{name}")]
    return [] if old == new else [f"{key[1:]} was {old}, is now {new}"]


def claim(path: Path, settings: dict[str, Any]) -> None:
    """Record the settings of a resumable folder in `path`, or refuse if it was begun with others."""
    if not path.exists():
        write_json(path, settings)
    elif changes := _differences(read_json(path), json.loads(json.dumps(settings))):
        raise WorldModelError(
            f"{path.parent} was made with other settings ({'; '.join(changes[:5])}); use a new folder"
        )


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise WorldModelError(f"{path} is not UTF-8 text") from error
