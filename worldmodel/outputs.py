"""Which of the files in a folder our commands wrote.

Each output folder has a hidden manifest with the size and digest of every result in it. A file is ours while it
matches its entry, so one that the user has edited or replaced is theirs. Only ours are ever moved, and only ours are
passed over in a search for clips.
"""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from worldmodel.errors import WorldModelError
from worldmodel.files import digest, read_json, write_json

MANIFEST = ".worldmodel-outputs.json"
PREVIOUS = "previous"
RESULT, CONFIG, REPORT = "result.json", "config.yaml", "report.html"
# What each command may write beside its result and its config. Clips, caches and models are not listed: they resume.
FILES = {
    "plan": ("plan.npz", "plan.mp4", "plan.gif", REPORT),
    "predict": ("predict.npz", "predict.mp4", "predict.gif"),
    "track": ("tracks.npz", "tracks.mp4", "evidence.png", REPORT),
    "control": ("control.mp4", "control.gif", REPORT),
    "eval": ("eval.mp4", REPORT),
    "analyse": ("streams.png", "disagreement.png"),
    "sweep": ("table.md", "table.csv", "scores.png", "disagreement.png", "streams.png"),
}
RESERVED = "reserved"  # In place of a mark: the file is being written, or its run was killed.
COPY_SECONDS = 10  # By how much copying a folder may reorder the times of its files.

Manifest = dict[str, str]  # Each file's mark, by its name.


def written_in(folder: Path) -> set[str]:
    """The names of the files in a folder that our commands wrote, and that have not changed since."""
    return set(_entries(folder))


def check_free(folder: Path, names: Iterable[str]) -> None:
    """Refuse if writing these files would overwrite something that is not ours."""
    ours = written_in(folder)
    for name in names:
        if _is_taken(folder / name) and name not in ours:
            raise WorldModelError(
                f"{folder / name} would be overwritten, and is not an unchanged result of worldmodel; "
                "move it, or give another --out"
            )


def set_aside(folder: Path, names: Iterable[str]) -> None:
    """Move those of these files that are ours to the folder `previous/N`."""
    entries = _entries(folder)
    moved = {name: entries[name] for name in names if name in entries}
    if not moved:
        return
    shelves = (folder / PREVIOUS / str(number) for number in count(1))
    shelf = next(path for path in shelves if not path.exists())
    write_json(shelf / MANIFEST, moved)
    write_json(folder / MANIFEST, entries)  # A folder without one is known by its result, which may be about to move.
    for name in moved:
        (folder / name).rename(shelf / name)


def reserve(folder: Path, names: Iterable[str]) -> None:
    """Announce files that are about to be written, so that they are ours even if the run is killed.

    The name of a file that is the user's is not reserved. Call `seal` when the files are written.
    """
    entries = _entries(folder)
    reserved = {name: mark for name, mark in _read_manifest(folder).items() if mark == RESERVED}
    reserved |= {name: RESERVED for name in names if name in entries or not _is_taken(folder / name)}
    write_json(folder / MANIFEST, entries | reserved)


def seal(folder: Path) -> None:
    """Record the reserved files as they are, and free the names of those that were not written."""
    if RESERVED in _read_manifest(folder).values():
        entries = _entries(folder)
        marks = {name: _mark(folder / name) if mark == RESERVED else mark for name, mark in entries.items()}
        write_json(folder / MANIFEST, marks)


def _is_taken(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _mark(file: Path) -> str:
    return f"{file.stat().st_size} {digest(file)}"


def _read_manifest(folder: Path) -> Manifest:
    """What the manifest says. One that is missing or damaged claims nothing."""
    with suppress(WorldModelError):
        manifest = read_json(folder / MANIFEST)
        if isinstance(manifest, dict):
            return manifest
    return {}


def _entries(folder: Path) -> Manifest:
    """The marks of the files that are there, and ours."""
    if not (folder / MANIFEST).exists():
        return {file.name: _mark(file) for file in _unlisted_results(folder)}
    present = {name: mark for name, mark in _read_manifest(folder).items() if (folder / name).is_file()}
    return {name: mark for name, mark in present.items() if mark in (RESERVED, _mark(folder / name))}


def _unlisted_results(folder: Path) -> list[Path]:
    """Our files in a folder of version 0.1, which kept no manifest.

    Its results, with those under `previous/`, name the commands that ran there. A file is ours if one of them writes
    it, and it is no newer than the last result, which a run writes at its end.
    """
    home = folder.parent.parent if folder.parent.name == PREVIOUS else folder
    results = [home / RESULT, *home.glob(f"{PREVIOUS}/*/{RESULT}")]
    commands = {file: _command_of(file) for file in results}
    runs = {file: command for file, command in commands.items() if command}
    if (home / "work" / "sweep.json").is_file():  # A sweep's results are in the folders of its runs.
        runs |= dict.fromkeys([*home.glob(f"runs/*/*/{RESULT}"), *home.glob("table.csv")], "sweep")
    if not runs:
        return []

    names = {CONFIG, *(name for command in runs.values() for name in FILES.get(command, ()))}
    if _command_of(folder / RESULT) or runs.get(folder / "table.csv") == "sweep":
        names.add(RESULT)
    finished = max(file.stat().st_mtime for file in runs) + COPY_SECONDS
    files = [folder / name for name in sorted(names)]
    return [file for file in files if file.is_file() and file.stat().st_mtime <= finished]


def _command_of(result: Path) -> str | None:
    """The command that wrote a result, such as "plan". None if the file is not a result of ours."""
    with suppress(WorldModelError, KeyError, TypeError, ValueError):
        program, command, *_ = shlex.split(str(read_json(result)["command"]))
        if program == "worldmodel":
            return command
    return None
