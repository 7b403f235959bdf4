"""The task that Arrange, Push and Tabletop share."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist

import worldmodel.envs  # noqa: F401

each_env = pytest.mark.parametrize("name", ["Arrange", "Push", "Tabletop"])
each_pushing_env = pytest.mark.parametrize("name", ["Push", "Tabletop"])


def make(name, **arguments):
    return gymnasium.make(f"worldmodel/{name}-v0", **{"size": 64, **arguments})


def rest(env):
    """Take one step with an action of zero."""
    return env.step(np.zeros(env.action_space.shape, np.float32))


def succeeds_at(env, positions):
    env.unwrapped.positions[:] = positions
    if env.unwrapped.has_pusher:
        env.unwrapped.pusher_position[:] = 6  # Out of the way.
    *_, info = rest(env)
    return info["is_success"]


@each_env
def test_passes_gymnasiums_checker(name):
    with make(name, render_mode="rgb_array") as env:
        check_env(env.unwrapped)


@each_env
def test_the_seed_and_the_actions_decide_every_image(name):
    def images(env, seed):
        first, _ = env.reset(seed=seed)
        env.action_space.seed(0)
        later = [env.step(env.action_space.sample())[0]["pixels"] for _ in range(10)]
        return np.stack([first["goal"], first["pixels"], *later])

    with make(name) as fresh, make(name) as used:
        expected = images(fresh, seed=1)
        assert not np.array_equal(images(used, seed=2), expected)
        assert np.array_equal(images(used, seed=1), expected)


@each_env
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), count=st.integers(1, 8))
def test_random_goals_are_far_from_the_starts(name, seed, count):
    with make(name, num_objects=count) as env:
        env.reset(seed=seed)
        table = env.unwrapped
        assert np.linalg.norm(table.positions - table.targets, axis=1).min() >= 3


# A Tabletop object that the rod strikes at full speed slides on a little.
@pytest.mark.parametrize(("name", "longest_move"), [("Arrange", 1), ("Push", 1), ("Tabletop", 1.5)])
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6), count=st.integers(2, 8))
def test_rough_handling_makes_nothing_jump_overlap_or_leave(name, longest_move, seed, count):
    with make(name, num_objects=count) as env:
        env.reset(seed=seed)
        table = env.unwrapped
        rng = np.random.default_rng(seed)
        for step in range(60):
            if table.has_pusher:
                chased = table.positions[step // 20 % count]
                action = np.sign(chased - table.pusher_position)
            elif step % 6 == 0:
                action = rng.choice([-1, 1], env.action_space.shape)
            before = table.positions.copy()
            env.step(action.astype(np.float32))

            assert np.linalg.norm(table.positions - before, axis=1).max() <= longest_move
            assert pdist(table.positions).min() > 0.45  # The narrowest shapes are 0.6 apart, side by side.
            assert np.abs(table.positions).max() < 5.5


@each_pushing_env
@pytest.mark.parametrize(("count", "budget"), [(3, 100), (4, 150), (5, 200)])
def test_objects_stay_put_unless_pushed_and_the_budget_ends_the_episode(name, count, budget):
    with make(name, num_objects=count) as env:
        env.reset(seed=count)
        start = env.unwrapped.positions.copy()
        truncations = [rest(env)[3] for _ in range(budget)]
        assert truncations == [False] * (budget - 1) + [True]
        assert np.allclose(env.unwrapped.positions, start, atol=0.01)


@each_pushing_env
@pytest.mark.parametrize("action", [(1, 0), (-0.3, 1)])
def test_the_free_pusher_moves_at_the_commanded_speed(name, action):
    with make(name, num_objects=1) as env:
        env.reset(seed=0)
        table = env.unwrapped
        table.positions[:] = -4
        table.pusher_position[:] = 0
        env.step(np.float32(action))
        before = table.pusher_position.copy()
        env.step(np.float32(action))
        assert table.pusher_position - before == pytest.approx(0.6 * np.array(action), abs=1e-3)


@pytest.mark.parametrize(("name", "tolerance"), [("Arrange", 1), ("Push", 1), ("Tabletop", 0.5)])
@pytest.mark.parametrize("goal", ["random", "star"])
def test_success_needs_every_object_within_the_tolerance(name, tolerance, goal):
    with make(name, goal=goal, num_objects=5) as env:
        env.reset(seed=1)
        targets = env.unwrapped.targets
        nudge = np.zeros((5, 2))
        nudge[2] = -tolerance * targets[2] / np.linalg.norm(targets[2])
        assert succeeds_at(env, targets + 0.98 * nudge)
        assert not succeeds_at(env, targets + 1.02 * nudge)


@each_env
@pytest.mark.parametrize(("goal", "any_order_counts"), [("random", False), ("star", True)])
def test_only_a_named_shape_takes_the_objects_in_any_order(name, goal, any_order_counts):
    with make(name, goal=goal, num_objects=5) as env:
        env.reset(seed=1)
        assert succeeds_at(env, np.roll(env.unwrapped.targets, 1, axis=0)) == any_order_counts


@each_env
def test_with_the_roof_nothing_starts_under_it_and_something_must_cross(name):
    with make(name, num_objects=2, occluder=True) as env:
        for seed in range(8):
            env.reset(seed=seed)
            start_y = env.unwrapped.positions[:, 1]
            target_y = env.unwrapped.targets[:, 1]
            assert np.abs([start_y, target_y]).min() > 2
            assert (start_y * target_y < 0).any()


@pytest.mark.parametrize("name", ["Push", "Tabletop"])
def test_vector_environments_give_the_images_of_single_ones(name):
    with make(name) as env:
        expected = [env.reset(seed=seed)[0]["pixels"] for seed in (0, 1)]

    in_process = gymnasium.make_vec(f"worldmodel/{name}-v0", 2, "sync", size=64)
    forked = gymnasium.make_vec(f"worldmodel/{name}-v0", 2, "async", size=64)
    assert np.array_equal(in_process.reset(seed=[0, 1])[0]["pixels"], expected)
    forked.reset_async(seed=[0, 1])
    assert np.array_equal(forked.reset_wait(timeout=60)[0]["pixels"], expected)

    for envs in (in_process, forked):
        *_, info = envs.step(envs.action_space.sample())
        assert info["is_success"].shape == (2,)
        envs.close()


@pytest.mark.parametrize(
    ("argument", "value"), [("num_objects", 0), ("num_objects", 2.5), ("goal", "heart"), ("size", 8), ("occluder", 1)]
)
def test_bad_arguments_are_named(argument, value):
    with pytest.raises(ValueError, match=argument):
        make("Push", **{argument: value})
