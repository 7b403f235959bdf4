"""`worldmodel eval`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np
from tqdm import tqdm

from worldmodel import ranks
from worldmodel.cli import sources
from worldmodel.cli.eval_films import FAMILIES, score_films
from worldmodel.cli.output import leading, set_aside, write_result
from worldmodel.data import generated
from worldmodel.data.clips import Clip
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.boxes import score_targets
from worldmodel.evaluation.identity import has_trackeval
from worldmodel.evaluation.scores import observe_whole, score_clip
from worldmodel.evaluation.summary import Summary, by_section, table
from worldmodel.frames import MASK_SIZE, MODEL_FPS, resize
from worldmodel.model import WorldModel
from worldmodel.settings import Settings, load_settings
from worldmodel.viz import plots
from worldmodel.viz.drawing import overlay
from worldmodel.viz.report import Report
from worldmodel.viz.video import write_video

SHOWN_FRAMES = 24
PLOTTED = ("fg_ari", "mbo", "forecast_fg_ari", "error_after_px", "same", "map")


def _labelled(clip: Clip, size: int) -> generated.Scene:
    frames, masks = clip.read(size), clip.truth(MASK_SIZE)
    if masks is not None and len(masks) != len(frames):
        raise WorldModelError(f"{clip.name} must have one mask per frame")
    return frames, masks


def _score_data(arguments: Namespace, settings: Settings, model: WorldModel) -> dict[str, Summary]:
    clips, size = list(sources.clips(arguments)), model.require_encoder().image_size
    if any(clip.target for clip in clips):
        return score_targets(model, clips)
    return _score_clips(arguments, settings, model, [partial(_labelled, clip, size) for clip in clips])


def _score_scenes(arguments: Namespace, settings: Settings, model: WorldModel, family: str) -> dict[str, Summary]:
    arguments.split = arguments.split or "test"
    if family in FAMILIES:
        if not has_trackeval():
            print("HOTA is left out; it needs `pip install '.[hota]'`")
        return score_films(arguments, model, family)
    seeds = range(arguments.seed, arguments.seed + (arguments.episodes or 20))
    scenes = [partial(generated.scene, family, arguments.split, seed, masks=True) for seed in seeds]
    return _score_clips(arguments, settings, model, scenes)


def _score_clips(
    arguments: Namespace, settings: Settings, model: WorldModel, clips: Sequence[Callable[[], generated.Scene]]
) -> dict[str, Summary]:
    names = arguments.planner or ["gradient", "cem"] * model.can_plan
    planners = {planner: settings.plan.planner(planner) for planner in names}
    rows = []
    for make in tqdm(ranks.jobs(clips), "eval", unit="clip"):
        frames, truth = make()
        seen = observe_whole(model, frames, truth)
        rows.append(score_clip(model, seen, truth, planners, arguments.seed, settings.plan))
    return by_section(ranks.collected(rows))


def _example(arguments: Namespace, model: WorldModel, name: str) -> list[np.ndarray]:
    """The beginning of the first clip that was scored, beside its masks."""
    if arguments.scene or not arguments.data:
        frames, truth = generated.scene(
            name, arguments.split, arguments.seed, masks=model.require_encoder().needs_boxes
        )
    else:
        clip = next(sources.clips(arguments))
        frames = np.stack(list(islice(clip.steps(model.require_encoder().image_size), SHOWN_FRAMES)))
        truth = clip.truth(MASK_SIZE) if model.require_encoder().needs_boxes else None
    masks = observe_whole(model, frames := frames[:SHOWN_FRAMES], truth).masks.cpu().numpy()
    frames = resize(frames, 2 * MASK_SIZE)
    return list(np.concatenate([frames, overlay(frames, masks.repeat(2, 1).repeat(2, 2))], 2))


@leading
def _write(arguments: Namespace, settings: Settings, model: WorldModel, result: dict[str, dict[str, Summary]]) -> None:
    set_aside(arguments.out, (video := arguments.out / "eval.mp4").name)
    write_video(video, (page for name in result for page in _example(arguments, model, name)), MODEL_FPS)
    figures = {f"{name}: {section}": summary for name, own in result.items() for section, summary in own.items()}
    panels = {score: {row: [own[score]["mean"]] for row, own in figures.items() if score in own} for score in PLOTTED}
    pictures = {score: plots.bars({score: rows}) for score, rows in panels.items() if rows}
    write_result(arguments, settings, {"scores": result}, Report(video, pictures, figures))


def run(arguments: Namespace) -> None:
    settings, result = load_settings(arguments.overrides), {}
    if arguments.data and not set(arguments.scene or ()) <= set(FAMILIES):
        raise WorldModelError(f"give --data or --scene; only {' and '.join(FAMILIES)} take a feature cache as --data")
    model = sources.load_model(arguments, settings)
    on_data = arguments.data and not arguments.scene
    for name in [str(arguments.data)] if on_data else arguments.scene or ["tabletop", "thrown", "novel"]:
        result[name] = (
            _score_data(arguments, settings, model) if on_data else _score_scenes(arguments, settings, model, name)
        )
        for section, summary in result[name].items():
            print(f"\n{name}: {section}\n{table(summary)}")
    _write(arguments, settings, model, result)
    print(f"\nreport: {arguments.out / 'report.html'}")
