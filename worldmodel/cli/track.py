"""`worldmodel track`."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import chain

import numpy as np
from tqdm import tqdm

from worldmodel.cli import sources
from worldmodel.cli.output import set_aside, write_result
from worldmodel.cli.settings import load_settings
from worldmodel.data.clips import MODEL_FPS, decode
from worldmodel.data.spool import spool
from worldmodel.errors import WorldModelError
from worldmodel.files import atomic
from worldmodel.viz.evidence import EvidencePlot
from worldmodel.viz.tracks import TrackPainter
from worldmodel.viz.video import write_video

FILES = ("tracks.npz", "tracks.mp4", "evidence.png")


def _frames(arguments: Namespace) -> tuple[Iterator[np.ndarray], float]:
    if arguments.video is None:
        return iter(sources.scene(arguments.scene, "test", arguments.seed)[0]), MODEL_FPS
    if (first := next(rest := decode(arguments.video), None)) is None:
        raise WorldModelError(f"{arguments.video} has no frames")
    return (frame for frame, _ in chain([first], rest)), first[1]


def run(arguments: Namespace) -> None:
    settings, (frames, fps) = load_settings(arguments.overrides), _frames(arguments)
    fps = fps if arguments.fps is None else arguments.fps
    tracked = sources.load_model(arguments, settings).stream(frames, fps)
    arrays, video, picture = (arguments.out / name for name in FILES)
    paint, plot, objects, held = TrackPainter(), EvidencePlot(), Counter[int](), Counter[int]()
    began, count = time.perf_counter(), 0

    def pages() -> Iterator[np.ndarray]:
        nonlocal count
        for frame, tracks in tqdm(tracked, "track", unit="frame"):
            add(tracks._asdict())
            plot.add(tracks)
            objects.update(np.flatnonzero(tracks.is_object).tolist())
            held.update(np.flatnonzero(tracks.held).tolist())
            count += 1
            yield paint(frame, tracks)
        set_aside(arguments.out, *FILES)  # Only now that the whole video has been read.

    with spool(arrays) as add:
        write_video(video, pages(), fps)
    with atomic(picture) as partial:
        plot.draw(fps, settings.permanence.evidence).save(partial)
    slots = [{"slot": slot, "frames": objects[slot], "frames_held": held[slot]} for slot in sorted(objects)]
    write_result(
        arguments, settings, {"frames": count, "fps": fps, "seconds": time.perf_counter() - began, "slots": slots}
    )
    print(f"{len(objects)} objects in {count} frames; {len(held)} hidden at some time")
    print(f"tracks: {arrays}\nvideo: {video}\nevidence: {picture}")
