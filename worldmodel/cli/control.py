"""`worldmodel control`."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain

import numpy as np

from worldmodel.agent import Agent
from worldmodel.cli.output import set_aside, write_result
from worldmodel.control.goal_files import read_goal
from worldmodel.control.goals import SHAPES, Goal
from worldmodel.environment import View, World
from worldmodel.environment.opening import AGENTS, open_world, plain_id
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.control import OURS, ControlResult, evaluate_control
from worldmodel.evaluation.summary import Summary, table
from worldmodel.folder import bundled
from worldmodel.settings import Settings, load_settings
from worldmodel.viz import plots
from worldmodel.viz.control import record
from worldmodel.viz.report import Report
from worldmodel.viz.video import write_video

FPS = 10
PLOTTED_SCORES = 4


def _load_agent(arguments: Namespace, settings: Settings, world: World) -> Agent:
    if not arguments.model and world.name not in AGENTS:
        raise WorldModelError(f"no agent is bundled for {world.name}; see `worldmodel train all --env` and --model")
    return Agent.load(
        arguments.model or bundled(AGENTS[world.name]), arguments.planner, settings.control, settings.permanence
    )


def _write_recording(
    arguments: Namespace, agent: Agent, own_task: bool, views: Iterator[View], goal: Goal | None
) -> None:
    """An MP4 is written as the episode runs. A GIF needs all its frames in memory."""
    later_pages = record(views, agent, goal, own_task or goal is None)
    first_page = next(later_pages)  # An agent that cannot start is refused before any file is touched.
    set_aside(arguments.out, "control.mp4", "control.gif")
    pages: Iterable[np.ndarray] = chain([first_page], later_pages)
    if arguments.gif:
        pages = list(pages)
        write_video(arguments.out / "control.gif", pages, FPS)
    write_video(arguments.out / "control.mp4", pages, FPS)


def _write_scores(
    arguments: Namespace, settings: Settings, result: ControlResult, summaries: dict[str, Summary]
) -> None:
    rows = {"agent": result.agent, "random": result.random}
    shared = [score for score in summaries["random"] if score in summaries["agent"]]
    panels = {
        score: {policy: [row[score] for row in episodes if score in row] for policy, episodes in rows.items()}
        for score in shared[:PLOTTED_SCORES]
    }
    report = Report(arguments.out / "control.mp4", {"Each episode's scores": plots.bars(panels)}, summaries)
    means = {score: estimate["mean"] for score, estimate in summaries["agent"].items()}
    details = {
        "episodes": arguments.episodes,
        "goal_source": result.goal_source,
        "errors": result.errors,
        "unfinished": result.unfinished,
        "concerns": result.concerns,
        "scores": summaries,
        "per_episode": result.agent,
    }
    write_result(arguments, settings, means | details, report)


def _remarks(world: World, result: ControlResult) -> Iterator[str]:
    """What a reader of the scores must know."""
    if result.goal_source == "play":
        reason = f"its '{world.unseen_goal}' is not an image" if world.unseen_goal else "it gives no goal image"
        yield f"the goals came from play, and are not the environment's own task: {reason}"
    if not any("success" in row for row in result.agent):
        yield "the environment does not score this goal; see the recording"
    for index, error in result.errors.items():
        yield f"episode {index} counts as a failure: {error}"
    for concern, count in result.concerns.items():
        yield f"in {count} of {len(result.agent)} episodes, the agent says that {concern}"
    if result.unfinished:
        yield f"{len(result.unfinished)} episodes were stopped before the environment ended them; see --steps"


def run(arguments: Namespace) -> None:
    """Score an agent in an environment, and record its last episode."""
    settings = load_settings(arguments.overrides, has_env=True)
    if arguments.device not in ("auto", "cpu"):
        raise WorldModelError("agents act on the CPU; --device is for training them")
    goal = None if arguments.goal is None else read_goal(arguments.goal)
    shape = (arguments.goal or "").strip().lower()
    own_task = plain_id(arguments.env).startswith(OURS) and shape in SHAPES
    if own_task:  # Our environments score a named shape themselves.
        settings.env["goal"] = shape

    with open_world(arguments.env, settings.env, arguments.camera) as world:
        if own_task and not getattr(world.env.unwrapped, "top_down", True):
            goal = None  # Perspective distorts the shape, so its places are taken from the goal image.
            settings.control.any_order = True
        agent = _load_agent(arguments, settings, world)
        agent.reset(action_space=world.actions)  # An agent for other actions is refused before any play.
        result = evaluate_control(
            agent,
            world,
            range(arguments.seed, arguments.seed + arguments.episodes),
            goal=goal,
            own_task=own_task,
            split=arguments.split,
            max_steps=arguments.steps,
            watch_last=partial(_write_recording, arguments, agent, own_task),
        )

    summaries = result.summaries()
    _write_scores(arguments, settings, result, summaries)
    for policy, summary in summaries.items():
        print(f"{policy}\n{table(summary)}")
    for remark in _remarks(world, result):
        print(remark)
    print(f"video: {arguments.out / 'control.mp4'}\nreport: {arguments.out / 'report.html'}")
