"""Writing a command's results into its output folder, where nothing is ever overwritten."""

from argparse import Namespace
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np

from worldmodel import outputs, ranks
from worldmodel.files import atomic, write_bytes, write_json
from worldmodel.settings import Settings, as_yaml
from worldmodel.viz.recording import Recording
from worldmodel.viz.report import Report, write_report
from worldmodel.viz.video import write_video

P = ParamSpec("P")
SUMMARIES = (outputs.RESULT, outputs.CONFIG, outputs.REPORT)  # They describe one run, so they move with its files.


def leading(write: Callable[P, None]) -> Callable[P, None]:
    """Of several ranks, only the first writes results."""

    @wraps(write)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> None:
        if ranks.index() == 0:
            write(*args, **kwargs)

    return guarded


def check_out(arguments: Namespace) -> None:
    """Refuse, before any work, a command whose results would overwrite a file of the user's."""
    names = [outputs.RESULT, outputs.CONFIG, *outputs.FILES.get(arguments.command, ())]
    wants_gif = getattr(arguments, "gif", False)
    outputs.check_free(arguments.out, [name for name in names if wants_gif or not name.endswith(".gif")])


@leading
def set_aside(folder: Path, *names: str) -> None:
    """Make way for these files: move what an earlier run wrote to `previous/N`, and reserve their names."""
    outputs.set_aside(folder, [*names, *SUMMARIES])
    outputs.reserve(folder, names)


def write_arrays(path: Path, **arrays: Any) -> None:
    """Write a compressed `.npz` file."""
    with atomic(path) as partial:
        np.savez_compressed(partial, **arrays)


def write_recording(arguments: Namespace, recording: Recording, **arrays: np.ndarray) -> Path:
    """Write `arrays` to `COMMAND.npz`, and a recording to `COMMAND.mp4` and, if asked, `COMMAND.gif`.

    Returns:
        The MP4's path.
    """
    arrays_file, video, gif = (arguments.out / f"{arguments.command}.{suffix}" for suffix in ("npz", "mp4", "gif"))
    set_aside(arguments.out, arrays_file.name, video.name, gif.name)
    write_arrays(arrays_file, **arrays)
    write_video(video, recording.pages, recording.fps)
    if arguments.gif:
        write_video(gif, recording.pages, recording.fps)
    return video


@leading
def write_result(
    arguments: Namespace, settings: Settings, result: dict[str, Any], report: Report | None = None
) -> None:
    """End a run: write `config.yaml`, `result.json` and any `report.html`, and record all its files as ours."""
    folder = arguments.out
    set_aside(folder, *SUMMARIES)
    write_bytes(folder / outputs.CONFIG, as_yaml(settings).encode())
    write_json(folder / outputs.RESULT, {"command": arguments.command_line, **result})
    if report:
        write_report(folder / outputs.REPORT, f"worldmodel {arguments.command}", arguments.command_line, report)
    outputs.seal(folder)
