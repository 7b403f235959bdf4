"""`worldmodel control`."""

from argparse import Namespace
from collections import deque
from collections.abc import Iterable
from functools import partial

import numpy as np
from tqdm import tqdm

from worldmodel.agent import Agent
from worldmodel.cli.output import set_aside, write_result
from worldmodel.cli.settings import load_settings
from worldmodel.cli.worlds import AGENTS, open_world, plain_id
from worldmodel.control.goal_files import read_goal
from worldmodel.control.goals import SHAPES, Goal
from worldmodel.environment import View, World, episode_seed
from worldmodel.envs.external import BENCHMARKS, Benchmark
from worldmodel.errors import WorldModelError
from worldmodel.evaluation import trials
from worldmodel.evaluation.scores import Scores
from worldmodel.evaluation.summary import summarise, table
from worldmodel.viz import plots
from worldmodel.viz.control import record
from worldmodel.viz.report import Report
from worldmodel.viz.video import write_video

STEPS, FPS, OURS = 50, 10, "worldmodel/"


def _referee(world: World, benchmark: Benchmark) -> trials.Judge:
    goal = benchmark.state(world.env.unwrapped)

    def judge(_: View) -> Scores:
        errors = benchmark.errors(benchmark.state(world.env.unwrapped), goal)
        return {"success": all(errors[name] <= most for name, most in benchmark.tolerances.items()), **errors}

    return judge


def _trial(world: World, agent: Agent, goal: Goal | None, own_task: bool, split: str, index: int) -> trials.Trial:
    """The environment's verdict counts only if the goal is the environment's."""
    if own_task or goal is not None:
        return trials.Trial(
            episode_seed(split, index), goal, trials.own_verdict if own_task else partial(trials.likeness, goal)
        )
    referee = partial(_referee, world, BENCHMARKS[world.name]) if world.name in BENCHMARKS else None
    return trials.from_play(world, agent.model, split, index, referee)


def _write(arguments: Namespace, pages: Iterable[np.ndarray]) -> None:
    """An MP4 is written as the episode runs. A GIF needs all its frames in memory."""
    set_aside(arguments.out, "control.mp4", "control.gif")
    if arguments.gif:
        write_video(arguments.out / "control.gif", pages := list(pages), FPS)
    write_video(arguments.out / "control.mp4", pages, FPS)


def _episodes(
    arguments: Namespace, world: World, agent: Agent, goal: Goal | None, own_task: bool
) -> dict[str, list[Scores]]:
    """The scores of the agent and of a random policy on the same episodes. The agent's last one is recorded."""
    ends_itself = world.name.startswith(OURS) or (world.env.spec and world.env.spec.max_episode_steps)
    steps = arguments.steps or (None if own_task and ends_itself else STEPS)
    indices = range(arguments.seed, arguments.seed + arguments.episodes)
    rows: dict[str, list[Scores]] = {policy: [{} for _ in indices] for policy in ("agent", "random")}

    def act(view: View) -> np.ndarray:
        return agent.act({"pixels": view.pixels, "goal": view.goal})

    for row, index in enumerate(tqdm(indices, unit="episode", disable=len(indices) == 1)):
        trial = _trial(world, agent, goal, own_task, arguments.split, index)
        agent.reset(trial.goal, index, world.actions)
        views = trials.run(world, trial, act, steps, rows["agent"][row])
        if index == indices[-1]:
            _write(arguments, record(views, agent, trial.goal))
        deque(views, maxlen=0)
        world.actions.seed(index)
        deque(trials.run(world, trial, lambda _: world.actions.sample(), steps, rows["random"][row]), maxlen=0)
    return rows


def run(arguments: Namespace) -> None:
    settings, name = load_settings(arguments.overrides, has_env=True), plain_id(arguments.env)
    if arguments.device not in ("auto", "cpu"):
        raise WorldModelError("agents act on the CPU; --device is for training them")
    goal = None if arguments.goal is None else read_goal(arguments.goal)
    shape = (arguments.goal or "").strip().lower()
    if own_shape := name.startswith(OURS) and shape in SHAPES:  # Our environments score a named shape themselves.
        settings.env["goal"] = shape
    with open_world(arguments.env, settings.env) as world:
        if not (model := arguments.model or AGENTS.get(world.name)):
            raise WorldModelError(f"no agent is bundled for {name}; see `worldmodel train all --env` and --model")
        agent = Agent.load(model, arguments.planner, settings.control, settings.permanence)
        agent.reset(action_space=world.actions)
        rows = _episodes(arguments, world, agent, goal, own_shape or (world.has_goal and goal is None))

    summaries = {policy: summarise(scores) for policy, scores in rows.items()}
    del summaries["random"]["step_ms"]
    means = {score: estimate["mean"] for score, estimate in summaries["agent"].items()}
    shown = [score for score in summaries["agent"] if score in summaries["random"]][:4]
    panels = {
        name: {policy: [row[name] for row in own if name in row] for policy, own in rows.items()} for name in shown
    }
    write_result(
        arguments,
        settings,
        {**means, "episodes": arguments.episodes, "scores": summaries, "per_episode": rows["agent"]},
        Report(arguments.out / "control.mp4", {"Each episode's scores": plots.bars(panels)}, summaries),
    )
    for policy, summary in summaries.items():
        print(f"{policy}\n{table(summary)}")
    if "success" not in means:
        print("the environment does not score this goal; see the recording")
    print(f"video: {arguments.out / 'control.mp4'}\nreport: {arguments.out / 'report.html'}")
