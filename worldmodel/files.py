"""Reading and writing files so that an interrupted run never leaves half of one, and two runs never meet."""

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

LOCK = ".lock"
PARTIAL = re.compile(r"\.partial-[0-9a-f]{12}(\..*)?")  # The name of a file that `atomic` has not finished.
LISTED_CHANGES = 5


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


def _remove_partial_files(folder: Path) -> None:
    """Remove the half-written files of a run that was killed."""
    for inner in (folder, *folder.glob("features"), *folder.glob("work/*/")):
        for path in inner.glob(".partial-*"):
            if PARTIAL.fullmatch(path.name):
                path.unlink()


@contextmanager
def occupied(folder: Path) -> Iterator[None]:
    """Create a folder, and refuse other runs that want it. The lock ends with its process, however that ends."""
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout as error:
        raise WorldModelError(f"another run is writing to {folder}; wait for it, or give another --out") from error
    try:
        _remove_partial_files(folder)
        yield
    finally:
        lock.release()
        with suppress(OSError):  # A run that wrote nothing leaves no folder.
            if created and all(path.name == LOCK for path in folder.iterdir()):
                (folder / LOCK).unlink(missing_ok=True)
                for path in created:
                    path.rmdir()


@contextmanager
def turn(folder: Path) -> Iterator[None]:
    """Wait until no other run is working on this folder. The ranks of one run go in together."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock_file = folder.with_name(f".{folder.name}{LOCK}")
    with FileLock(lock_file) if ranks.index() == 0 else nullcontext():
        ranks.wait()
        yield


def digest(*paths: Path) -> str:
    """Return a short hash of files' contents, for names that must change when the files do."""
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as content:
            hashlib.file_digest(content, lambda: total)
    return total.hexdigest()[:8]


def digest_names(names: Iterable[str]) -> str:
    """Return a short hash of a sequence of names, which depends on their order."""
    return hashlib.sha256("\n".join(names).encode()).hexdigest()[:16]


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole or not at all, creating its folder if need be."""
    with atomic(path) as partial:
        partial.write_bytes(content)


def write_json(path: Path, content: object) -> None:
    """Write indented JSON, whole or not at all."""
    write_bytes(path, (json.dumps(content, indent=2) + "\n").encode())


def read_json(path: Path) -> Any:
    """Read a JSON file, or raise a `WorldModelError` that says why it cannot be read."""
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise WorldModelError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise WorldModelError(f"{path} is not valid JSON: {error}") from error


def _differences(old: Any, new: Any, key: str = "") -> list[str]:
    """Describe each setting that differs between two nested records. `key` is the dotted path to them."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{key} was {old}, is now {new}"]
    changes = []
    for name in old | new:
        changes += _differences(old.get(name), new.get(name), f"{key}.{name}" if key else name)
    return changes


def claim(path: Path, settings: dict[str, Any]) -> None:
    """Record the settings of a resumable folder in `path`, or refuse if it was begun with others."""
    if not path.exists():
        write_json(path, settings)
        return
    as_stored = json.loads(json.dumps(settings))  # Tuples become lists.
    changes = _differences(read_json(path), as_stored)
    if changes:
        raise WorldModelError(
            f"{path.parent} was made with other settings ({'; '.join(changes[:LISTED_CHANGES])}); use a new folder"
        )


def read_text(path: Path) -> str:
    """Read UTF-8 text, with or without a byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise WorldModelError(f"{path} is not UTF-8 text") from error
