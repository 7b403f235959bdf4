"""`worldmodel eval`."""

from argparse import Namespace
from functools import partial
from itertools import islice

import numpy as np

from worldmodel.agent import Agent
from worldmodel.cli import sources
from worldmodel.cli.output import leading, set_aside, write_result
from worldmodel.data import generated
from worldmodel.data.clips import Clip
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.evaluation import films
from worldmodel.evaluation.boxes import score_targets
from worldmodel.evaluation.identity import has_trackeval
from worldmodel.evaluation.scores import LabelledClip, observe_whole, score_clips
from worldmodel.evaluation.summary import Summary, table
from worldmodel.frames import MASK_SIZE, MODEL_FPS
from worldmodel.model import WorldModel
from worldmodel.settings import Settings, load_settings
from worldmodel.timing import Steps
from worldmodel.viz import plots
from worldmodel.viz.examples import beside_masks, one_after_another
from worldmodel.viz.report import Report
from worldmodel.viz.video import write_video

FAMILIES = ("tabletop", "thrown", "novel")  # The scenes that are scored by default,
SCENES = 20  # and how many of each.
SHOWN_FRAMES = 24
PLOTTED = ("fg_ari", "mbo", "forecast_fg_ari", "error_after_px", "same", "map")

Sections = dict[str, Summary]


def _scores_data(arguments: Namespace) -> bool:
    """With `--scene`, `--data` names a cache of those scenes."""
    return bool(arguments.data) and not arguments.scene


def _read_labelled(clip: Clip, size: int) -> LabelledClip:
    frames = clip.read(size)
    masks = clip.truth(MASK_SIZE)
    if masks is not None and len(masks) != len(frames):
        raise WorldModelError(f"{clip.name} must have one mask per frame")
    return frames, masks


def _score_data(arguments: Namespace, settings: Settings, model: WorldModel) -> Sections:
    clips = list(sources.selection(arguments).clips())
    if any(clip.target for clip in clips):
        return score_targets(model, clips)
    readers = [partial(_read_labelled, clip, model.require_encoder().image_size) for clip in clips]
    return score_clips(model, readers, arguments.planner, arguments.seed, settings.plan)


def _score_scenes(arguments: Namespace, settings: Settings, model: WorldModel, family: str) -> Sections:
    split = arguments.split or "test"
    if family in films.FAMILIES:
        if not has_trackeval():
            print("HOTA is left out; it needs `pip install '.[hota]'`")
        cache = Store(arguments.data, "features") if arguments.data else None
        return films.score_films(model, family, split, arguments.seed, arguments.episodes, cache)
    seeds = range(arguments.seed, arguments.seed + (arguments.episodes or SCENES))
    readers = [partial(generated.scene, family, split, seed, masks=True) for seed in seeds]
    return score_clips(model, readers, arguments.planner, arguments.seed, settings.plan)


def _example(arguments: Namespace, model: WorldModel, name: str) -> np.ndarray:
    """The beginning of the first clip that was scored, beside its masks."""
    encoder = model.require_encoder()
    frames: np.ndarray
    if _scores_data(arguments):
        clip = next(sources.selection(arguments).clips())
        frames = Steps.stack(list(islice(clip.steps(encoder.image_size), SHOWN_FRAMES)))
        truth = clip.truth(MASK_SIZE) if encoder.needs_boxes else None
    else:
        frames, truth = generated.scene(name, arguments.split or "test", arguments.seed, masks=encoder.needs_boxes)
        frames = frames[:SHOWN_FRAMES]
    return beside_masks(frames, observe_whole(model, frames, truth))


@leading
def _write(arguments: Namespace, settings: Settings, model: WorldModel, scores: dict[str, Sections]) -> None:
    video = arguments.out / "eval.mp4"
    set_aside(arguments.out, video.name)
    write_video(video, one_after_another([_example(arguments, model, name) for name in scores]), MODEL_FPS)

    tables = {f"{name}: {section}": summary for name, own in scores.items() for section, summary in own.items()}
    pictures = {}
    for score in PLOTTED:
        means = {title: [summary[score]["mean"]] for title, summary in tables.items() if score in summary}
        if means:
            pictures[score] = plots.bars({score: means})
    write_result(arguments, settings, {"scores": scores}, Report(video, pictures, tables))


def _print(name: str, sections: Sections) -> None:
    for section, summary in sections.items():
        print(f"\n{name}: {section}\n{table(summary)}")


def run(arguments: Namespace) -> None:
    """Score a model on the user's clips, or on each family of generated scenes."""
    settings = load_settings(arguments.overrides)
    if arguments.data and not set(arguments.scene or ()) <= set(films.FAMILIES):
        cached = " and ".join(films.FAMILIES)
        raise WorldModelError(f"give --data or --scene; only {cached} take a feature cache as --data")
    model = sources.load_model(arguments, settings)
    if isinstance(model, Agent) and not arguments.data and not arguments.scene:
        raise WorldModelError(
            f"{arguments.model} is an agent, which knows only its own environment; "
            "score it there with `worldmodel control`, or give clips of that environment as --data"
        )

    scores = {}
    if _scores_data(arguments):
        name = str(arguments.data)
        scores[name] = _score_data(arguments, settings, model)
        _print(name, scores[name])
    else:
        for family in arguments.scene or FAMILIES:
            scores[family] = _score_scenes(arguments, settings, model, family)
            _print(family, scores[family])
    _write(arguments, settings, model, scores)
    print(f"\nreport: {arguments.out / 'report.html'}")
