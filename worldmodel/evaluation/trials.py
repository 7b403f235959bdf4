"""Episodes of control: setting a goal, running a policy towards it, and scoring the end."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from worldmodel.control.agent_model import AgentModel
from worldmodel.control.goals import Goal
from worldmodel.environment import View, World, episode_seed, is_image
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.scores import Scores
from worldmodel.frames import resize
from worldmodel.perception.encoders.color.background import figure
from worldmodel.training.experience import played

GOAL_STEPS, REDRAWS = 25, 30
Policy = Callable[[View], np.ndarray]
Judge = Callable[[View], Scores]


class Referee(Protocol):
    def __call__(self) -> Judge:
        """A judge of later states against the environment's present one."""


class Trial(NamedTuple):
    seed: int
    goal: Goal | None  # For `Agent.reset`; None leaves it to the observations.
    judge: Judge


def own_verdict(view: View) -> Scores:
    return {"success": bool(view.info["is_success"])} if "is_success" in view.info else {}


def likeness(goal: object, view: View) -> Scores:
    """With no simulator to ask: the percentage of pixels that plainly differ from a goal image."""
    if not is_image(goal):
        return {}
    return {
        "pixels_off_goal": 100 * float(figure(*(resize(image[None], 224)[0] for image in (view.pixels, goal))).mean())
    }


def from_play(world: World, model: AgentModel, split: str, index: int, referee: Referee | None) -> Trial:
    """The goal is the image 25 steps into play from the episode's start. Play that leaves it solved is redrawn."""
    seed = episode_seed(split, index)
    for attempt in range(REDRAWS):
        image = deque(played(world, model, seed, GOAL_STEPS, attempt), maxlen=1)[0][0]
        judge = referee() if referee else partial(likeness, image)
        if not judge(world.reset(seed)).get("success"):
            return Trial(seed, image, judge)
    raise WorldModelError(f"play never left the start of episode {index} of {world.name}")


def run(world: World, trial: Trial, policy: Policy, steps: int | None, scores: Scores) -> Iterator[View]:
    """Yield each view once the policy has answered it, and the last. `scores` is filled in at the end."""
    view, thinking = world.reset(trial.seed), 0.0
    before = {f"{name}_before": value for name, value in trial.judge(view).items() if name != "success"}
    for taken in count(1):
        began = time.perf_counter()
        action = policy(view)
        thinking += time.perf_counter() - began
        yield view
        view = world.step(action)
        if view.over or taken == steps:
            break
    scores |= trial.judge(view) | before | {"steps": taken, "step_ms": 1000 * thinking / taken}
    yield view
