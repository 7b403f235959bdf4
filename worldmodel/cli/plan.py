"""`worldmodel plan`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from worldmodel.cli import inputs, sources
from worldmodel.cli.output import write_recording, write_result
from worldmodel.control.goal_files import read_goal
from worldmodel.data.clips import Clip
from worldmodel.errors import NoObjectError, WorldModelError
from worldmodel.evaluation.planning import goal_errors, input_goal_errors, plan_scores
from worldmodel.evaluation.summary import Scores, summarise
from worldmodel.model import WorldModel
from worldmodel.perception.tracker import Observation
from worldmodel.results import Plan
from worldmodel.viz import plots
from worldmodel.viz.recording import record
from worldmodel.viz.report import Report

SUMMARY = (
    "{objects:.3g} objects: {error_before_px:.1f} px from the goal before, {error_after_px:.1f} px after; "
    "{objects_lost:.3g} lost, {overlaps:.3g} overlaps, planned in {plan_seconds:.1f} s\n"
    "straight lines: {straight_line_error_after_px:.1f} px after; "
    "{straight_line_objects_lost:.3g} lost, {straight_line_overlaps:.3g} overlaps\n"
    "those are at 128 px; in the input's pixels: {error_before_input_px:.1f} before, {error_after_input_px:.1f} after"
)


class Episode(NamedTuple):
    """A plan, and what it started from."""

    clip: Clip
    frames: np.ndarray
    seen: Observation
    plan: Plan


def _plan_each(
    model: WorldModel, clips: Sequence[Clip], make_plan: Callable[..., Plan], first_seed: int
) -> tuple[list[Scores], Episode]:
    """Each clip's scores, and the last episode that gave a plan."""
    scores: list[Scores] = []
    last_episode = None
    for index, clip in enumerate(tqdm(clips, unit="plan", disable=len(clips) == 1)):
        if index == 0 or clip is not clips[index - 1]:
            frames = inputs.last_steps(model, clip)
            seen = model.observe(frames)
        try:
            last_episode = Episode(clip, frames, seen, make_plan(seen, seed=first_seed + index))
            scores.append({"planned": True, **plan_scores(last_episode.plan)})
        except NoObjectError:  # One empty clip does not end an experiment, but it is counted.
            if last_episode is None and index == len(clips) - 1:
                raise
            scores.append({"planned": False})
    assert last_episode is not None
    return scores, last_episode


def _write_episode(arguments: Namespace, model: WorldModel, episode: Episode) -> Path:
    clip, frames, seen, plan = episode
    future = plan.future if arguments.slow == 1 else model.rollout(seen, plan.actions, slow=arguments.slow)
    future = inputs.in_clip_time(future, model, clip)
    return write_recording(
        arguments,
        record(model.decoder, frames, seen, future, plan, arguments.slow),
        masks=plan.masks,
        object_ids=plan.object_ids,
        targets=plan.targets,
        targets_input=plan.targets_input,
        actions=plan.actions,
    )


def _error_plot(plan: Plan) -> bytes:
    errors = {
        "in the input's {} x {} pixels".format(*plan.input_size): input_goal_errors(plan.masks, plan).tolist(),
        "at 128 px": goal_errors(plan.masks, plan).tolist(),
    }
    return plots.lines(errors, "imagined step of the last plan", "distance to the goal, px")


def run(arguments: Namespace) -> None:
    """Plan once for each episode, score the plans, and record the last."""
    settings = inputs.input_settings(arguments)
    goal = read_goal(arguments.goal)
    planner = settings.plan.planner(arguments.planner)
    model = sources.load_model(arguments, settings)
    if not model.require_dynamics().continuous and arguments.slow > 1:
        raise WorldModelError("slow motion needs continuous dynamics; add dynamics=ode")

    make_plan = partial(model.plan, goal=goal, planner=planner, config=settings.plan)
    with inputs.input_clips(arguments, settings, arguments.episodes) as found:
        clips = inputs.one_per_episode(found, arguments.episodes)
        scores, last_episode = _plan_each(model, clips, make_plan, arguments.seed)

    video = _write_episode(arguments, model, last_episode)
    summary = summarise(scores)
    means = {name: score["mean"] for name, score in summary.items()}
    details = {
        "episodes": len(clips),
        "intervals": {name: score["interval"] for name, score in summary.items()},
        "per_episode": [{"clip": clip.name, **own} for clip, own in zip(clips, scores, strict=True)],
    }
    pictures = {"The distance to the goal, step by step": _error_plot(last_episode.plan)}
    write_result(arguments, settings, means | details, Report(video, pictures, {"Plans": summary}))

    if len(clips) == 1 and (arguments.data or arguments.env):
        print(f"clip: {clips[0].name}")
    empty_clips = sum(not own["planned"] for own in scores)
    if empty_clips:
        print(f"no object found in {empty_clips} of {len(clips)} clips; the means are over the rest")
    print(SUMMARY.format(**means))
    print(f"video: {video}\nreport: {arguments.out / 'report.html'}")
