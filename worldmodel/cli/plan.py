"""`worldmodel plan`."""

from argparse import Namespace

from tqdm import trange

from worldmodel.cli import sources
from worldmodel.cli.output import write_recording, write_result
from worldmodel.cli.settings import load_settings
from worldmodel.control.goals import read_goal
from worldmodel.evaluation.scores import Scores, plan_scores
from worldmodel.evaluation.summary import summarise
from worldmodel.viz.recording import record


def run(arguments: Namespace) -> None:
    settings = load_settings(arguments.overrides)
    goal, planner = read_goal(arguments.goal), settings.plan.planner(arguments.planner)
    model = sources.load_model(arguments, settings)
    episodes: list[Scores] = []
    for seed in trange(
        arguments.seed, arguments.seed + arguments.episodes, unit="plan", disable=arguments.episodes == 1
    ):
        if not episodes or arguments.video is None:
            frames = sources.clip(arguments, model, seed)
            seen = model.observe(frames)
        plan = model.plan(seen, goal, planner, seed, settings.plan)
        episodes.append(plan_scores(plan))

    pages = record(model.perception.decoder, frames, seen, plan.future, plan)
    video = write_recording(
        arguments, pages, masks=plan.masks, object_ids=plan.object_ids, targets=plan.targets, actions=plan.actions
    )
    summary = summarise(episodes)
    means = {name: score["mean"] for name, score in summary.items()}
    intervals = {name: score["interval"] for name, score in summary.items()}
    write_result(
        arguments, settings, {**means, "episodes": len(episodes), "intervals": intervals, "per_episode": episodes}
    )
    print(
        "{objects:.3g} objects: {error_before_px:.1f} px from the goal before, {error_after_px:.1f} px after; "
        "{objects_lost:.3g} lost, {overlaps:.3g} overlaps, planned in {plan_seconds:.1f} s\n"
        "straight lines: {straight_line_error_after_px:.1f} px after; "
        "{straight_line_objects_lost:.3g} lost, {straight_line_overlaps:.3g} overlaps".format(**means)
    )
    print(f"video: {video}")
