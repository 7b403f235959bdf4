"""The shell game, and Push with a roof."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from playing import succeeds
from scipy.spatial.distance import pdist

from worldmodel.envs.layouts import VIEW
from worldmodel.envs.shell_game import CUP_RADIUS, shuffle


def test_the_shell_game_passes_gymnasiums_checks():
    with gymnasium.make("worldmodel/ShellGame-v0") as env:
        check_env(env.unwrapped)


@given(seed=st.integers(0, 9999), swaps=st.integers(0, 8))
def test_cups_never_touch_in_a_swap_and_the_target_stays_under_the_first(seed, swaps):
    places = shuffle(np.random.default_rng(seed), swaps)[10:]
    assert min(pdist(cups).min() for cups in places[:, :3]) > 2 * CUP_RADIUS
    assert np.array_equal(places[:, 0], places[:, 3])


def test_the_target_ends_in_each_place_equally_often():
    counts = np.zeros((3, 3))
    for seed in range(600):
        cups_x = shuffle(np.random.default_rng(seed), 3)[[0, -1], :3, 0]
        first_place, last_place = cups_x.argsort().argmin(1)
        counts[first_place, last_place] += 1
    assert counts / 600 == pytest.approx(1 / 9, abs=0.04)


@pytest.mark.parametrize("cup", range(3))
def test_only_the_cup_with_the_target_wins_and_the_target_is_out_of_sight(cup):
    target_shows = []
    with gymnasium.make("worldmodel/ShellGame-v0") as env:

        def towards_the_cup(observation):
            target_colour = observation["goal"][112, 112].astype(int)
            target_shows.append((np.abs(observation["pixels"] - target_colour) < 9).all(-1).any())
            positions = env.unwrapped.positions
            return np.clip(positions[cup] - positions[4], -1, 1).astype(np.float32)

        assert succeeds(env, towards_the_cup, seed=1) == (cup == 0)
    assert target_shows[0]
    assert not any(target_shows[7:])


def test_the_roof_covers_a_fifth_of_the_table_and_lies_across_a_way():
    with gymnasium.make("worldmodel/Push-v0", occluder=True) as env:
        for seed in range(8):
            image = env.reset(seed=seed)[0]["pixels"].astype(int)
            roof = (np.abs(image - image[112, 112]) < 12).all(-1)
            assert roof.mean() * (2 * VIEW) ** 2 / 11**2 == pytest.approx(0.2, abs=0.015)
            assert (env.unwrapped.positions[:, 1] * env.unwrapped.targets[:, 1] < 0).any()
