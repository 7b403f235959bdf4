"""An agent in environments whose observations and actions are not laid out as in training."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import FrameStackObservation, RescaleAction, TransformObservation

import worldmodel.envs  # noqa: F401
from worldmodel import Agent, WorldModelError


@pytest.fixture
def agent():
    return Agent.load("arrange")


@pytest.fixture
def arrange():
    with gymnasium.make("worldmodel/Arrange-v0", num_objects=1, max_steps=30, disable_env_checker=True) as env:
        yield env


def play(agent, env, steps=30, **arguments):
    """The actions taken, and whether they succeeded."""
    observation, _ = env.reset(seed=2 * 10**9)
    agent.reset(action_space=env.action_space, **arguments)
    actions = []
    for _ in range(steps):
        actions.append(agent.act(observation))
        assert actions[-1] in env.action_space
        observation, _, terminated, _, info = env.step(actions[-1])
        if terminated:
            break
    return np.array(actions), info["is_success"]


def test_actions_are_rescaled_to_other_bounds(agent, arrange):
    low, high = np.float32([0, -30]), np.float32([1, 10])
    plain, _ = play(agent, arrange, 3)
    rescaled, success = play(agent, RescaleAction(arrange, low, high))
    assert success
    assert rescaled[:3] == pytest.approx(low + (plain + 1) / 2 * (high - low), abs=0.05)


def test_an_agent_that_knows_only_a_logs_extremes_keeps_its_units(agent, arrange, tmp_path):
    plain, _ = play(agent, arrange, 3)
    agent.adapter.config.bounds_declared = False
    agent.save(tmp_path / "logged")
    agent = Agent.load(tmp_path / "logged")
    arrange.action_space = Box(-3, 5, (2,))
    assert np.array_equal(play(agent, arrange, 3)[0], plain)
    with pytest.raises(WorldModelError, match="do not fit"):
        agent.reset(action_space=Box(0, 1, (2,)))


def test_stacked_signed_channels_first_cameras_give_the_same_actions(agent, arrange):
    def recast(seen):
        images = {"top": seen["pixels"], "side": seen["pixels"][::-1], "desired_goal": seen["goal"]}
        return {name: np.float32(image.transpose(2, 0, 1) / 127.5 - 1) for name, image in images.items()}

    space = gymnasium.spaces.Dict(dict.fromkeys(["top", "side", "desired_goal"], Box(-1, 1, (3, 224, 224))))
    env = FrameStackObservation(TransformObservation(arrange, recast, space), 2)
    actions, _ = play(agent, env, 5, observation_space=env.observation_space, camera="top")
    assert np.array_equal(actions, play(agent, arrange, 5)[0])


def test_a_goal_for_reset_may_be_channels_first_and_float(agent, arrange):
    goal = arrange.reset(seed=2 * 10**9)[0]["goal"].transpose(2, 0, 1) / 255
    assert np.array_equal(play(agent, arrange, 5, goal=goal)[0], play(agent, arrange, 5)[0])
