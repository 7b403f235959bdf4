"""`worldmodel track`."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from worldmodel.cli import inputs, sources
from worldmodel.cli.output import check_out, set_aside, write_result
from worldmodel.data.clips import Clip
from worldmodel.data.spool import spool
from worldmodel.evaluation.summary import summarise
from worldmodel.files import atomic
from worldmodel.model import WorldModel
from worldmodel.results import Tracks
from worldmodel.settings import Settings
from worldmodel.timing import Frame
from worldmodel.viz.evidence import EvidencePlot
from worldmodel.viz.report import Report
from worldmodel.viz.tracks import TrackPainter
from worldmodel.viz.video import write_video

ARRAYS = "tracks.npz"
VIDEO = "tracks.mp4"
EVIDENCE = "evidence.png"
LONGEST_SIDE = 1280  # Larger frames are shrunk as they are read. The tracks keep the input's size.


class Identity(NamedTuple):
    """An object: its slot, and how many other objects had that slot before it."""

    slot: int
    reuses: int

    def __str__(self) -> str:
        return f"slot {self.slot}" + (f", object {self.reuses + 1}" if self.reuses else "")


def _identities(tracks: Tracks, chosen: np.ndarray) -> list[Identity]:
    return [Identity(int(slot), int(tracks.reuses[slot])) for slot in np.flatnonzero(chosen)]


class Tally:
    """What is kept of a video's tracks as they stream by."""

    def __init__(self) -> None:
        self.frames = 0
        self.frames_present = Counter[Identity]()
        self.frames_held = Counter[Identity]()
        self.evidence = EvidencePlot()

    def add(self, tracks: Tracks) -> None:
        """Take in one frame's tracks."""
        self.frames += 1
        self.frames_present.update(_identities(tracks, tracks.is_object))
        self.frames_held.update(_identities(tracks, tracks.held))
        self.evidence.add(tracks)


def _write_tracks(folder: Path, model: WorldModel, clip: Clip) -> Tally:
    """Write the arrays and the video while the clip is read, so that memory does not grow."""
    tally = Tally()
    paint = TrackPainter()

    def pages() -> Iterator[Frame]:
        tracked = model.stream(clip.frames(longest_side=LONGEST_SIDE), clip.fps)
        for frame, tracks in tqdm(tracked, "track", unit="frame"):
            add_row(tracks._asdict())
            tally.add(tracks)
            yield Frame.at(paint(frame, tracks), float(tracks.times), clip.fps)
        set_aside(folder, ARRAYS, VIDEO, EVIDENCE)  # Only now that the whole video has been read.

    with spool(folder / ARRAYS) as add_row:
        write_video(folder / VIDEO, pages(), clip.fps)
    return tally


def _track(arguments: Namespace, settings: Settings, model: WorldModel, clip: Clip) -> None:
    check_out(arguments)
    folder = arguments.out
    began = time.perf_counter()
    tally = _write_tracks(folder, model, clip)
    with atomic(folder / EVIDENCE) as partial:
        tally.evidence.draw(clip.fps, settings.permanence.evidence).save(partial)

    objects = sorted(tally.frames_present)
    result = {"frames": tally.frames, "fps": clip.fps, "seconds": time.perf_counter() - began}
    slots = [
        {"slot": one.slot, "frames": tally.frames_present[one], "frames_held": tally.frames_held[one]}
        for one in objects
    ]
    tables = {
        "Video": summarise([result | {"objects": len(objects)}]),
        "Frames on which each object is hidden": summarise([{str(one): tally.frames_held[one] for one in objects}]),
    }
    report = Report(folder / VIDEO, {"Each slot's evidence": (folder / EVIDENCE).read_bytes()}, tables)
    write_result(arguments, settings, result | {"slots": slots}, report)

    print(f"{len(objects)} objects in {tally.frames} frames; {len(tally.frames_held)} hidden at some time")
    for label, name in {"tracks": ARRAYS, "video": VIDEO, "evidence": EVIDENCE, "report": "report.html"}.items():
        print(f"{label}: {folder / name}")


def run(arguments: Namespace) -> None:
    """Track each clip. Where the data has several, each gets a folder of its own in the output folder."""
    settings = inputs.input_settings(arguments)
    model = sources.load_model(arguments, settings)
    with inputs.input_clips(arguments, settings, 1) as clips:
        first_two = list(islice(clips, 2))
        for clip in chain(first_two, clips):
            folder = arguments.out
            if len(first_two) > 1:
                folder = folder.joinpath(*(part for part in clip.name.split("/") if part != ".."))
            _track(Namespace(**vars(arguments) | {"out": folder}), settings, model, clip)
