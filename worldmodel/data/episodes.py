"""Logged episodes with actions: a folder of `.npz` files, or a Minari dataset."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from worldmodel.data.readers.arrays import read_array, stored
from worldmodel.environment import check_actions, is_image
from worldmodel.errors import WorldModelError
from worldmodel.files import digest
from worldmodel.frames import check_frames


class Episode(NamedTuple):
    frames: np.ndarray  # (T + 1, H, W, 3)
    actions: np.ndarray  # (T, ...): each leads from its frame to the next


class Log(NamedTuple):
    episodes: Mapping[str, Callable[[], Episode]]  # By a name that changes when the episode does.
    actions: Box


def _checked_actions(actions: np.ndarray, name: object) -> np.ndarray:
    if actions.dtype.kind not in "fiu" or not actions.ndim or not actions.size or not np.isfinite(actions).all():
        raise WorldModelError(f"the actions of {name} must be finite numbers, one row per step")
    return actions.reshape(len(actions), -1).astype(np.float32)


def _episode(frames: np.ndarray, actions: np.ndarray, name: object) -> Episode:
    """With as many actions as frames, the last action has no known outcome and is dropped."""
    if len(check_frames(frames, name)) - len(actions) not in (0, 1) or len(frames) < 2:
        raise WorldModelError(
            f"{name} has {len(frames)} frames and {len(actions)} actions; it needs one action per step"
        )
    return Episode(frames, _checked_actions(actions, name)[: len(frames) - 1])


def _read_file(path: Path) -> Episode:
    return _episode(read_array(path, "frames"), read_array(path, "actions"), path)


def _files(files: Mapping[str, Path]) -> Log:
    episodes, lows, highs = {}, [], []
    for name, path in files.items():
        actions = _checked_actions(read_array(path, "actions"), path)
        low, high = (stored(path, key) for key in ("action_low", "action_high"))
        lows.append(actions.min(0) if low is None else low.ravel())
        highs.append(actions.max(0) if high is None else high.ravel())
        if {len(lows[-1]), len(highs[-1]), actions.shape[1]} != {len(lows[0])}:
            raise WorldModelError(f"the actions and bounds of {path} must have the length {len(lows[0])}")
        episodes[f"{name}-{digest(path)}"] = partial(_read_file, path)
    return Log(episodes, check_actions(Box(np.min(lows, 0).astype("f"), np.max(highs, 0).astype("f")), "the data"))


def _read_minari(dataset: Any, index: int) -> Episode:
    episode = dataset[index]
    entries = episode.observations if isinstance(episode.observations, Mapping) else {"pixels": episode.observations}
    images = {key: value for key, value in entries.items() if isinstance(value, np.ndarray) and is_image(value[0])}
    if "pixels" not in images and len(images) != 1:
        raise WorldModelError("a Minari dataset must observe one RGB image, or name the one to use 'pixels'")
    return _episode(images.get("pixels", next(iter(images.values()))), episode.actions, f"episode {index}")


def _minari(folder: Path) -> Log:
    try:
        import minari

        dataset = minari.MinariDataset(folder)
    except ImportError as error:
        raise WorldModelError(
            f"{folder} is a Minari dataset; install the extra with `pip install '.[minari]'`"
        ) from error
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise WorldModelError(f"cannot read the Minari dataset {folder}: {error}") from error
    actions = check_actions(dataset.action_space, folder)
    stamp = digest(*(file for file in sorted(folder.rglob("*")) if file.is_file()))
    episodes = {f"{index:06d}-{stamp}": partial(_read_minari, dataset, index) for index in range(len(dataset))}
    return Log(episodes, Box(actions.low.ravel().astype("f"), actions.high.ravel().astype("f")))


def _is_episode(file: Path) -> bool:
    return file.name != "plan.npz" and stored(file, "actions") is not None


def read_log(path: Path) -> Log | None:
    """The episodes at a path, or None if it holds clips without actions."""
    for folder in (path / "data", path):
        if (folder / "metadata.json").is_file() and ((folder / "main_data.hdf5").exists() or (folder / "0").is_dir()):
            return _minari(folder)
    found = {file.relative_to(path).parts: file for file in sorted(path.rglob("*.[nN][pP][zZ]"))}
    files = {"+".join(parts): file for parts, file in found.items() if not any(part[0] == "." for part in parts)}
    files = {path.name: path} if path.suffix.lower() == ".npz" else files
    return _files(files) if any(_is_episode(file) for file in files.values()) else None
