"""Logged episodes with actions: a folder of `.npz` files, or a Minari dataset."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Space

from worldmodel.data import logged_actions
from worldmodel.data.logged_actions import Bounds
from worldmodel.data.readers.arrays import array_names, read_array, stored
from worldmodel.environment import ObservationReader, check_actions
from worldmodel.environment.observations import entries
from worldmodel.errors import WorldModelError
from worldmodel.files import digest
from worldmodel.frames import check_frames

ACTIONS = ("actions", "action")
BOUNDS = ("action_low", "action_high")
# An array with one of these words in its name may hold actions, so its file is never taken for a plain clip.
ACTION_WORDS = re.compile(r"(?<![a-z])(action|act|command|cmd|control|ctrl)s?(?![a-z])", re.IGNORECASE)
EPISODE_ENDS = re.compile(r"(is_)?(terminal|terminated|termination|truncated|truncation|timeout|done|last)s?")


class Episode(NamedTuple):
    """One episode.

    Attributes:
        frames: uint8 RGB (T + 1, H, W, 3).
        actions: (T, ...), in the environment's units. Each leads from its frame to the next.
    """

    frames: np.ndarray
    actions: np.ndarray


class Log(NamedTuple):
    """Episodes that are read when they are needed.

    Attributes:
        episodes: A reader of each episode, by a name that changes when the episode does.
        actions: The flat actions' bounds.
        bounds_declared: Whether the log gives those bounds. Otherwise they are the extremes of its actions.
    """

    episodes: Mapping[str, Callable[[], Episode]]
    actions: Box
    bounds_declared: bool = True


def _frames(sequences: dict[str, Any], camera: str | None, space: Space[Any] | None, name: object) -> np.ndarray:
    """Read observations, given as a sequence (T, ...) per entry, as `Agent.act` would: uint8 RGB (T, H, W, 3)."""
    reader = ObservationReader(camera, space)
    arrays = {key: value for key, value in sequences.items() if isinstance(value, np.ndarray) and value.ndim >= 3}
    arrays = {key: value for key, value in arrays.items() if len(value)}
    try:
        first = reader.image({key: value[0] for key, value in arrays.items()})
        later = [reader.image({reader.camera: value}) for value in arrays[str(reader.camera)][1:]]
    except WorldModelError as error:
        raise WorldModelError(f"cannot read the frames of {name}: {error}") from error
    return check_frames(np.stack([first, *later]), name)


def _check_lengths(frames: np.ndarray, actions: np.ndarray, name: object) -> None:
    if len(frames) - len(actions) not in (0, 1) or len(frames) < 2:
        raise WorldModelError(
            f"{name} has {len(frames)} frames and {len(actions)} actions; it needs one action per step"
        )


def _episode(frames: np.ndarray, actions: np.ndarray) -> Episode:
    """With as many actions as frames, the last action has no known outcome and is dropped."""
    return Episode(frames, actions[: len(frames) - 1])


def _file_actions(path: Path) -> np.ndarray:
    """A file's actions (T, A)."""
    names = array_names(path)
    others = [name for name in names if ACTION_WORDS.search(name) and name not in BOUNDS]
    if others and not set(ACTIONS) & set(names):
        raise WorldModelError(
            f"{path} has no array named 'actions'; if {' or '.join(map(repr, others))} holds them, rename it"
        )
    return logged_actions.flat_actions(read_array(path, *ACTIONS), path)


def _file_bounds(path: Path, reached: Bounds) -> Bounds:
    """A file's bounds. Where it gives none, they are the extremes that its actions have `reached`."""
    bounds = []
    for key, default in zip(BOUNDS, reached, strict=True):
        given = stored(path, key)
        bounds.append(default if given is None else logged_actions.flat_bound(given, len(default), path))
    return Bounds(*bounds)


def _spans(path: Path, steps: int) -> list[slice]:
    """The frames of each episode in a file. Flags such as `terminals` mark the last step of each."""
    last = np.zeros(steps, bool)
    for name in filter(EPISODE_ENDS.fullmatch, array_names(path)):
        flags = read_array(path, name).ravel()
        if len(flags) >= steps:
            last |= flags[:steps].astype(bool)
    starts = [0, *(np.flatnonzero(last[:-1]) + 1).tolist()]
    if len(starts) == 1:
        return [slice(0, None)]
    spans = [slice(start, stop) for start, stop in pairwise([*starts, None])]
    return [span for span in spans if (span.stop or steps) - span.start >= 2]


def _read_file(path: Path, camera: str | None) -> Episode:
    """All the frames and all the actions of a file. `frames` is the camera if there is such an array."""
    names = array_names(path)
    if camera is None and "frames" in names:
        names = ["frames"]
    frames = _frames({name: read_array(path, name) for name in names}, camera, None, path)
    actions = _file_actions(path)
    _check_lengths(frames, actions, path)
    return Episode(frames, actions)


