"""Files as people have them. Each is written by another library than reads it, where there is one."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from worldmodel import WorldModelError, find_clips
from worldmodel.frames import is_step
from worldmodel.viz.video import write_video

RAMP = np.arange(0, 240, 20, dtype=np.uint8)[:, None, None, None] + np.zeros((12, 32, 48, 3), np.uint8)
NOISE = np.random.default_rng(0).integers(256, size=(12, 33, 21, 3), dtype=np.uint8)


def frames_of(path, **options):
    (clip,) = find_clips(path, **options)
    return np.stack(list(clip.frames()))


def encode(frames, container, codec, rate=12, rotation=0, sound_seconds=0, **options):
    file = io.BytesIO()
    file.name = f"clip.{container}"
    with av.open(file, "w", options=options) as output:
        stream = output.add_stream(codec, Fraction(rate))
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt = {"png": "rgb24", "ffv1": "bgr0", "mjpeg": "yuvj420p", "gif": "rgb8"}.get(codec, "yuv420p")
        stream.set_display_rotation(rotation)
        sound = output.add_stream("pcm_s16le", 8000, layout="mono") if sound_seconds else None
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")))
        output.mux(stream.encode())
        if sound:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_seconds), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 8000, 0
            output.mux(sound.encode(silence))
    return file.getvalue()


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


@given(st.floats(0.1, 1000))
def test_steps_come_near_the_models_rate(fps):
    steps = sum(is_step(frame, fps) for frame in range(3000))
    assert is_step(0, fps)
    assert steps == 3000 if fps < 18 else steps * fps / 3000 == pytest.approx(12, rel=0.26 if fps < 24 else 0.13)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_video_is_turned_upright(tmp_path, turns):
    (path := tmp_path / "phone.mov").write_bytes(encode(np.rot90(NOISE, -turns, (1, 2)), "mov", "png", 12, 90 * turns))
    assert np.array_equal(frames_of(path), NOISE)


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


def _sideways(path, frame):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(frame)).save(path, exif=exif)


GREY = NOISE[..., :1].repeat(3, -1)
SAVERS = {
    "rgba": (NOISE, lambda path, frame: cv2.imwrite(path, cv2.cvtColor(frame, cv2.COLOR_RGB2BGRA))),
    "16 bits": (NOISE, lambda path, frame: cv2.imwrite(path, frame[..., ::-1] * np.uint16(257))),
    "grey": (GREY, lambda path, frame: cv2.imwrite(path, frame[..., 0])),
    "grey 16 bits": (GREY, lambda path, frame: cv2.imwrite(path, frame[..., 0] * np.uint16(257))),
    "palette": (GREY, lambda path, frame: Image.fromarray(frame[..., 0]).convert("P").save(path)),
    "sideways": (NOISE, _sideways),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_a_folder_of_images_gives_its_frames_in_counting_order(tmp_path, kind):
    (folder := tmp_path / "mes vidéos").mkdir()
    frames, save = SAVERS[kind]
    for number, frame in enumerate(frames, 1):
        save(tmp_path / "frame.png", frame)
        (tmp_path / "frame.png").rename(folder / f"frame{number}.{'PNG' if number % 2 else 'png'}")
    for stray in (".DS_Store", "._frame1.PNG", "Thumbs.db"):
        (folder / stray).write_bytes(b"stray")
    assert np.array_equal(frames_of(folder), frames)


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_an_image_that_is_cut_short_is_named(tmp_path, suffix):
    for number, frame in enumerate(NOISE):
        cv2.imwrite(path := tmp_path / f"{number}.{suffix}", frame)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(WorldModelError, match=path.name):
        frames_of(tmp_path)


@pytest.mark.parametrize("names", [("left1.png", "left2.png", "right1.png", "right2.png"), ("1.png", "1.jpg")])
def test_a_folder_with_no_one_order_is_refused(tmp_path, names):
    for name in names:
        cv2.imwrite(tmp_path / name, NOISE[0])
    with pytest.raises(WorldModelError, match=r"mixes|two images"):
        frames_of(tmp_path)


@pytest.mark.parametrize(
    "array", [GREY, GREY[..., 0], GREY[..., :1], GREY * np.uint16(257), np.pad(GREY, [(0, 0)] * 3 + [(0, 1)])]
)
def test_arrays_of_other_depths_give_the_same_frames(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "b.npz", array)
    assert all(np.array_equal(frames_of(tmp_path / name), GREY) for name in ("a.npy", "b.npz"))


@pytest.mark.parametrize("array", [RAMP / 255, RAMP[0], RAMP.transpose(0, 3, 1, 2), RAMP[:0]])
def test_arrays_that_are_not_clearly_frames_are_refused(tmp_path, array):
    np.savez(tmp_path / "clip.npz", frames=array)
    with pytest.raises(WorldModelError, match="uint8"):
        frames_of(tmp_path / "clip.npz")


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.npz", "a.npy", "a.tar", "a.png", "a.tfrecord", "a.json"])
@pytest.mark.parametrize("content", [b"", b"not a video"])
def test_unreadable_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(WorldModelError, match=name):
        frames_of(tmp_path / name)


def test_only_the_end_of_a_long_clip_is_kept(tmp_path):
    np.save(tmp_path / "clip.npy", RAMP)
    assert next(find_clips(tmp_path, fps=24)).read(8, last=2)[:, 0, 0, 0].tolist() == [160, 200]


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_clips_are_found_below_a_folder_without_stray_files(tmp_path):
    touch(tmp_path, "a/x10.NPY", "a/x2.npy", "a/poster.jpg", "masks/x.npy", "._x.mp4", "notes.txt", "__MACOSX/x.npy")
    touch(tmp_path, "c/1.png", "c/2.png", "c/3.png", "c/4.png", "c/poses.npy", "model/store.json", "model/x.npy")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [clip.name for clip in find_clips(tmp_path)] == ["a/x2.npy", "a/x10.NPY", "c", "masks/x.npy"]


def test_splits_are_never_mixed(tmp_path):
    touch(tmp_path, "train/a.npy", "val/b.npy", "test/c.npy")
    names = [
        [clip.name for clip in find_clips(tmp_path, **how)] for how in ({}, {"usual_split": "train"}, {"split": "test"})
    ]
    assert names == [["val/b.npy"], ["train/a.npy"], ["test/c.npy"]]
    with pytest.raises(WorldModelError, match="choose from test, train, validation"):
        find_clips(tmp_path, "tune")
