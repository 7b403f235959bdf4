import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from worldmodel.control.goals import SHAPES
from worldmodel.envs import layouts
from worldmodel.envs.external import BENCHMARKS

each_env = pytest.mark.parametrize("name", ["worldmodel/Arrange-v0", "worldmodel/Push-v0"])


@each_env
def test_passes_the_checker(name):
    with gymnasium.make(name, size=64, render_mode="rgb_array") as env:
        check_env(env.unwrapped)


@each_env
@settings(max_examples=8)
@given(seed=st.integers(0, 10**6), count=st.integers(1, 8))
def test_goals_are_far_and_nothing_jumps(name, seed, count):
    with gymnasium.make(name, num_objects=count, size=64) as env:
        env.reset(seed=seed)
        table, rng = env.unwrapped, np.random.default_rng(seed)
        assert np.linalg.norm(table.positions - table.targets, axis=1).min() >= 3
        for step in range(60):
            if step % 6 == 0:
                action = rng.choice([-1, 1], env.action_space.shape)
            if table.has_pusher:
                action = np.sign(table.positions[step // 20 % count] - table._data.qpos[-2:])
            before = table.positions.copy()
            env.step(action.astype(np.float32))
            assert np.linalg.norm(table.positions - before, axis=1).max() <= 1
            gaps = np.linalg.norm(table.positions[:, None] - table.positions, axis=-1) + np.eye(count)
            assert gaps.min() > 0.5  # Two triangles side by side are 0.6 apart.


def test_objects_stay_put_unless_pushed_and_the_budget_ends_the_episode():
    for count, budget in ((3, 100), (4, 150), (5, 200)):
        with gymnasium.make("worldmodel/Push-v0", num_objects=count, size=64) as env:
            env.reset(seed=count)
            start = env.unwrapped.positions.copy()
            ends = [env.step(np.zeros(2, np.float32))[3] for _ in range(budget)]
            assert ends == [False] * (budget - 1) + [True]
            assert np.allclose(env.unwrapped.positions, start)


@pytest.mark.parametrize(("goal", "swapped_counts"), [("random", False), ("star", True)])
def test_success_needs_every_object_within_a_width(goal, swapped_counts):
    with gymnasium.make("worldmodel/Arrange-v0", goal=goal, num_objects=5, size=64) as env:
        env.reset(seed=1)
        table, rest = env.unwrapped, np.zeros(10, np.float32)

        def verdict(positions):
            table.positions[:] = positions
            return env.step(rest)[4]["is_success"]

        nudge = np.outer(np.eye(5)[2], -np.sign(table.targets[2]) / 2**0.5)
        assert verdict(table.targets + 0.98 * nudge)
        assert not verdict(table.targets + 1.02 * nudge)
        assert verdict(np.roll(table.targets, 1, 0)) == swapped_counts


def test_the_actuators_are_shuffled():
    with gymnasium.make("worldmodel/Arrange-v0", num_objects=4, size=64) as env:
        movers = set()
        for seed in range(12):
            env.reset(seed=seed)
            before = env.unwrapped.positions.copy()
            env.step(np.eye(8, dtype=np.float32)[0])
            (mover,) = np.flatnonzero(np.abs(env.unwrapped.positions - before).max(1) > 0.01)
            movers.add(mover)
        assert len(movers) > 2


@pytest.mark.parametrize("name", layouts.SHAPES)
@pytest.mark.parametrize("count", [1, 3, 5, 8])
def test_shapes_are_the_planners(name, count):
    in_pixels = 63.5 + layouts.shape(name, count) * (1, -1) / layouts.PIXEL
    assert np.allclose(in_pixels, SHAPES[name](count).points)


def test_the_goal_image_shows_the_star_and_no_pusher():
    with gymnasium.make("worldmodel/Push-v0", goal="star", size=128) as env:
        observation = env.reset(seed=2)[0]
    assert all(np.ptp(observation["goal"][round(y), round(x)]) > 80 for x, y in SHAPES["star"](5).points)
    dark = {key: int((image.max(-1) < 45).sum()) for key, image in observation.items()}
    assert dark["goal"] < 10 < 30 < dark["pixels"]


def test_two_alive_at_once_and_in_vectors():
    first, second = (gymnasium.make("worldmodel/Push-v0", size=64, render_mode="rgb_array") for _ in range(2))
    images = [env.reset(seed=seed)[0]["pixels"] for seed, env in enumerate((first, second))]
    assert not np.array_equal(*images)
    assert np.array_equal(first.render(), images[0])
    first.close()
    assert np.array_equal(second.render(), images[1])
    together = gymnasium.make_vec("worldmodel/Push-v0", 2, "sync", size=64)
    forked = gymnasium.make_vec("worldmodel/Push-v0", 2, "async", size=64)
    forked.reset_async(seed=[0, 1])
    assert np.array_equal(forked.reset_wait(timeout=60)[0]["pixels"], images)
    assert np.array_equal(together.reset(seed=[0, 1])[0]["pixels"], images)
    for many in (together, forked):
        assert many.step(many.action_space.sample())[4]["is_success"].shape == (2,)
        many.close()
    second.close()


@pytest.mark.parametrize("arguments", [{"num_objects": 0}, {"num_objects": 2.5}, {"goal": "heart"}, {"size": 8}])
def test_bad_arguments_are_named(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))):
        gymnasium.make("worldmodel/Push-v0", **arguments)


def test_the_reacher_score_is_mujocos_fingertip():
    with gymnasium.make("Reacher-v5") as env:
        env.reset(seed=0)
        env.unwrapped.set_state(np.array([1.0, -2, 0, 0]), np.zeros(4))
        truth = 100 * env.unwrapped.get_body_com("fingertip")[:2]
        assert np.allclose(BENCHMARKS["Reacher-v5"].state(env.unwrapped), truth)


def test_the_block_angle_wraps():
    errors = BENCHMARKS["gym_pusht/PushT-v0"].errors(np.array([3, 4, np.radians(355)]), np.array([0, 0, np.radians(5)]))
    assert errors == pytest.approx({"block_units": 5, "block_degrees": 10})
