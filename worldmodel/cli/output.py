"""A command's output folder."""

from argparse import Namespace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from worldmodel.cli.settings import Settings, as_yaml
from worldmodel.data.clips import MODEL_FPS
from worldmodel.files import atomic, write_json
from worldmodel.viz.video import write_video


def set_aside(folder: Path, *names: str) -> None:
    """Move what an earlier run wrote to `previous/N`, so that nothing is overwritten."""
    if present := [folder / name for name in (*names, "result.json", "config.yaml") if (folder / name).exists()]:
        shelf = next(path for number in count(1) if not (path := folder / "previous" / str(number)).exists())
        shelf.mkdir(parents=True)
        for path in present:
            path.rename(shelf / path.name)


def write_arrays(path: Path, **arrays: Any) -> None:
    with atomic(path) as partial:
        np.savez_compressed(partial, **arrays)


def write_recording(arguments: Namespace, pages: list[np.ndarray], **arrays: np.ndarray) -> Path:
    """`COMMAND.npz`, `COMMAND.mp4` and, if asked, `COMMAND.gif`. Returns the MP4's path."""
    arrays_file, video, gif = (arguments.out / f"{arguments.command}.{suffix}" for suffix in ("npz", "mp4", "gif"))
    set_aside(arguments.out, arrays_file.name, video.name, gif.name)
    write_arrays(arrays_file, **arrays)
    for path in (video, gif) if arguments.gif else (video,):
        write_video(path, pages, MODEL_FPS)
    return video


def write_result(arguments: Namespace, settings: Settings, result: dict[str, Any]) -> None:
    set_aside(arguments.out)
    write_json(arguments.out / "result.json", {"command": arguments.command_line, **result})
    with atomic(arguments.out / "config.yaml") as partial:
        partial.write_text(as_yaml(settings), encoding="utf-8")