def _read_span(read_file: Callable[[Path], Episode], path: Path, span: slice) -> Episode:
    frames, actions = read_file(path)
    return _episode(frames[span], actions[span])


def _log_bounds(actions: Mapping[Path, np.ndarray], name: object) -> Box:
    """Check each file's actions (T, A) against the others' and against its bounds. Return the bounds of them all."""
    length = next(iter(actions.values())).shape[1]
    for path, own in actions.items():
        if own.shape[1] != length:
            raise WorldModelError(f"the actions and bounds of {path} must have the length {length}")
    everything = np.concatenate(list(actions.values()))
    logged_actions.check_continuous(everything, name)

    spread = np.ptp(everything, axis=0)
    bounds = []
    for path, own in actions.items():
        reached = logged_actions.extremes(own)
        bounds.append(_file_bounds(path, reached))
        logged_actions.check_within(reached, bounds[-1], spread, path)
    return check_actions(Box(*logged_actions.union(bounds)), name)


def _read_files(files: Mapping[str, Path], camera: str | None, name: object) -> Log:
    actions = {path: _file_actions(path) for path in files.values()}
    bounds = _log_bounds(actions, name)
    read_file = lru_cache(maxsize=1)(partial(_read_file, camera=camera))  # One file may hold many episodes.
    episodes = {}
    for file_name, path in files.items():
        stamp = digest(path)
        for span in _spans(path, len(actions[path])):
            part = f"-{span.start}" if span.start else ""
            episodes[f"{file_name}{part}-{stamp}"] = partial(_read_span, read_file, path, span)
    if not episodes:
        raise WorldModelError(f"{name} marks every step as an episode's end, so it has no episode of two frames")
    declared = any(set(BOUNDS) <= set(array_names(path)) for path in files.values())
    return Log(episodes, bounds, declared)


def _read_minari_episode(dataset: Any, index: int, camera: str | None, bounds: Bounds) -> Episode:
    episode = dataset[index]
    name = f"episode {index}"
    frames = _frames(entries(episode.observations), camera, dataset.observation_space, name)
    actions = logged_actions.flat_actions(episode.actions, name)
    _check_lengths(frames, actions, name)
    logged_actions.check_within(logged_actions.extremes(actions), bounds, bounds.high - bounds.low, name)
    return _episode(frames, actions)


def _read_minari(folder: Path, camera: str | None) -> Log:
    try:
        import minari

        dataset = minari.MinariDataset(folder)
    except ImportError as error:
        raise WorldModelError(
            f"{folder} is a Minari dataset; install the extra with `pip install '.[minari]'`"
        ) from error
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise WorldModelError(f"cannot read the Minari dataset {folder}: {error}") from error
    space = check_actions(dataset.action_space, folder)
    bounds = Bounds(space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32))
    stamp = digest(*(file for file in sorted(folder.rglob("*")) if file.is_file()))
    episodes = {
        f"{index:06d}-{stamp}": partial(_read_minari_episode, dataset, index, camera, bounds)
        for index in range(len(dataset))
    }
    return Log(episodes, Box(*bounds))


def _is_minari(folder: Path) -> bool:
    has_episodes = (folder / "main_data.hdf5").exists() or (folder / "0").is_dir()
    return has_episodes and (folder / "metadata.json").is_file()


def _npz_files(path: Path) -> dict[str, Path]:
    """The `.npz` file at a path, or those under it that are not hidden, by names without slashes."""
    if path.suffix.lower() == ".npz":
        return {path.name: path}
    files = {}
    for file in sorted(path.rglob("*.[nN][pP][zZ]")):
        parts = file.relative_to(path).parts
        if not any(part.startswith(".") for part in parts):
            files["+".join(parts)] = file
    return files


def _has_actions(file: Path) -> bool:
    """A single value, such as the class of the action in a clip, does not count. Nor do those imagined in a plan."""
    candidates = filter(ACTION_WORDS.search, array_names(file))
    return file.name != "plan.npz" and any(read_array(file, name).ndim for name in candidates)


def read_log(path: Path, camera: str | None = None) -> Log | None:
    """Return the episodes at a path, or None if it holds clips without actions.

    Args:
        path: A `.npz` file, a folder of them, or a Minari dataset's folder.
        camera: The name of the images to use, where there are several.

    Raises:
        WorldModelError: If the actions or their bounds are not those of continuous control.
    """
    for folder in (path / "data", path):
        if _is_minari(folder):
            return _read_minari(folder, camera)
    files = _npz_files(path)
    return _read_files(files, camera, path) if any(map(_has_actions, files.values())) else None
