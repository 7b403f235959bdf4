"""Agents that act on objects which they cannot see."""

import gymnasium
import numpy as np
from playing import TEST_SEED, succeeds

import worldmodel.envs  # noqa: F401
from worldmodel import Agent
from worldmodel.envs.layouts import VIEW
from worldmodel.perception.permanence import PermanenceConfig


def shell_game_wins(agent):
    wins = []
    with gymnasium.make("worldmodel/ShellGame-v0", swaps=3) as env:
        for seed in range(TEST_SEED, TEST_SEED + 3):
            agent.reset()
            wins.append(succeeds(env, agent.act, seed))
    return wins


def test_the_agent_wins_the_shell_game_only_with_the_walker():
    assert all(shell_game_wins(Agent.load("shell-game")))
    assert not all(shell_game_wins(Agent.load("shell-game", permanence=PermanenceConfig(walker=False))))


def test_the_agent_knows_where_an_object_is_as_it_pushes_it_under_the_roof():
    agent = Agent.load("push")
    errors = []
    with gymnasium.make("worldmodel/Push-v0", num_objects=1, occluder=True) as env:

        def act(observation):
            action = agent.act(observation)
            truth = env.unwrapped.positions[0]
            if abs(truth[1]) < 0.5:
                (slot,) = agent.episode.targets.ids
                believed = agent.episode.belief.slots.centres[slot].numpy() * [VIEW, -VIEW]
                errors.append(np.linalg.norm(believed - truth))
            return action

        assert succeeds(env, act)
    assert errors
    assert max(errors) < 0.4
