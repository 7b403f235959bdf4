"""The choice of steps, and the times that frames carry."""

from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worldmodel.timing import Frame, StepChooser, Steps, step_indices, step_rate, times_of, with_next, with_times

RATES = st.sampled_from([3, 10, 12, 15, 20, 23.976, 24, 25, 29.97, 30, 50, 60, 240]) | st.floats(0.1, 1000)


@pytest.mark.parametrize(
    ("fps", "gaps"), [(3, {1}), (15, {1}), (20, {2}), (24, {2}), (25, {2}), (30, {2, 3}), (50, {4}), (60, {5})]
)
def test_steps_are_as_even_as_the_rate_allows(fps, gaps):
    times = np.arange(10 * fps) / fps
    chooser = StepChooser()
    streamed = np.flatnonzero([chooser.is_step(*pair) for pair in with_next(times)])
    assert set(np.diff(step_indices(times))) == set(np.diff(streamed[:-1])) == gaps
    assert (streamed[0], streamed[-1]) == (0, len(times) - 1)
    assert step_rate(fps) == fps / np.mean(list(gaps))


@given(RATES)
def test_steps_come_near_the_models_rate(fps):
    steps = len(step_indices(np.arange(3000) / fps))
    assert steps * fps / 3000 == pytest.approx(step_rate(fps), rel=0.04)
    assert steps == 3000 if fps < 17 else step_rate(fps) == pytest.approx(12, rel=0.3 if fps < 24 else 0.12)


@given(st.lists(st.integers(4, 400), min_size=2, max_size=200), st.integers(1, 50))
def test_the_last_steps_do_not_depend_on_what_came_before(milliseconds, cut):
    times = np.cumsum([100] * cut + milliseconds) / 1000
    whole = step_indices(times)
    end = [cut + index for index in step_indices(times[cut:])]
    assert whole[-1] == end[-1] == len(times) - 1
    assert [index for index in whole if index > cut] == [index for index in end if index > cut]


@pytest.mark.parametrize("length", range(60, 66))
def test_timestamps_in_whole_milliseconds_give_the_steps_of_exact_ones(length):
    times = np.arange(length) / 30
    assert step_indices(times.round(3)) == step_indices(times)


def test_frames_keep_their_times_unless_another_rate_is_given():
    frames = [Frame.at(np.zeros((4, 4, 3), np.uint8), time, fps=5) for time in (0, 0.1, 0.4)]

    def times(frames, fps):
        return [time for time, _ in with_times(frames, fps)]

    assert times(frames, None) == times([frame[1:].copy() for frame in frames], 5) == [0, 0.1, 0.4]
    assert times(islice(frames, 1, None), 5) == [0.1, 0.4]
    assert times(frames, 2) == times(np.stack(frames), 2) == [0, 0.5, 1]
    assert type(np.stack(frames)) is np.ndarray
    assert type(frames[0].mean()) is np.float64


def test_slices_of_steps_keep_their_times():
    steps = Steps.stack([Frame.at(np.zeros((4, 4, 3), np.uint8), time, fps=5) for time in (0, 0.1, 0.4)])
    assert times_of(steps[-2:]).tolist() == times_of(steps[1:, :2]).tolist() == [0.1, 0.4]
    assert times_of(np.asarray(steps), 4).tolist() == [0, 0.25, 0.5]
