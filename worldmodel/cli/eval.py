"""`worldmodel eval`."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from functools import partial

from tqdm import tqdm

from worldmodel.cli import sources
from worldmodel.cli.eval_films import FAMILIES, score_films
from worldmodel.cli.output import write_result
from worldmodel.cli.settings import Settings, load_settings
from worldmodel.data.clips import Clip
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.boxes import score_targets
from worldmodel.evaluation.identity import has_trackeval
from worldmodel.evaluation.scores import score_clip
from worldmodel.evaluation.summary import Summary, summarise, table
from worldmodel.model import WorldModel
from worldmodel.perception.figure import MASK_SIZE


def _labelled(clip: Clip, size: int) -> sources.Scene:
    frames, masks = clip.read(size), clip.truth(MASK_SIZE)
    if masks is not None and len(masks) != len(frames):
        raise WorldModelError(f"{clip.name} must have one mask per frame")
    return frames, masks


def _score_data(arguments: Namespace, settings: Settings, model: WorldModel) -> dict[str, Summary]:
    clips, size = list(sources.clips(arguments)), model.perception.config.backbone.size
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
    scenes = [partial(sources.scene, family, arguments.split, seed, masks=True) for seed in seeds]
    return _score_clips(arguments, settings, model, scenes)


def _score_clips(
    arguments: Namespace, settings: Settings, model: WorldModel, clips: Sequence[Callable[[], sources.Scene]]
) -> dict[str, Summary]:
    names = arguments.planner or ["gradient", "cem"] * model.can_imagine
    planners = {planner: settings.plan.planner(planner) for planner in names}
    rows = []
    for make in tqdm(clips, "eval", unit="clip"):
        frames, truth = make()
        rows.append(score_clip(model, model.encode(frames), truth, planners, arguments.seed, settings.plan))
    sections = dict.fromkeys(section for row in rows for section in row)
    return {section: summarise(row.get(section, {}) for row in rows) for section in sections}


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
    write_result(arguments, settings, {"scores": result})
