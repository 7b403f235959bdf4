"""`track`, from Python and from the command line."""

import json
from itertools import count, islice

import av
import numpy as np
import pytest
from clip_files import encode
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from worldmodel import WorldModelError, find_clips
from worldmodel.cli import main
from worldmodel.streaming import enlarge
from worldmodel.viz.video import write_video


def shell_game(height=180, width=240):
    """A green disc covers a red ball, carries it to the right, and leaves it there."""
    y, x = np.mgrid[:height, :width]
    ball = np.interp(np.arange(26), [12, 19], [60, 170])
    cover = np.interp(np.arange(26), [2, 7, 21, 24], [40, 120, 120, 50])
    frames = np.full((26, height, width, 3), 190, np.uint8)
    for frame, across, down in zip(frames, ball, cover, strict=True):
        frame[np.hypot(x - across, y - 120) < 10] = (210, 40, 40)
        frame[np.hypot(x - across, y - down) < 20] = (40, 160, 60)
    return frames, ball


def test_a_carried_object_is_followed_while_hidden_and_returns_to_its_slot(model):
    frames, ball = shell_game()
    tracks = model.track(frames)
    slot = tracks.masks[0, 120, 60]
    assert tracks.masks[-1, 120, 170] == slot > 0
    assert tracks.held[8:21, slot].all()
    assert not tracks.held[[0, 3, -1], slot].any()
    assert np.abs(tracks.centres[8:21, slot] - np.column_stack([ball, 120 + 0 * ball])[8:21]).max() < 12
    assert tracks.is_object.sum(1).tolist() == [2] * 26


def test_frames_between_the_models_steps_are_interpolated(model, discs):
    path = np.array([40, 90]) + np.arange(12)[:, None] * [5, 0]
    tracks = model.track(np.stack([discs([place], 181, 243) for place in path]), fps=36)
    (slot,) = np.flatnonzero(tracks.is_object[0])
    assert np.abs(tracks.centres[:, slot] - path).max() < 1.5
    assert np.abs([ndimage.center_of_mass(mask == slot)[::-1] for mask in tracks.masks] - path).max() < 1.5


def test_shrunk_frames_at_a_variable_rate_are_tracked_in_the_inputs_pixels(model, discs, tmp_path):
    milliseconds = np.array([0, 10, 20, 90, 100, 170, 180, 250])
    path = np.array([40, 90]) + milliseconds[:, None] * [0.2, 0]
    frames = np.stack([discs([place]) for place in path]).repeat(2, 1).repeat(2, 2)
    (tmp_path / "a.mov").write_bytes(encode(frames, "mov", "png", 100, milliseconds=milliseconds))
    (clip,) = find_clips(tmp_path)
    rows = [tracks for _, tracks in model.stream(clip.frames(longest_side=224), clip.fps)]
    assert rows[0].masks.shape == (448, 448)
    assert np.abs([tracks.centres[tracks.is_object][0] for tracks in rows] - (2 * path + 0.5)).max() < 3


def test_what_runs_out_of_the_image_and_never_changes_is_scenery_once_something_moves(model, discs):
    tracks = model.track(np.stack([discs([(6, 60), (150, 60), (60 + 10 * t, 170)]) for t in range(4)]))
    slots = tracks.masks[0, [60, 60, 170], [8, 150, 60]]
    assert tracks.is_object[[0, -1]][:, slots].tolist() == [[True, True, True], [False, True, True]]


def test_a_stream_answers_before_the_video_ends(model, discs):
    numbers = count()
    list(islice(model.stream(discs([(60, 60)]) for _ in numbers), 3))
    assert next(numbers) < 12


def test_bad_streams_are_refused(model, discs):
    with pytest.raises(WorldModelError, match="frame 1 has the shape"):
        list(model.stream([discs([]), discs([], 100, 100)]))
    with pytest.raises(WorldModelError, match="no frames"):
        list(model.stream([]))
    with pytest.raises(WorldModelError, match="frame rate"):
        model.stream([], fps=float("nan"))


@given(width=st.integers(128, 500), height=st.integers(128, 500), left=st.integers(0, 88))
def test_enlarged_masks_keep_their_place_and_leave_no_gap(width, height, left):
    masks = np.zeros((128, 128), np.uint8)
    masks[30:60, left : left + 20] = 3
    masks[30:60, left + 20 : left + 40] = 7
    large = enlarge(masks, width, height)
    scale = np.array([height, width]) / 128
    assert ndimage.label(large > 0)[1] == 1
    assert ndimage.center_of_mass(large == 7) == pytest.approx(np.array([45, left + 30]) * scale - 0.5, abs=0.7)


def test_the_command_writes_tracks_a_video_and_a_plot(tmp_path, capsys):
    out = tmp_path / "out"
    frames, ball = shell_game()
    write_video(tmp_path / "a=b é.mp4", frames.repeat(2, 0), 24)
    assert main(["track", "permanence.walker=true", str(tmp_path / "a=b é.mp4"), "--out", str(out)]) == 0
    with np.load(out / "tracks.npz") as tracks:
        assert (tracks["masks"].shape, tracks["centres"].shape) == ((52, 180, 240), (52, 16, 2))
        assert tracks["times"] == pytest.approx(np.arange(52) / 24)
        slot = tracks["masks"][0, 120, 60]
        assert tracks["held"][38, slot] and tracks["is_object"][38, slot]
        assert tracks["centres"][38, slot] == pytest.approx([ball[19], 120], abs=12)
    with av.open(out / "tracks.mp4") as video:
        assert (video.streams.video[0].frames, video.streams.video[0].average_rate) == (52, 24)
    assert json.loads((out / "result.json").read_text())["frames"] == 52
    assert Image.open(out / "evidence.png").height > 128

    (tmp_path / "frames").mkdir()
    Image.fromarray(frames[0]).save(tmp_path / "frames/0.png")
    (tmp_path / "frames/1.png").write_bytes(b"no")
    before = {path: path.read_bytes() for path in out.iterdir()}
    assert main(["track", str(tmp_path / "frames"), "--out", str(out)]) == 1
    assert "1.png as an image" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in out.iterdir()} == before


def test_eval_shows_the_walker_ahead_of_a_frozen_position(tmp_path):
    assert main(f"eval --scene cones --split tune --seed 5 --episodes 1 --out {tmp_path}".split()) == 0
    scores = json.loads((tmp_path / "result.json").read_text())["scores"]["cones"]
    assert scores["walker"]["map"]["episodes"] == scores["scenes"]["occlusions"]["mean"] == 3
    assert scores["walker"]["map"]["mean"] > scores["walker"]["frozen_map"]["mean"] + 15
    assert scores["walker"]["hota"]["mean"] > 70
