"""Video files and GIFs, through FFmpeg. One that ends before its header says it should is refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from io import SEEK_END
from itertools import islice
from pathlib import Path
from typing import IO

import av
from av.container import InputContainer

from worldmodel.data.clips import Clip, Picture
from worldmodel.data.readers.video_frames import FrameConverter
from worldmodel.errors import WorldModelError
from worldmodel.files import digest
from worldmodel.frames import HIGHEST_FPS, MODEL_FPS, check_size

# A file with one of these is taken for a video, and is named if it cannot be read.
SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".mkv", ".webm", ".avi", ".divx", ".gif", ".flv"),
    *(".mpg", ".mpeg", ".vob", ".mts", ".m2ts", ".m2t", ".mxf", ".ogv", ".ogm", ".wmv", ".rmvb", ".y4m"),
)
# Formats of which FFmpeg makes a video stream, though they hold text, a still image or a list of other files.
NOT_VIDEOS = ("tty", "image2", "ico", "hls", "dash", "concat")
PACKETS_FOR_RATE = 120  # Timed to find the rate of a video that states none.
GIF_TAIL = 4096  # The bytes at a GIF's end in which its end mark is sought.
DURATION_SLACK, DURATION_SLACK_FRAMES = 0.1, 1.5  # By how many seconds, or frames, a stated duration may be too long.

Opener = Callable[[], IO[bytes]]


def video_clip(path: Path, name: str) -> Clip:
    """The clip in a video file."""
    return stream_clip(lambda: path.open("rb"), name, partial(digest, path), path)


def stream_clip(opener: Opener, name: str, fingerprint: Callable[[], str], label: object) -> Clip:
    """The clip in the file that `opener` opens. `label` is what errors call it."""
    with _open_video(opener, label) as (container, _):
        stream = container.streams.video[0]
        check_size(stream.height, stream.width, label)
        fps = _mean_rate(container)
    pictures = partial(_decode, opener, label, fps)
    return Clip(name, pictures, fingerprint, fps, stated_times=partial(_stated_times, opener, label, fps))


def is_video(name: str, opener: Opener) -> bool:
    """Whether a file among others is a video. Where its suffix leaves doubt, as `.ts` does, FFmpeg looks inside."""
    suffix = Path(name).suffix.lower()
    if suffix in SUFFIXES:
        return True
    if suffix not in _possible_suffixes():
        return False
    try:
        with _open_video(opener, name) as (container, _):
            stream = container.streams.video[0]
            is_cover_art = av.stream.Disposition.attached_pic in stream.disposition
            is_image = container.format.name.endswith("_pipe") or stream.frames == 1
            return stream.width > 0 and not (is_cover_art or is_image or container.format.name in NOT_VIDEOS)
    except WorldModelError:
        return False


@cache
def _possible_suffixes() -> set[str]:
    """Those of all FFmpeg's formats that may hold a video."""
    formats = {name: av.ContainerFormat(name).extensions for name in av.formats_available}
    known = {suffix for suffixes in formats.values() for suffix in suffixes}
    unwanted = {suffix for name in NOT_VIDEOS for suffix in formats.get(name, ())}
    return {f".{suffix}" for suffix in known - unwanted}


@contextmanager
def _open_video(opener: Opener, label: object) -> Iterator[tuple[InputContainer, IO[bytes]]]:
    try:
        with opener() as file, av.open(file, mode="r", metadata_errors="replace") as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise WorldModelError(f"{label} has no video stream that can be decoded")
            yield container, file
    except (av.FFmpegError, OSError) as error:
        reason = getattr(error, "strerror", None) or error
        raise WorldModelError(f"cannot read {label} as a video; it may be damaged or cut short: {reason}") from error


def _mean_rate(container: InputContainer) -> float:
    """Browsers' and screen recorders' files state no rate, or their clock's. Then the first frames' times give it."""
    stream = container.streams.video[0]
    if stream.average_rate and stream.average_rate < HIGHEST_FPS:
        return float(stream.average_rate)
    packets = islice(container.demux(stream), PACKETS_FOR_RATE)
    times = [packet.pts * packet.time_base for packet in packets if packet.pts is not None]
    if len(set(times)) < 2:
        return MODEL_FPS
    return (len(times) - 1) / float(max(times) - min(times))


