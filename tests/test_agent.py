"""The bundled agents through the Python API."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
from playing import TEST_SEED, play

import worldmodel.envs  # noqa: F401
from worldmodel import Agent, WorldModelError
from worldmodel.control.horizon import ControlConfig


def succeeds_in_100_steps(env, agent):
    return play(env, agent.act, TEST_SEED, 100)[1]["is_success"]


def test_push_needs_its_learned_dynamics():
    with gymnasium.make("worldmodel/Push-v0", num_objects=2) as env:
        assert succeeds_in_100_steps(env, Agent.load("push"))
        assert not succeeds_in_100_steps(env, Agent.load("push", config=ControlConfig(learned_dynamics=False)))


@pytest.mark.parametrize("count", [1, 3, 7])
def test_arrange_takes_any_number_of_objects(count):
    with gymnasium.make("worldmodel/Arrange-v0", num_objects=count) as env:
        assert succeeds_in_100_steps(env, Agent.load("arrange"))


@pytest.mark.parametrize("planner", ["gradient", "cem", "icem", "mppi", "hybrid"])
def test_every_planner_acts_within_bounds_and_repeats_itself(planner):
    agent = Agent.load("push", planner)
    with gymnasium.make("worldmodel/Push-v0") as env:
        first, _ = play(env, agent.act, seed=1, steps=4)
        agent.reset()
        second, _ = play(env, agent.act, seed=1, steps=4)
    assert np.array_equal(first, second)
    assert np.abs(first).max() > 0.3


def test_memory_does_not_grow_with_the_episode():
    agent = Agent.load("push", config=ControlConfig(horizon=1))
    sizes = []
    with gymnasium.make("worldmodel/Push-v0") as env:
        observation, _ = env.reset(seed=0)
        tracemalloc.start()
        for _ in range(90):
            observation = env.step(agent.act(observation))[0]
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert max(sizes[-10:]) - max(sizes[20:30]) < 60 * 5000  # One frame's mask is 50,000 bytes.


def test_misuse_is_explained():
    with pytest.raises(WorldModelError, match="is a video model"):
        Agent.load("default")
    agent = Agent.load("push")
    with gymnasium.make("worldmodel/Push-v0") as env:
        image = env.reset(seed=0)[0]["pixels"]
    with pytest.raises(WorldModelError, match="needs a goal"):
        agent.act(image)
    with pytest.raises(WorldModelError, match="uint8 RGB"):
        agent.act({"pixels": image / 255, "goal": image})
    with pytest.raises(WorldModelError, match="shows none of the objects"):
        agent.act({"pixels": image, "goal": agent.encoder.background.empty_scene(image)})
