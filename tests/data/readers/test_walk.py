"""Finding the clips below a folder."""

import pytest
from clip_files import frames_of, touch

from worldmodel import WorldModelError, find_clips


@pytest.mark.parametrize("name", ["a.mp4", "a.gif", "a.npz", "a.npy", "a.tar", "a.png", "a.tfrecord", "a.json"])
@pytest.mark.parametrize("content", [b"", b"not a video"])
def test_unreadable_files_are_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(WorldModelError, match=name):
        frames_of(tmp_path / name)


def test_clips_are_found_below_a_folder_without_stray_files(tmp_path):
    touch(tmp_path, "a/x10.NPY", "a/x2.npy", "a/poster.jpg", "masks/x.npy", "._x.mp4", "notes.txt", "__MACOSX/x.npy")
    touch(tmp_path, "c/1.png", "c/2.png", "c/3.png", "c/4.png", "c/poses.npy", "cache/x.slots.npy")
    (tmp_path / "cache/store.json").write_text('{"format": 1, "kind": "slots"}')
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [clip.name for clip in find_clips(tmp_path)] == ["a/x2.npy", "a/x10.NPY", "c", "masks/x.npy"]
