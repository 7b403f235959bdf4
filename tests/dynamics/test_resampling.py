import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from worldmodel import Slots
from worldmodel.dynamics.resampling import resample

VELOCITY = torch.tensor([0.3, -0.1, 0, 0])  # Per second.


def gliding(times):
    """Two slots that move at a constant velocity, seen at these times."""
    return Slots.from_vectors(torch.tensor(times).float()[:, None, None] * VELOCITY.expand(2, -1))


@given(gaps=st.lists(st.floats(0.01, 0.5), min_size=1, max_size=12), start=st.floats(0, 5))
def test_steady_motion_at_any_times_gives_even_steps_that_end_on_the_last_frame(gaps, start):
    times = start + np.cumsum([0, *gaps])
    history = resample(gliding(times), times, 0.1)
    assert len(history) - 1 == pytest.approx(sum(gaps) / 0.1 - 0.5, abs=0.502)
    even_times = times[-1] - 0.1 * np.arange(len(history))[::-1]
    torch.testing.assert_close(history.pose, gliding(even_times).pose, atol=1e-4, rtol=0)


@pytest.mark.parametrize("length", [1, 2, 30])
def test_frames_at_the_models_rate_are_left_alone(length):
    times = np.arange(length) / 12
    history = gliding(times)
    assert resample(history, times, 1 / 12) is history


def test_no_position_is_made_up_between_a_sighting_and_an_absence():
    times = np.array([0.0, 1])
    history = gliding(times)
    history.visible[0, 1] = False
    resampled = resample(history, times, 1 / 3)
    assert resampled.visible[:, 1].tolist() == [False, False, True, True]
    assert resampled.centres[:, 0, 0].tolist() == pytest.approx([0, 0.1, 0.2, 0.3])
    assert resampled.centres[:, 1, 0].tolist() == pytest.approx([0, 0, 0.3, 0.3])
