"""Clips in NumPy files."""

import numpy as np
import pytest
from clip_files import GREY, RAMP, frames_of

from worldmodel import WorldModelError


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
