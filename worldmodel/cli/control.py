"""`worldmodel control`."""

from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from tqdm import trange

from envs.external import BENCHMARKS, Benchmark
from worldmodel.agent import Agent
from worldmodel.cli.output import set_aside, write_result
from worldmodel.cli.settings import load_settings
from worldmodel.cli.worlds import AGENTS, open_world, plain_id
from worldmodel.control.goals import SHAPES, Goal, read_goal
from worldmodel.devices import choose_device
from worldmodel.environment import View, World, episode_seed
from worldmodel.errors import WorldModelError
from worldmodel.evaluation import trials
from worldmodel.evaluation.scores import Scores
from worldmodel.evaluation.summary import summarise, table
from worldmodel.viz.control import imagined, page, with_aims
from worldmodel.viz.video import write_video

STEPS, FPS, PAUSE = 50, 10, 10


def _referee(world: World, benchmark: Benchmark) -> trials.Judge:
    goal = benchmark.state(world.env.unwrapped)

    def judge(_: View) -> Scores:
        errors = benchmark.errors(benchmark.state(world.env.unwrapped), goal)
        return {"success": all(errors[name] <= most for name, most in benchmark.tolerances.items()), **errors}

    return judge


def _trial(world: World, agent: Agent, goal: Goal | None, own_task: bool, split: str, index: int) -> trials.Trial:
    """The environment's verdict counts only if the goal is the environment's."""
    if own_task or goal is not None:
        return trials.Trial(episode_seed(split, index), goal, trials.own_verdict if own_task else trials.unscored)
    referee = partial(_referee, world, BENCHMARKS[world.name]) if world.name in BENCHMARKS else None
    return trials.from_play(world, agent.model, split, index, referee)


def _pages(views: Iterable[View], agent: Agent, goal: object) -> Iterator[np.ndarray]:
    future, seen = None, None
    for step, view in enumerate(views):
        frame = agent.model.fitted(view.pixels)
        plate = agent.model.backdrop.plate(frame)
        if agent.sight is not None and agent.sight is not seen:
            seen, foresight = agent.sight, agent.foresight()
            future = None if foresight is None else imagined(frame, plate, seen, foresight)
        wanted = goal if isinstance(goal, np.ndarray) else view.goal if goal is None else None
        title = "probing its body" if future is None else f"imagined {agent.config.horizon} steps on (composite)"
        last = page({
            f"reality, step {step}": with_aims(view.pixels, agent.aims),
            title: plate if future is None else future,
            "goal": with_aims(plate if wanted is None else wanted, agent.aims),
        })  # fmt: skip
        yield last
    yield from [last] * PAUSE


def _record(arguments: Namespace, pages: Iterable[np.ndarray]) -> None:
    """An MP4 is written as the episode runs. A GIF needs all its frames in memory."""
    set_aside(arguments.out, "control.mp4", "control.gif")
    if arguments.gif:
        write_video(arguments.out / "control.gif", pages := list(pages), FPS)
    write_video(arguments.out / "control.mp4", pages, FPS)


def run(arguments: Namespace) -> None:
    settings, name = load_settings(arguments.overrides, has_env=True), plain_id(arguments.env)
    if choose_device(arguments.device).type != "cpu" and arguments.device != "auto":
        raise WorldModelError("agents act on the CPU; --device is for training them")
    goal = None if arguments.goal is None else read_goal(arguments.goal)
    if own_shape := name.startswith("worldmodel/") and any(goal is shape for shape in SHAPES.values()):
        settings.env["goal"] = arguments.goal.strip().lower()
    with open_world(arguments.env, settings.env) as world:
        if not (model := arguments.model or AGENTS.get(world.name)):
            raise WorldModelError(
                f"no agent is bundled for {name}; run `worldmodel train all --env`, then pass --model"
            )
        agent, own_task = (
            Agent.load(model, arguments.planner, settings.control),
            own_shape or (world.has_goal and goal is None),
        )
        limited = own_task and (name.startswith("worldmodel/") or (world.env.spec and world.env.spec.max_episode_steps))
        steps, indices = (
            arguments.steps or (None if limited else STEPS),
            range(arguments.seed, arguments.seed + arguments.episodes),
        )
        rows: dict[str, list[Scores]] = {"agent": [], "random": []}
        for index in trange(indices.start, indices.stop, unit="episode", disable=len(indices) == 1):
            trial = _trial(world, agent, goal, own_task, arguments.split, index)
            for scores in rows.values():
                scores.append({})
            agent.reset(trial.goal, index, world.actions)
            views = trials.run(
                world,
                trial,
                lambda view: agent.act({"pixels": view.pixels, "goal": view.goal}),
                steps,
                rows["agent"][-1],
            )
            if index == indices[-1]:
                _record(arguments, _pages(views, agent, trial.goal))
            deque(views, maxlen=0)
            world.actions.seed(index)
            deque(trials.run(world, trial, lambda _: world.actions.sample(), steps, rows["random"][-1]), maxlen=0)

    summaries = {policy: summarise(scores) for policy, scores in rows.items()}
    del summaries["random"]["step_ms"]
    means = {score: estimate["mean"] for score, estimate in summaries["agent"].items()}
    write_result(
        arguments, settings, {**means, "episodes": len(indices), "scores": summaries, "per_episode": rows["agent"]}
    )
    for policy, summary in summaries.items():
        print(f"{policy}\n{table(summary)}")
    if "success" not in means:
        print("the environment does not score this goal; see the recording")
    print(f"video: {arguments.out / 'control.mp4'}")