class _Clock:
    """Turns a stream's timestamps into seconds that always increase.

    A frame with no timestamp comes one frame after the last. So does a frame whose timestamp goes back, as where two
    recordings were joined; those that follow keep their distance from it.
    """

    def __init__(self, stream: av.VideoStream, fps: float) -> None:
        self._tick = float(stream.time_base or 0)
        self._interval = 1 / fps
        self._offset = 0.0
        self._time: float | None = None

    def seconds(self, stamp: int | None) -> float:
        """The time of the next frame, which has this timestamp."""
        expected = 0.0 if self._time is None else self._time + self._interval
        time = expected if stamp is None else stamp * self._tick + self._offset
        if self._time is not None and time <= self._time:
            self._offset += expected - time
            time = expected
        self._time = time
        return time


def _stated_times(opener: Opener, label: object, fps: float) -> list[float]:
    """The frames' times by their packets, which are not decoded."""
    with _open_video(opener, label) as (container, _):
        stream = container.streams.video[0]
        clock = _Clock(stream, fps)
        return [clock.seconds(stamp) for stamp in _packet_stamps(container)]


def _packet_stamps(container: InputContainer) -> list[int | None]:
    """The timestamps of the video's packets, in the order in which their frames are shown."""
    packets = container.demux(container.streams.video[0])
    stamps = [(packet.dts, packet.pts) for packet in packets if packet.size and not packet.is_discard]
    if container.format.name == "avi" or any(shown is None for _, shown in stamps):
        return [decoded for decoded, _ in stamps]

    # Frames are stored out of order, but only within one recording. Another starts where decoding times go back.
    recordings: list[list[int]] = [[]]
    previous = None
    for decoded, shown in stamps:
        if previous is not None and decoded is not None and decoded < previous:
            recordings.append([])
        assert shown is not None
        recordings[-1].append(shown)
        previous = decoded
    return [stamp for recording in recordings for stamp in sorted(recording)]


def _decode(opener: Opener, label: object, fps: float) -> Iterator[Picture]:
    with _open_video(opener, label) as (container, file):
        stream = container.streams.video[0]
        clock = _Clock(stream, fps)
        progress = _Progress(container)
        # AVI does not store when a frame is shown, but only when each packet is decoded.
        avi_times = iter(_stated_times(opener, label, fps) if container.format.name == "avi" else ())
        convert = None
        for packet in container.demux():
            progress.add(packet)
            if packet.stream is not stream:
                continue
            for frame in stream.decode(packet):
                progress.has_flawed_frame |= frame.is_corrupt
                convert = convert or FrameConverter(frame)
                yield Picture(partial(convert, frame), next(avi_times, clock.seconds(frame.pts)))
        if not progress.is_complete(file, fps):
            raise WorldModelError(f"{label} is damaged or cut short, after {progress.frames} frames")


class _Progress:
    """How far the packets of a container have come, to compare with what its header promises."""

    def __init__(self, container: InputContainer) -> None:
        self._container = container
        self._stream = container.streams.video[0]
        self._format = container.format.name
        self._seconds = 0.0
        self._has_flawed_packet = False
        self.has_flawed_frame = False
        self.frames = 0

    def add(self, packet: av.Packet) -> None:
        """Count a packet of any stream, since the sound may outlast the pictures."""
        if packet.pts is not None and packet.time_base:
            end = (packet.pts + (packet.duration or 0)) * packet.time_base
            self._seconds = max(self._seconds, float(end))
        if packet.stream is not self._stream:
            return
        self._has_flawed_packet |= packet.is_corrupt
        if self._format == "avi" and packet.dts is not None:  # It also numbers the frames that it drops.
            self.frames = packet.dts + 1
        elif packet.size:
            self.frames += 1

    def is_complete(self, file: IO[bytes], fps: float) -> bool:
        """Whether the packets so far are the whole video."""
        # A transport stream also flags the packet at which two recordings were joined, though its frames are whole.
        if self._has_flawed_packet and (self._format != "mpegts" or self.has_flawed_frame):
            return False
        if self._format == "gif":
            size = file.seek(0, SEEK_END)
            file.seek(max(0, size - GIF_TAIL))
            return file.read().rstrip(b"\0\r\n ").endswith(b"\0;")
        if "matroska" in self._format:
            stated_seconds = (self._container.duration or 0) / av.time_base
            return stated_seconds < self._seconds + max(DURATION_SLACK, DURATION_SLACK_FRAMES / fps)
        if self._format == "avi":
            return self.frames >= self._stream.frames
        return self.frames >= len(self._stream.index_entries)
