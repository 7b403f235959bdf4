"""A command's output folder."""

from argparse import Namespace
from collections.abc import Callable
from functools import wraps
from itertools import count
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np

from worldmodel import ranks
from worldmodel.cli.settings import Settings, as_yaml
from worldmodel.files import atomic, write_bytes, write_json
from worldmodel.frames import MODEL_FPS
from worldmodel.viz.report import Report, write_report
from worldmodel.viz.video import write_video

P = ParamSpec("P")
ALWAYS = ("result.json", "config.yaml", "report.html")


def leading(write: Callable[P, None]) -> Callable[P, None]:
    """Of several ranks, only the first writes results."""

    @wraps(write)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        if ranks.index() == 0:
            write(*args, **kwargs)

    return guarded


@leading
def set_aside(folder: Path, *names: str) -> None:
    """Move what an earlier run wrote to `previous/N`, so that nothing is overwritten."""
    if present := [folder / name for name in (*names, *ALWAYS) if (folder / name).exists()]:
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


@leading
def write_result(
    arguments: Namespace, settings: Settings, result: dict[str, Any], report: Report | None = None
) -> None:
    set_aside(arguments.out)
    write_bytes(arguments.out / "config.yaml", as_yaml(settings).encode())
    write_json(arguments.out / "result.json", {"command": arguments.command_line, **result})
    if report:
        write_report(arguments.out / "report.html", f"worldmodel {arguments.command}", arguments.command_line, report)
