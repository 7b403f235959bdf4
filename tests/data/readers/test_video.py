"""Video files as people have them."""

from fractions import Fraction

import av
import numpy as np
import pytest
from clip_files import NOISE, RAMP, encode, frames_of, shades
from dataset_files import put

from worldmodel import WorldModelError, find_clips
from worldmodel.viz.video import write_video


@pytest.mark.parametrize("fps", [12, 24, 30, Fraction(30000, 1001), 60])
def test_a_faster_copy_of_a_video_gives_the_same_steps(tmp_path, fps):
    shown = (np.arange(round(fps)) * 12 // round(fps)).astype(int)
    (path := tmp_path / "b é:1.mov").write_bytes(encode(NOISE[shown], "mov", "png", fps))
    (clip,) = find_clips(path)
    assert np.array_equal(np.stack(list(clip.frames(steps_only=True))), NOISE)


def test_a_video_whose_stated_rate_is_its_clocks_is_timed_by_its_frames(tmp_path):
    with av.open(path := tmp_path / "screen.webm", "w") as output:
        stream = output.add_stream("libvpx", 1000, width=48, height=32)
        for index in range(48):
            frame = av.VideoFrame.from_ndarray(RAMP[index // 4], format="rgb24")
            frame.pts = round(index * 1000 / 24) + index % 3
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    assert len(next(find_clips(path)).read(16)) == 24


@pytest.mark.parametrize("kept", [0.35, 0.6, 0.9])
@pytest.mark.parametrize(
    ("container", "codec"),
    [("mp4", "libx264"), ("mp4", "mpeg4"), ("mkv", "ffv1"), ("mkv", "libx264"), ("avi", "mjpeg"), ("gif", "gif")],
)
def test_a_video_that_is_cut_short_is_named(tmp_path, container, codec, kept):
    frames, path = (
        np.random.default_rng(0).integers(256, size=(24, 64, 64, 3), dtype=np.uint8),
        tmp_path / f"cut.{container}",
    )
    if codec == "libx264" and container == "mp4":
        write_video(path, frames, 12)  # Its index comes first, so its start still plays.
    else:
        path.write_bytes(encode(frames, container, codec))
    assert len(frames_of(path)) == 24
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(WorldModelError, match=path.name):
        frames_of(path)


def test_a_video_cut_between_two_frames_is_named(tmp_path):
    write_video(path := tmp_path / "cut.mp4", RAMP, 12)
    with av.open(path) as container:
        end = [packet.pos for packet in container.demux() if packet.size][-1]
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(WorldModelError, match=r"cut\.mp4 is damaged or cut short"):
        frames_of(path)


@pytest.mark.parametrize("container", ["mkv", "mov", "avi"])
def test_sound_that_outlasts_the_pictures_is_no_fault(tmp_path, container):
    (path := tmp_path / f"a.{container}").write_bytes(
        encode(NOISE, container, "png" if container == "mov" else "ffv1", sound_seconds=3)
    )
    assert np.array_equal(frames_of(path), NOISE)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [
        ("ts", "libx264"),
        ("m2ts", "libx264"),
        ("flv", "flv"),
        ("h264", "libx264"),
        ("nut", "ffv1"),
        ("asf", "wmv2"),
        ("avi", "libx264"),
        ("mpg", "mpeg2video"),
    ],
)
def test_any_container_is_found_in_a_folder_with_its_times(tmp_path, suffix, codec):
    put(tmp_path / f"a.{suffix}", encode(RAMP, suffix, codec, rate=25))
    for stray in ("app.ts", "notes.txt", "data.dat", "a.srt", "sound.wav", "list.m3u8"):
        put(tmp_path / stray, b"export const words = 'no video';\n" * 50)
    (clip,) = find_clips(tmp_path)
    assert shades(clip.frames()) == list(range(12))
    assert clip.times() == pytest.approx(np.arange(12) / 25)
    assert shades(clip.read(8)) == list(range(1, 12, 2))


def test_joined_recordings_of_two_sizes_play_on_at_the_first_size(tmp_path):
    larger = RAMP[6:].repeat(2, 1).repeat(2, 2)
    put(tmp_path / "a.ts", encode(RAMP[:6], "ts", "libx264", 24) + encode(larger, "ts", "libx264", 24))
    (clip,) = find_clips(tmp_path)
    assert frames_of(tmp_path).shape == RAMP.shape
    assert clip.times() == pytest.approx(np.arange(12) / 24)
    assert shades(clip.read(8)) == list(range(1, 12, 2))


def test_a_transport_stream_that_lost_packets_is_named(tmp_path):
    frames = np.random.default_rng(0).integers(256, size=(12, 64, 64, 3), dtype=np.uint8)
    content = encode(frames, "ts", "libx264")
    put(tmp_path / "a.ts", content[: 188 * 30] + content[188 * 33 :])
    with pytest.raises(WorldModelError, match=r"a\.ts"):
        frames_of(tmp_path)


def test_tags_need_not_be_utf8(tmp_path):
    content = encode(RAMP, "avi", "mpeg4")
    assert b"Lavf" in content
    put(tmp_path / "a.avi", content.replace(b"Lavf", b"caf\xe9"))
    assert shades(frames_of(tmp_path)) == list(range(12))


@pytest.mark.parametrize("container", ["mp4", "mkv"])
def test_a_variable_rate_is_sampled_by_time(tmp_path, container):
    milliseconds = [0, 400, 500, 520, 540, 560, 580, 600, 620, 640, 660, 960]
    put(tmp_path / f"a.{container}", encode(RAMP, container, "libx264", 50, milliseconds=milliseconds))
    (clip,) = find_clips(tmp_path)
    assert [1000 * frame.time for frame in clip.frames()] == pytest.approx(milliseconds)
    assert shades(clip.read(8)) == [0, 1, 2, 6, 10, 11]
    assert clip.read(8, last=3).times == pytest.approx([0.58, 0.66, 0.96])
    assert shades(next(find_clips(tmp_path, fps=36)).read(8)) == [2, 5, 8, 11]
