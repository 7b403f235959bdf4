import numpy as np
import pytest
from toy_envs import BLUE, draw

from worldmodel import WorldModelError
from worldmodel.data.episodes import read_log

FRAMES = np.stack([draw(((20 + 9 * step, 40), 6, BLUE)) for step in range(9)])
ACTIONS = np.linspace([-1, 1], [1, -1], 8, dtype=np.float32)


@pytest.fixture
def read(tmp_path):
    """Stores one file, and returns its episodes and their bounds. An array given as None is left out."""

    def store_and_read(camera=None, **changes):
        arrays = {"frames": FRAMES, "actions": ACTIONS, "action_low": [-1, -1], "action_high": [1, 1]} | changes
        np.savez(tmp_path / "one.npz", **{key: value for key, value in arrays.items() if value is not None})
        log = read_log(tmp_path, camera)
        return log and ([episode() for episode in log.episodes.values()], log.actions)

    return store_and_read


@pytest.mark.parametrize(
    "changes",
    [
        {"actions": None, "action": ACTIONS},
        {"frames": FRAMES.transpose(0, 3, 1, 2) / 255},
        {"frames": np.stack([FRAMES[[0, *range(8)]], FRAMES], 1)},
        {"frames": None, "observations": FRAMES, "depth": np.ones((9, 96, 128))},
        {"frames": None, "top": FRAMES, "wrist": FRAMES[::-1], "camera": "top"},
        {"action_low": -1, "action_high": 1},
        {"dones": np.arange(8) == 7},
    ],
)
def test_other_conventions_give_the_same_episode(read, changes):
    (episode,), bounds = read(**changes)
    assert np.array_equal(episode.frames, FRAMES)
    assert np.array_equal(episode.actions, ACTIONS)
    assert (bounds.low.tolist(), bounds.high.tolist()) == ([-1, -1], [1, 1])


def test_no_action_leads_across_the_end_of_an_episode(read):
    (first, second), _ = read(frames=FRAMES[:8], terminals=np.isin(np.arange(8), [2, 7]))
    for episode, start, stop in ((first, 0, 3), (second, 3, 8)):
        assert np.array_equal(episode.frames, FRAMES[start:stop])
        assert np.array_equal(episode.actions, ACTIONS[start : stop - 1])


def test_noise_past_the_bounds_and_whole_pixel_positions_are_accepted(read):
    assert read(actions=1.1 * ACTIONS)[1].high.tolist() == [1, 1]
    positions = (256 + 200 * ACTIONS).astype(int)
    assert read(actions=positions, action_low=None, action_high=None)[1].high.tolist() == [456, 456]


def test_a_clip_with_a_class_label_is_no_log(read):
    assert read(actions=None, action_low=None, action_high=None, action_class=3) is None


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"actions": None, "ctrl": ACTIONS}, "if 'ctrl' holds them"),
        ({"actions": None, "Action.joints": ACTIONS}, "if 'Action.joints' holds them"),
        ({"actions": 3 * ACTIONS}, "far outside its bounds"),
        ({"action_low": [0, 0], "action_high": [512, 512]}, "far outside its bounds"),
        ({"actions": np.arange(8) % 4, "action_low": None, "action_high": None}, "ids of discrete actions"),
        ({"actions": np.arange(8.0)[:, None], "action_low": 0, "action_high": 7}, "ids of discrete actions"),
        ({"actions": np.eye(2)[np.arange(8) % 2]}, "ids of discrete actions"),
        ({"actions": np.zeros((8, 2))}, "never change"),
        ({"actions": np.full((8, 2), 1e300)}, "finite numbers"),
        ({"action_low": [1, 1], "action_high": [-1, -1]}, "swapped"),
        ({"action_low": [-1, np.nan]}, "must be finite"),
        ({"action_high": [1, np.inf]}, "must be finite"),
        ({"action_high": ["a", "b"]}, "must be finite"),
        ({"action_high": [1, 1, 1]}, "must have the length 2"),
        ({"frames": None, "top": FRAMES, "wrist": FRAMES}, r"one.npz: there are several cameras \(top, wrist\)"),
        ({"frames": None}, "cannot read the frames"),
    ],
)
def test_a_bad_log_is_refused_with_its_cause(read, changes, message):
    with pytest.raises(WorldModelError, match=message):
        read(**changes)


@pytest.mark.parametrize("bounds", [{}, {"action_low": -1, "action_high": 1}])
def test_a_log_says_whether_it_gave_its_bounds(tmp_path, bounds):
    np.savez(tmp_path / "one.npz", frames=FRAMES, actions=ACTIONS / 2, **bounds)
    log = read_log(tmp_path)
    assert (log.bounds_declared, log.actions.high[0]) == ((True, 1) if bounds else (False, 0.5))
