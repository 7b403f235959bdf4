import numpy as np
import pytest
from clip_files import RAMP
from hypothesis import given
from hypothesis import strategies as st
from moving_discs import played

from worldmodel.viz.drawing import panel_size
from worldmodel.viz.examples import one_after_another
from worldmodel.viz.video import frames_to_show, write_video


@pytest.mark.parametrize("suffix", ["mp4", "gif"])
@pytest.mark.parametrize("fps", [3, 12, 30000 / 1001])
def test_a_video_plays_at_its_rate(tmp_path, suffix, fps):
    write_video(tmp_path / f"video.{suffix}", RAMP, fps)
    assert played(tmp_path / f"video.{suffix}")[1] == pytest.approx(np.arange(12) / fps, abs=0.0051)


def test_frames_are_repeated_or_skipped_to_keep_time():
    assert frames_to_show(np.arange(3) / 4, 12).tolist() == [0, 0, 1, 1, 1, 2, 2]
    assert frames_to_show(np.arange(8) / 36, 12).tolist() == [1, 4, 7]


@given(st.integers(1, 8192), st.integers(1, 8192))
def test_a_panel_has_even_sides_and_the_inputs_proportions(width, height):
    panel_width, panel_height = panel_size((width, height))
    assert panel_width % 2 == panel_height % 2 == 0
    assert abs(panel_width * height - panel_height * width) <= 2 * (width + height)  # Each side is within 2 px.


def test_examples_of_other_sizes_are_padded_and_not_stretched():
    pages = one_after_another([np.full((1, 2, 8, 3), 200, np.uint8), np.full((2, 6, 4, 3), 200, np.uint8)])
    assert [page.shape for page in pages] == [(6, 8, 3)] * 3
    assert [(page[..., 0] == 200).sum() for page in pages] == [16, 24, 24]
