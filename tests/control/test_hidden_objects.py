"""The shell game and Push with a roof."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import worldmodel.envs  # noqa: F401
from worldmodel import Agent
from worldmodel.envs.layouts import VIEW
from worldmodel.envs.shell_game import CUP_RADIUS, shuffle
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.shape import PLACE


def episode(env, seed, policy):
    observation, over = env.reset(seed=seed)[0], False
    while not over:
        observation, _, ended, late, info = env.step(policy(observation))
        over = ended or late
    return info["is_success"]


def test_the_shell_game_passes_gymnasiums_checks():
    with gymnasium.make("worldmodel/ShellGame-v0") as env:
        check_env(env.unwrapped)


@given(seed=st.integers(0, 9999), swaps=st.integers(0, 8))
def test_cups_never_touch_in_a_swap_and_the_target_stays_under_the_first(seed, swaps):
    places = shuffle(np.random.default_rng(seed), swaps)[10:]
    assert min(pdist(cups).min() for cups in places[:, :3]) > 2 * CUP_RADIUS
    assert np.array_equal(places[:, 0], places[:, 3])


def test_the_target_ends_in_each_place_equally_often():
    ends = [shuffle(np.random.default_rng(seed), 3)[[0, -1], :3, 0].argsort().argmin(1) for seed in range(600)]
    assert np.bincount([3 * first + last for first, last in ends]) / 600 == pytest.approx([1 / 9] * 9, abs=0.04)


@pytest.mark.parametrize("cup", range(3))
def test_only_the_cup_with_the_target_wins_and_the_target_is_out_of_sight(cup):
    with gymnasium.make("worldmodel/ShellGame-v0") as env:
        shows = []

        def towards_the_cup(observation):
            shows.append((np.abs(observation["pixels"] - observation["goal"][112, 112].astype(int)) < 9).all(-1).any())
            return np.clip(env.unwrapped.positions[cup] - env.unwrapped.positions[4], -1, 1).astype(np.float32)

        assert episode(env, 1, towards_the_cup) == (cup == 0)
    assert shows[0] and not any(shows[7:])


def test_the_agent_wins_the_shell_game_only_with_the_walker():
    with gymnasium.make("worldmodel/ShellGame-v0", swaps=3) as env:
        wins = []
        for permanence in (None, PermanenceConfig(walker=False)):
            agent = Agent.load("shell-game", permanence=permanence)
            wins.append([agent.reset() or episode(env, 2 * 10**9 + seed, agent.act) for seed in range(3)])
    assert all(wins[0]) and not all(wins[1])


def test_the_roof_covers_a_fifth_of_the_table_and_lies_across_a_way():
    with gymnasium.make("worldmodel/Push-v0", occluder=True) as env:
        for seed in range(8):
            image, table = env.reset(seed=seed)[0]["pixels"].astype(int), env.unwrapped
            roof = (np.abs(image - image[112, 112]) < 12).all(-1)
            assert roof.mean() * (2 * VIEW) ** 2 / 11**2 == pytest.approx(0.2, abs=0.015)
            assert (table.positions[:, 1] * table.targets[:, 1] < 0).any()


def test_the_agent_knows_where_an_object_is_as_it_pushes_it_under_the_roof():
    agent, errors = Agent.load("push"), []
    with gymnasium.make("worldmodel/Push-v0", num_objects=1, occluder=True) as env:

        def act(observation):
            action, true = agent.act(observation), env.unwrapped.positions[0]
            if abs(true[1]) < 0.5:
                (slot,) = np.flatnonzero(~np.isnan(agent.aims[:, 0]))
                errors.append(np.linalg.norm(agent.sight.slots[slot, PLACE] * [VIEW, -VIEW] - true))
            return action

        assert episode(env, 2 * 10**9, act)
    assert errors and max(errors) < 0.4
