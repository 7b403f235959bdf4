import numpy as np
import pytest

from worldmodel import WorldModelError
from worldmodel.data.caching import file_source, fill
from worldmodel.data.clips import find_clips, read_clip
from worldmodel.data.store import Store
from worldmodel.files import atomic
from worldmodel.viz.video import write_video

RAMP = np.arange(0, 240, 20, dtype=np.uint8)[:, None, None, None] + np.zeros((12, 32, 48, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "fps", "stride"), [("a.mp4", 12, 1), ("b é:1.mp4", 24, 2), ("c.mp4", 60, 5), ("d.gif", 12, 1)]
)
def test_videos_are_read_at_the_models_rate(tmp_path, name, fps, stride):
    write_video(tmp_path / name, list(RAMP), fps)
    assert read_clip(tmp_path / name, 16).mean((1, 2, 3)) == pytest.approx(RAMP[::stride, 0, 0, 0], abs=3)


def test_only_the_end_of_a_long_clip_is_kept(tmp_path):
    np.save(tmp_path / "clip.npy", RAMP)
    assert read_clip(tmp_path / "clip.npy", 8, last=2)[:, 0, 0, 0].tolist() == [200, 220]


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.npz", "a.npy"])
@pytest.mark.parametrize("content", [b"", b"not a video"])
def test_unreadable_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(WorldModelError, match=name):
        read_clip(tmp_path / name, 16)


def test_float_frames_are_refused(tmp_path):
    np.savez(tmp_path / "clip.npz", frames=RAMP / 255)
    with pytest.raises(WorldModelError, match="uint8"):
        read_clip(tmp_path / "clip.npz", 16)


def test_clips_are_found_below_a_folder_without_stray_files(tmp_path):
    for name in ("a/x.MP4", "b/x.mp4", "._x.mp4", "notes.txt", "model/store.json", "model/x.pixels.npy"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list(find_clips(tmp_path)) == ["a+x.MP4", "b+x.mp4"]


def test_a_cache_resumes_and_never_serves_a_changed_clip(tmp_path):
    (clips := tmp_path / "clips").mkdir()
    store, computed = Store.create(tmp_path / "cache", "motion", size=1), []

    def cache():
        fill(store, list(file_source(clips, 8)), lambda clip: computed.append(clip[0]) or {"labels": RAMP})

    for name in "ab":
        np.save(clips / f"{name}.npy", RAMP)
        cache()
    assert computed == ["a", "b"]
    np.save(clips / "a.npy", RAMP + 1)
    with pytest.raises(WorldModelError, match=r"a\.npy.*has changed"):
        cache()
    with pytest.raises(WorldModelError, match="size was 1, is now 2"):
        Store.create(tmp_path / "cache", "motion", size=2)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
