"""Running an agent and a random policy on the same episodes, and scoring both."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import gymnasium
import numpy as np
from tqdm import tqdm

from worldmodel.control.goals import Goal
from worldmodel.environment import View, World
from worldmodel.errors import WorldModelError
from worldmodel.evaluation import trials
from worldmodel.evaluation.summary import Scores, Summary, summarise

OURS = "worldmodel/"  # The start of our environments' ids.
USUAL_STEPS = 50  # For a goal that is not the environment's own.
SAFETY_STEPS = 1000  # For the own task of an environment that declares no time limit, and so may never end.

Policy = Callable[[View], np.ndarray]
Watcher = Callable[[Iterator[View], Goal | None], None]


class GoalPolicy(Protocol):
    """What is tested: an `Agent`, or anything else with its two methods. `concerns` is read if it has that too."""

    def reset(self, goal: object, seed: int, action_space: gymnasium.Space[Any]) -> None:
        """Start an episode."""

    def act(self, observation: Any) -> np.ndarray:
        """Return the action for `{"pixels": image, "goal": image or None}`."""


@dataclass
class ControlResult:
    """The scores of each episode, in order.

    Attributes:
        goal_source: Where the goals came from: "environment", "given" or "play".
        agent: The agent's scores.
        random: Those of uniformly random actions.
        errors: By episode, why the agent could not go on. These episodes count as failures.
        unfinished: The episodes of the environment's own task that the agent's step limit cut short.
        concerns: What the agent said of its own sight, each with its number of episodes.
    """

    goal_source: str
    agent: list[Scores] = field(default_factory=list)
    random: list[Scores] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
    unfinished: list[int] = field(default_factory=list)
    concerns: Counter[str] = field(default_factory=Counter)

    def summaries(self) -> dict[str, Summary]:
        """Return each policy's means and intervals."""
        random = summarise(self.random)
        del random["step_ms"]
        return {"agent": summarise(self.agent), "random": random}


class _Episode:
    """One policy's run of a trial. It takes place as `views` is consumed, so that a recording can follow it."""

    def __init__(self, world: World, trial: trials.Trial, policy: Policy, max_steps: int | None) -> None:
        self.scores: Scores = {}
        self.error: WorldModelError | None = None
        self.cut_short = False
        self.views = self._run(world, trial, policy, max_steps)

    def _run(self, world: World, trial: trials.Trial, policy: Policy, max_steps: int | None) -> Iterator[View]:
        """Yield each view once the policy has answered it, and then the last."""
        view = trial.start()
        before = trial.judge(view)
        steps = 0
        seconds = 0.0
        while not view.over and steps != max_steps:
            began = time.perf_counter()
            try:
                action = policy(view)
            except WorldModelError as error:
                self.error = error
                break
            seconds += time.perf_counter() - began
            yield view
            view = world.step(action)
            steps += 1

        after = trial.judge(view)
        self.scores = after | {f"{name}_before": before[name] for name in after if name in before and name != "success"}
        if self.error is None:
            self.scores |= {"steps": steps, "step_ms": 1000 * seconds / steps}
            self.cut_short = not view.over
        elif "success" in after:
            self.scores["success"] = False
        yield view

    def finish(self) -> Scores:
        """Run what is left of the episode, and return its scores."""
        for _ in self.views:
            pass
        return self.scores


def _step_limit(world: World, goal_source: str) -> int | None:
    """An environment's own task runs until the environment ends it."""
    if goal_source != "environment":
        return USUAL_STEPS
    has_time_limit = world.name.startswith(OURS) or (world.env.spec and world.env.spec.max_episode_steps)
    return None if has_time_limit else SAFETY_STEPS


def _trial_maker(world: World, goal: Goal | None, own_task: bool) -> tuple[str, Callable[..., trials.Trial]]:
    """Where the goals come from, and the function from a split and an index to a trial."""
    if own_task or (goal is None and world.has_goal):
        return "environment", partial(trials.own_trial, world, goal=goal)
    if goal is not None:
        return "given", partial(trials.given_trial, world, goal=goal)
    return "play", partial(trials.play_trial, world)


def _unless_all_failed(episode: _Episode, earlier_all_failed: bool) -> Iterator[View]:
    """The last episode's views. An agent that could finish no episode has no score, so its error is raised."""
    for view in episode.views:
        if episode.error is not None and earlier_all_failed:
            raise episode.error
        yield view


def _count_silence_as_failure(rows: list[Scores]) -> None:
    """Some environments give their verdict only on success, or only at an episode's last step."""
    if any("success" in row for row in rows):
        for row in rows:
            row.setdefault("success", False)


def evaluate_control(
    agent: GoalPolicy,
    world: World,
    episodes: Sequence[int],
    *,
    goal: Goal | None = None,
    own_task: bool = False,
    split: str = "test",
    max_steps: int | None = None,
    watch_last: Watcher | None = None,
) -> ControlResult:
    """Score an agent, and a random policy, on some episodes of an environment.

    Args:
        agent: It is reset before each episode.
        world: The environment.
        episodes: The episodes' indices, such as `range(50)`. With `split` they settle the seeds.
        goal: One goal for all episodes. By default it is the environment's goal image or, failing that, one from play.
        own_task: Whether `goal` is the environment's own task, so that the environment's verdict counts.
        split: "test" or "tune".
        max_steps: By default the environment's own task runs to its end, and any other for 50 steps.
        watch_last: It is called with the last episode's views, which come as the agent answers them, and its goal.

    Raises:
        WorldModelError: If the agent could finish none of the episodes.
    """
    goal_source, make_trial = _trial_maker(world, goal, own_task)
    max_steps = max_steps or _step_limit(world, goal_source)
    result = ControlResult(goal_source)

    def agent_policy(view: View) -> np.ndarray:
        return agent.act({"pixels": view.pixels, "goal": view.goal})

    def random_policy(_: View) -> np.ndarray:
        return world.actions.sample()

    for row, index in enumerate(tqdm(episodes, unit="episode", disable=len(episodes) == 1)):
        trial = make_trial(split, index)
        agent.reset(trial.goal, index, world.actions)
        episode = _Episode(world, trial, agent_policy, max_steps)
        if row == len(episodes) - 1:
            views = _unless_all_failed(episode, earlier_all_failed=len(result.errors) == row)
            if watch_last is not None:
                watch_last(views, trial.goal)
            for _ in views:
                pass
        result.agent.append(episode.finish())
        result.concerns.update(getattr(agent, "concerns", list)())
        if episode.error is not None:
            result.errors[index] = str(episode.error)
        if episode.cut_short and goal_source == "environment":
            result.unfinished.append(index)

        world.actions.seed(index)
        result.random.append(_Episode(world, trial, random_policy, max_steps).finish())

    _count_silence_as_failure(result.agent + result.random)
    return result
