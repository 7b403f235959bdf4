"""`worldmodel track`."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from worldmodel.cli import sources
from worldmodel.cli.output import check_out, set_aside, write_result
from worldmodel.data import generated
from worldmodel.data.spool import spool
from worldmodel.evaluation.summary import summarise
from worldmodel.files import atomic
from worldmodel.frames import MODEL_FPS
from worldmodel.model import WorldModel
from worldmodel.results import Tracks
from worldmodel.settings import Settings, load_settings
from worldmodel.viz.evidence import EvidencePlot
from worldmodel.viz.report import Report
from worldmodel.viz.tracks import TrackPainter
from worldmodel.viz.video import write_video

FILES = ("tracks.npz", "tracks.mp4", "evidence.png")
LONGEST_SIDE = 1280  # Larger frames are shrunk as they are read. The tracks keep the input's size.


class Identity(NamedTuple):
    """An object: its slot, and how many other objects had that slot before it."""

    slot: int
    reuses: int

    def __str__(self) -> str:
        return f"slot {self.slot}" + (f", object {self.reuses + 1}" if self.reuses else "")


def _identities(tracks: Tracks, chosen: np.ndarray) -> list[Identity]:
    return [Identity(int(slot), int(tracks.reuses[slot])) for slot in np.flatnonzero(chosen)]


def _track(
    arguments: Namespace, settings: Settings, model: WorldModel, frames: Iterable[np.ndarray], fps: float
) -> None:
    check_out(arguments)
    tracked = model.stream(frames, fps)
    arrays, video, picture = (arguments.out / name for name in FILES)
    paint, plot, objects, held = TrackPainter(), EvidencePlot(), Counter[Identity](), Counter[Identity]()
    began, count = time.perf_counter(), 0

    def pages() -> Iterator[np.ndarray]:
        nonlocal count
        for frame, tracks in tqdm(tracked, "track", unit="frame"):
            add(tracks._asdict())
            plot.add(tracks)
            objects.update(_identities(tracks, tracks.is_object))
            held.update(_identities(tracks, tracks.held))
            count += 1
            yield paint(frame, tracks)
        set_aside(arguments.out, *FILES)  # Only now that the whole video has been read.

    with spool(arrays) as add:
        write_video(video, pages(), fps)
    with atomic(picture) as partial:
        plot.draw(fps, settings.permanence.evidence).save(partial)
    slots = [{"slot": one.slot, "frames": objects[one], "frames_held": held[one]} for one in sorted(objects)]
    result = {"frames": count, "fps": fps, "seconds": time.perf_counter() - began}
    figures = {"Video": summarise([result | {"objects": len(objects)}])}
    figures["Frames on which each object is hidden"] = summarise([{str(one): held[one] for one in sorted(objects)}])
    report = Report(video, {"Each slot's evidence": picture.read_bytes()}, figures)
    write_result(arguments, settings, result | {"slots": slots}, report)
    print(f"{len(objects)} objects in {count} frames; {len(held)} hidden at some time")
    print(f"tracks: {arrays}\nvideo: {video}\nevidence: {picture}\nreport: {arguments.out / 'report.html'}")


def run(arguments: Namespace) -> None:
    """Where the data has several clips, each gets a folder of its own in the output folder."""
    settings = load_settings(arguments.overrides)
    model = sources.load_model(arguments, settings)
    if arguments.data is None:
        return _track(
            arguments, settings, model, generated.scene(arguments.scene, "test", arguments.seed)[0], MODEL_FPS
        )
    ahead = list(islice(clips := sources.clips(arguments), 2))
    for clip in chain(ahead, clips):
        inner = [part for part in clip.name.split("/") if part != ".."] if ahead[1:] else []
        own = Namespace(**vars(arguments) | {"out": arguments.out.joinpath(*inner)})
        _track(own, settings, model, clip.frames(longest_side=LONGEST_SIDE), clip.fps)
