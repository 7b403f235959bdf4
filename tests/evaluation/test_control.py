import itertools

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from toy_envs import Dot

from worldmodel import WorldModelError
from worldmodel.environment import World
from worldmodel.evaluation import control
from worldmodel.evaluation.control import evaluate_control


def find_dot(image):
    return np.argwhere(image[..., 0] < 100).mean(0)[::-1]


class Seeker:
    """Heads straight for the goal, and keeps each episode's first image and goal."""

    def __init__(self, effort=1.0, gives_up_in=()):
        self.effort = effort
        self.gives_up_in = gives_up_in
        self.seen = {}

    def reset(self, goal, seed, action_space):
        self.goal = goal
        self.episode = seed

    def act(self, observation):
        if self.episode in self.gives_up_in:
            raise WorldModelError("the goal matches nothing")
        goal = observation["goal"] if self.goal is None else self.goal
        self.seen.setdefault(self.episode, (observation["pixels"], goal))
        return self.effort * ((find_dot(goal) - find_dot(observation["pixels"])) / 4).clip(-1, 1)


def no_goal(image, goal, solved):
    return image, {"is_success": True}


@pytest.fixture(autouse=True)
def _short_safety_limit(monkeypatch):
    monkeypatch.setattr(control, "SAFETY_STEPS", 120)


def test_an_own_task_runs_until_the_environment_ends_it():
    result = evaluate_control(Seeker(), World(Dot(speed=1.0)), [0])
    assert (result.goal_source, result.agent[0]["success"], result.unfinished) == ("environment", True, [])
    assert result.agent[0]["steps"] > 70
    assert (result.random[0]["success"], result.random[0]["steps"]) == (False, 120)


def test_an_episode_that_never_ends_is_stopped_and_reported():
    result = evaluate_control(Seeker(effort=0), World(Dot()), [4])
    assert (result.agent[0]["success"], result.unfinished) == (False, [4])


@pytest.mark.parametrize("failing", [(0,), (2,), (0, 1)])
def test_an_episode_in_which_the_agent_gives_up_is_a_failure(failing):
    def verdict_only_on_success(image, goal, solved):
        return image, {"goal": goal} | ({"success": True} if solved else {})

    world = World(TimeLimit(Dot(verdict_only_on_success), 30))
    result = evaluate_control(Seeker(gives_up_in=failing), world, range(3))
    assert [row["success"] for row in result.agent] == [index not in failing for index in range(3)]
    assert result.errors == dict.fromkeys(failing, "the goal matches nothing")
    assert result.summaries()["agent"]["success"]["episodes"] == 3


def test_an_agent_that_finishes_no_episode_has_no_score():
    with pytest.raises(WorldModelError, match="matches nothing"):
        evaluate_control(Seeker(gives_up_in=(0, 1)), World(TimeLimit(Dot(), 2)), range(2))


def test_an_own_goal_without_a_verdict_is_scored_by_pixels():
    world = World(Dot(lambda image, goal, _: (image, {"goal": goal})))
    scores = evaluate_control(Seeker(), world, [0], max_steps=30).agent[0]
    assert "success" not in scores
    assert scores["pixels_off_goal"] < scores["pixels_off_goal_before"] / 4


def test_solved_starts_are_drawn_again():
    world = World(Dot(draw_start=lambda rng: Dot.GOAL - (1 if rng.random() < 0.7 else 30)))
    result = evaluate_control(Seeker(effort=0), world, range(8), max_steps=1)
    assert not any(row["success"] for row in result.agent + result.random)


def test_goals_from_play_are_away_from_the_start_and_the_same_for_every_agent():
    keen, idle = Seeker(), Seeker(effort=0)
    for agent in (keen, idle):
        world = World(Dot(no_goal, speed=1.0, draw_start=lambda rng: rng.uniform(40, 60, 2)))
        result = evaluate_control(agent, world, range(4), max_steps=2)
        assert result.goal_source == "play"
        assert not any("success" in row for row in result.agent)
    for episode, (start, goal) in keen.seen.items():
        assert np.array_equal(goal, idle.seen[episode][1])
        assert np.linalg.norm(find_dot(goal) - find_dot(start)) > 2


def test_play_that_moves_nothing_gives_no_goal():
    with pytest.raises(WorldModelError, match="play never left the start"):
        evaluate_control(Seeker(), World(TimeLimit(Dot(no_goal, speed=0.0), 1)), [0])


def test_a_reset_that_does_not_repeat_serves_its_own_goal_but_not_one_from_play():
    places = (np.array([x, 30.0]) for x in itertools.cycle(range(20, 100, 7)))
    own = evaluate_control(Seeker(), World(Dot(draw_start=lambda _: next(places))), [0], max_steps=30)
    assert own.agent[0]["success"]
    with pytest.raises(WorldModelError, match="starts differently each time"):
        evaluate_control(Seeker(), World(Dot(no_goal, draw_start=lambda _: next(places))), [0])
