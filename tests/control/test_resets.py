import gymnasium
import numpy as np
import pytest
import torch

import worldmodel.envs  # noqa: F401
from worldmodel import Agent
from worldmodel.control.resets import was_reset
from worldmodel.slots import Slots

HERE = [(-0.6, -0.6), (0.0, 0.0), (0.6, 0.6)]
THERE = [(0.6, -0.6), (-0.6, 0.0), (0.0, 0.6)]


def scene(centres, visible=(True, True, True)):
    """The background and three small objects of different colours."""
    pose = torch.tensor([(x, y, -3.0, -3.0) for x, y in [(0, 0), *centres]])
    shown = torch.tensor([True, *visible])
    return Slots(4 * torch.eye(4), pose, shown, torch.zeros_like(shown))


@pytest.mark.parametrize(
    ("now", "expected", "new_goal", "reset"),
    [
        (scene(THERE), HERE, False, True),
        (scene(THERE), THERE, False, False),  # Fast motion that the model foresaw.
        (scene([THERE[0], *HERE[1:]]), HERE, False, False),
        (scene([THERE[0], *HERE[1:]]), HERE, True, True),
        (scene(HERE), HERE, True, False),
        (scene(HERE, (True, False, False)), HERE, True, False),  # Objects hide.
    ],
)
def test_only_an_unforeseen_change_of_scene_is_a_reset(now, expected, new_goal, reset):
    assert was_reset(scene(HERE), now, lambda: scene(expected), new_goal) == reset


@pytest.mark.parametrize(("name", "goal"), [("Arrange", None), ("Arrange", "line"), ("Push", None)])
def test_a_second_episode_goes_as_it_would_after_a_reset(name, goal):
    def actions(seed):
        observation, _ = env.reset(seed=2 * 10**9 + seed)
        taken = []
        for _ in range(7):
            taken.append(agent.act(observation))
            observation = env.step(taken[-1])[0]
        return taken

    agent = Agent.load(name.lower())
    with gymnasium.make(f"worldmodel/{name}-v0", num_objects=2) as env:
        agent.reset(goal)
        actions(0)
        without_reset = actions(1)
        agent.reset(goal)
        assert np.array_equal(without_reset, actions(1))
