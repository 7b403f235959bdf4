"""Video files and GIFs. One that ends before its header says it should is refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from io import SEEK_END
from itertools import islice
from pathlib import Path
from typing import IO

import av
import numpy as np
from av.container import InputContainer

from worldmodel.data.clips import Clip, Lazy
from worldmodel.errors import WorldModelError
from worldmodel.files import digest
from worldmodel.frames import FASTEST, MODEL_FPS, check_size

SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".gif", ".mpg", ".mpeg", ".mts", ".ogv", ".wmv", ".3gp")
Opener = Callable[[], IO[bytes]]


@contextmanager
def _opened(opener: Opener, name: object) -> Iterator[tuple[InputContainer, IO[bytes]]]:
    try:
        with opener() as file, av.open(file, mode="r") as container:
            if not container.streams.video:
                raise WorldModelError(f"{name} has no video stream")
            yield container, file
    except (av.FFmpegError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise WorldModelError(f"cannot read {name} as a video; it may be damaged or cut short: {reason}") from error


def _rate(container: InputContainer) -> float:
    """Browsers' and screen recorders' files state no rate, or their clock's. Then the first frames' times give it."""
    stream = container.streams.video[0]
    if stream.average_rate and stream.average_rate < FASTEST:
        return float(stream.average_rate)
    times = [packet.pts * packet.time_base for packet in islice(container.demux(stream), 120) if packet.pts is not None]
    return (len(times) - 1) / float(max(times) - min(times)) if len(set(times)) > 1 else MODEL_FPS


def _upright(frame: av.VideoFrame) -> np.ndarray:
    return np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))


def _decode(opener: Opener, name: object, fps: float) -> Iterator[Lazy]:
    with _opened(opener, name) as (container, file):
        stream, kind, count, end, whole = container.streams.video[0], container.format.name, 0, 0.0, True
        for packet in container.demux():
            if packet.pts is not None and packet.time_base:  # The sound may outlast the pictures.
                end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream:
                # AVI counts the frames that it drops, and numbers its packets accordingly.
                count = packet.dts + 1 if kind == "avi" and packet.dts is not None else count + (packet.size > 0)
                whole &= not packet.is_corrupt
                yield from (partial(_upright, frame) for frame in stream.decode(packet))
        if kind == "gif":
            file.seek(max(0, file.seek(0, SEEK_END) - 4096))
            whole &= file.read().rstrip(b"\0\r\n ").endswith(b"\0;")
        elif "matroska" in kind:
            whole &= (container.duration or 0) / av.time_base < end + max(0.1, 1.5 / fps)
        elif kind == "avi":
            whole &= count >= stream.frames
        else:
            whole &= count >= len(stream.index_entries)
        if not whole:
            raise WorldModelError(f"{name} is damaged or cut short, after {count} frames")


def stream_clip(opener: Opener, name: str, content: Callable[[], str], shown: object) -> Clip:
    """`shown` is what errors call it."""
    with _opened(opener, shown) as (container, _):
        check_size(container.streams.video[0].height, container.streams.video[0].width, shown)
        fps = _rate(container)
    return Clip(name, partial(_decode, opener, shown, fps), content, fps)


def video_clip(path: Path, name: str) -> Clip:
    return stream_clip(lambda: path.open("rb"), name, partial(digest, path), path)
