"""What every clip gives, whatever its format."""

import numpy as np
import pytest
from clip_files import RAMP, shades

from worldmodel import find_clips


@pytest.mark.parametrize("length", [10, 11, 12])
def test_the_last_steps_end_on_the_last_frame_with_their_times_and_masks(tmp_path, length):
    masks = np.arange(length)[:, None, None] > np.arange(12) + np.zeros((12, 1))  # Frame t has t columns of object.
    np.savez(tmp_path / "clip.npz", frames=RAMP[:length], masks=masks)
    (clip,) = find_clips(tmp_path, fps=30)
    steps = clip.read(8, last=3)
    wanted = [length - 6, length - 4, length - 1]
    assert shades(steps) == clip.truth(12)[-3:, 0].sum(1).tolist() == wanted
    assert steps.times == pytest.approx(np.array(wanted) / 30)


def test_a_slow_clip_gives_every_frame_at_its_true_time(tmp_path):
    np.save(tmp_path / "clip.npy", RAMP)
    assert next(find_clips(tmp_path, fps=3)).read(8).times == pytest.approx(np.arange(12) / 3)


def test_frames_that_are_shrunk_on_reading_tell_their_own_size(tmp_path):
    np.save(tmp_path / "clip.npy", RAMP)
    (clip,) = find_clips(tmp_path)
    assert {(frame.shape, frame.input_size) for frame in clip.frames(longest_side=24)} == {((16, 24, 3), (48, 32))}
    assert next(clip.frames(longest_side=100)).shape == (32, 48, 3)
