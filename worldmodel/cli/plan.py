"""`worldmodel plan`."""

from argparse import Namespace

import torch
from tqdm import tqdm

from worldmodel.cli import sources
from worldmodel.cli.output import write_recording, write_result
from worldmodel.control.goal_files import read_goal
from worldmodel.control.measures import mask_errors
from worldmodel.errors import NoObjectError, WorldModelError
from worldmodel.evaluation.scores import Scores, plan_scores
from worldmodel.evaluation.summary import summarise
from worldmodel.settings import load_settings
from worldmodel.viz import plots
from worldmodel.viz.recording import record
from worldmodel.viz.report import Report


def run(arguments: Namespace) -> None:
    settings = load_settings(arguments.overrides)
    goal, planner = read_goal(arguments.goal), settings.plan.planner(arguments.planner)
    model = sources.load_model(arguments, settings)
    if arguments.slow > 1 and not model.require_dynamics().continuous:
        raise WorldModelError("slow motion needs continuous dynamics; add dynamics=ode")
    episodes: list[Scores] = []
    contexts, encoded, last = sources.contexts(arguments, model, arguments.episodes), None, None
    for seed, (name, read, _) in enumerate(tqdm(contexts, unit="plan", disable=len(contexts) == 1), arguments.seed):
        if name != encoded:
            encoded, seen = name, model.observe(frames := read())
        try:
            plan = model.plan(seen, goal, planner, seed, settings.plan)
            episodes.append({"planned": True, **plan_scores(plan)})
            last = frames, seen, plan
        except NoObjectError:  # One empty clip does not end an experiment, but it is counted.
            if last is None and len(episodes) + 1 == len(contexts):
                raise
            episodes.append({"planned": False})

    assert last is not None
    frames, seen, plan = last
    future = plan.future if arguments.slow == 1 else model.rollout(seen, plan.actions, slow=arguments.slow)
    pages = record(model.decoder, frames, seen, future, plan, arguments.slow)
    video = write_recording(
        arguments,
        pages,
        masks=plan.masks,
        object_ids=plan.object_ids,
        targets=plan.targets,
        targets_input=plan.targets_input,
        actions=plan.actions,
    )
    summary = summarise(episodes)
    means = {name: score["mean"] for name, score in summary.items()}
    intervals = {name: score["interval"] for name, score in summary.items()}
    rows = [{"clip": name, **scores} for (name, *_), scores in zip(contexts, episodes, strict=True)]
    errors = mask_errors(*map(torch.from_numpy, (plan.masks, plan.object_ids, plan.targets))).tolist()
    curve = plots.lines({"the last plan": errors}, "imagined step", "distance to the goal, px")
    report = Report(video, {"The distance to the goal, step by step": curve}, {"Plans": summary})
    write_result(
        arguments, settings, {**means, "episodes": len(rows), "intervals": intervals, "per_episode": rows}, report
    )
    if arguments.data and len(rows) == 1:
        print(f"clip: {encoded}")
    if empty := sum(not scores["planned"] for scores in episodes):
        print(f"no object found in {empty} of {len(rows)} clips; the means are over the rest")
    print(
        "{objects:.3g} objects: {error_before_px:.1f} px from the goal before, {error_after_px:.1f} px after; "
        "{objects_lost:.3g} lost, {overlaps:.3g} overlaps, planned in {plan_seconds:.1f} s\n"
        "straight lines: {straight_line_error_after_px:.1f} px after; "
        "{straight_line_objects_lost:.3g} lost, {straight_line_overlaps:.3g} overlaps".format(**means)
    )
    print(f"video: {video}\nreport: {arguments.out / 'report.html'}")
