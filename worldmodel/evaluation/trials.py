"""The start, the goal and the scoring rule of each episode of control. None of them depends on the agent."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from worldmodel.control.goals import Goal
from worldmodel.control.play import RandomPolicy
from worldmodel.environment import View, World, episode_seed, is_image, to_action
from worldmodel.envs.external import BENCHMARKS, Benchmark
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.summary import Scores
from worldmodel.frames import resize
from worldmodel.perception.encoders.color.background import foreground

PLAY_STEPS = 25  # A goal from play lies this many steps from the start.
MOST_DRAWS = 30  # Of a start or a goal, before giving up on finding one that is not already solved.
REDRAW_STRIDE = 10**7  # Between the seeds of one episode's starts, so that they are not those of other episodes.
PLAYS_COMPARED = 4  # Where no simulator can tell a solved start, the goal is the furthest end of this many plays.
GENTLEST_PLAY = 0.3  # The least strength of those plays' commands.
COMPARED_SIZE = 224

Judge = Callable[[View], Scores]


class Trial(NamedTuple):
    """One episode, which any policy can then be run on.

    Attributes:
        start: Resets the environment, and returns the first view.
        goal: For `Agent.reset`. None leaves it to the views.
        judge: Scores the present view.
    """

    start: Callable[[], View]
    goal: Goal | None
    judge: Judge


def percent_different(image: np.ndarray, other: np.ndarray) -> float:
    """Return the percentage of pixels that plainly differ between two RGB images, which may differ in size."""
    first, second = (resize(each[None], COMPARED_SIZE)[0] for each in (image, other))
    return 100 * float(foreground(first, second).mean())


def _score_by_pixels(goal: object, view: View) -> Scores:
    """The score where there is no simulator to ask. A goal that is not an image gets none."""
    return {"pixels_off_goal": percent_different(view.pixels, goal)} if is_image(goal) else {}


def _score_by_environment(view: View) -> Scores:
    return _score_by_pixels(view.goal, view) if view.success is None else {"success": view.success}


def _score_by_state(world: World, benchmark: Benchmark, goal_state: np.ndarray, _: View) -> Scores:
    errors = benchmark.errors(benchmark.state(world.env.unwrapped), goal_state)
    success = all(errors[name] <= tolerance for name, tolerance in benchmark.tolerances.items())
    return {"success": success, **errors}


def own_trial(world: World, split: str, index: int, goal: Goal | None = None) -> Trial:
    """Return an episode of the environment's own task. A start that is already solved is drawn again.

    The goal comes with each reset, so the resets need not repeat. `goal` describes the same task to the agent in
    another way, such as by a shape's name.
    """

    def start() -> View:
        for draw in range(MOST_DRAWS):
            view = world.reset(episode_seed(split, index + draw * REDRAW_STRIDE))
            looks_solved = view.goal is not None and np.array_equal(view.goal, view.pixels)
            if not (view.success or looks_solved):
                return view
        raise WorldModelError(f"{world.name} started at its goal in each of {MOST_DRAWS} resets")

    return Trial(start, goal, _score_by_environment)


def given_trial(world: World, split: str, index: int, goal: Goal) -> Trial:
    """Return an episode with the user's goal. The environment's verdict is about another goal, and is not used."""
    return Trial(partial(world.reset, episode_seed(split, index)), goal, partial(_score_by_pixels, goal))


def play_trial(world: World, split: str, index: int) -> Trial:
    """Return an episode whose goal is the image after 25 steps of random play from its start.

    Raises:
        WorldModelError: If play changes nothing, or if the start cannot be had again.
    """
    seed = episode_seed(split, index)
    start = partial(_reset_again, world, seed, world.reset(seed).pixels)
    benchmark = BENCHMARKS.get(world.name)
    trial = _furthest_play(world, start, seed) if benchmark is None else _unsolved_play(world, start, seed, benchmark)
    if trial is None:
        raise WorldModelError(f"play never left the start of episode {index} of {world.name}, so it gives no goal")
    return trial


def _reset_again(world: World, seed: int, first_image: np.ndarray) -> View:
    """A goal from play is known to be within reach only from the start that the play had."""
    view = world.reset(seed)
    if percent_different(view.pixels, first_image) > 0:
        raise WorldModelError(
            f"{world.name} starts differently each time with the same seed, so a goal cannot come from play; "
            "make its reset(seed=...) repeat, or give a goal image"
        )
    return view


def _random_actions(world: World, policy: RandomPolicy) -> Iterator[np.ndarray]:
    while True:
        yield to_action(policy(), world.actions)


def _play(world: World, view: View, actions: Iterator[np.ndarray]) -> np.ndarray:
    """Play on from a view, and return the last image."""
    for action in islice(actions, PLAY_STEPS):
        view = world.step(action)
        if view.over:
            break
    return view.pixels


def _unsolved_play(world: World, start: Callable[[], View], seed: int, benchmark: Benchmark) -> Trial | None:
    """The first play whose end the start does not count as, by the benchmark's rule."""
    view = start()
    for draw in range(MOST_DRAWS):
        rng = np.random.default_rng([seed, draw])
        if benchmark.play is None:
            actions = _random_actions(world, RandomPolicy(world.actions.low.size, rng))
        else:
            actions = benchmark.play(world.env.unwrapped, rng)
        goal = _play(world, view, actions)
        judge = partial(_score_by_state, world, benchmark, benchmark.state(world.env.unwrapped))
        view = start()
        if not judge(view)["success"]:
            return Trial(start, goal, judge)
    return None


def _furthest_play(world: World, start: Callable[[], View], seed: int) -> Trial | None:
    """Of a few plays, the one whose end looks least like the start."""
    furthest, trial = 0.0, None
    for draw in range(MOST_DRAWS):
        view = start()
        policy = RandomPolicy(world.actions.low.size, np.random.default_rng([seed, draw]), GENTLEST_PLAY)
        goal = _play(world, view, _random_actions(world, policy))
        distance = percent_different(view.pixels, goal)
        if distance > furthest:
            furthest = distance
            trial = Trial(start, goal, partial(_score_by_pixels, goal))
        if trial is not None and draw + 1 >= PLAYS_COMPARED:
            break
    return trial
