"""Writing files so that an interrupted run never leaves half of one."""

import errno
import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from filelock import FileLock, Timeout

from worldmodel import ranks
from worldmodel.errors import WorldModelError

LOCK, PARTIAL = ".lock", re.compile(r"\.partial-[0-9a-f]{12}(\..*)?")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden neighbour of `path`, which replaces it once written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid4().hex[:12]}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, None):  # NumPy gives no number.
            raise
        raise WorldModelError(f"cannot write {path}; the disk may be full ({error.strerror or error})") from error
    finally:
        partial.unlink(missing_ok=True)


def _sweep_up(folder: Path) -> None:
    """Remove the half-written files of a run that was killed."""
    for inner in (folder, *folder.glob("features"), *folder.glob("work/*/")):
        for path in inner.glob(".partial-*"):
            if PARTIAL.fullmatch(path.name):
                path.unlink()


@contextmanager
def occupied(folder: Path) -> Iterator[None]:
    """Keep other runs out. The lock ends with its process, however that ends."""
    new = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    try:
        (lock := FileLock(folder / LOCK)).acquire(blocking=False)
    except Timeout as error:
        raise WorldModelError(f"another run is writing to {folder}; wait for it, or give another --out") from error
    try:
        _sweep_up(folder)
        yield
    finally:
        lock.release()
        with suppress(OSError):  # A run that wrote nothing leaves no folder.
            if new and all(path.name == LOCK for path in folder.iterdir()):
                (folder / LOCK).unlink(missing_ok=True)
                for path in new:
                    path.rmdir()


@contextmanager
def turn(folder: Path) -> Iterator[None]:
    """Wait until no other run is working on this folder. The ranks of one run go in together."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}{LOCK}")) if ranks.index() == 0 else nullcontext():
        ranks.wait()
        yield


def digest(*paths: Path) -> str:
    """A short mark of files' contents, for names that must change when the files do."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as content:
            hashlib.file_digest(content, lambda: total)
    return total.hexdigest()[:8]


def digest_names(names: Iterable[str]) -> str:
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]


def write_bytes(path: Path, content: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: object) -> None:
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())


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
