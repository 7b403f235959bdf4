"""`worldmodel eval`."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tqdm import tqdm

from worldmodel.cli import sources
from worldmodel.cli.eval_films import FAMILIES, score_films
from worldmodel.cli.output import write_result
from worldmodel.cli.settings import Settings, load_settings
from worldmodel.data.clips import find_clips, read_clip, read_masks
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.identity import has_trackeval
from worldmodel.evaluation.scores import score_clip
from worldmodel.evaluation.summary import Summary, summarise, table
from worldmodel.model import WorldModel


def _labelled(path: Path, size: int) -> sources.Scene:
    frames, masks = read_clip(path, size), read_masks(path)
    if masks is not None and (masks.ndim != 3 or len(masks) != len(frames) or masks.dtype.kind not in "ui"):
        raise WorldModelError(f"the masks in {path} must be integers (T, H, W), one per frame")
    return frames, masks


def _clips(arguments: Namespace, name: str, size: int) -> list[Callable[[], sources.Scene]]:
    if arguments.data:
        return [
            partial(_labelled, path, size) for path in list(find_clips(arguments.data).values())[: arguments.episodes]
        ]
    seeds = range(arguments.seed, arguments.seed + (arguments.episodes or 20))
    return [partial(sources.scene, name, arguments.split, seed, masks=True) for seed in seeds]


def _score_clips(arguments: Namespace, settings: Settings, model: WorldModel, name: str) -> dict[str, Summary]:
    planners = {planner: settings.plan.planner(planner) for planner in arguments.planner or ["gradient", "cem"]}
    rows = []
    for make in tqdm(_clips(arguments, name, model.perception.config.backbone.size), name, unit="clip"):
        frames, truth = make()
        rows.append(score_clip(model, model.encode(frames), truth, planners, arguments.seed, settings.plan))
    sections = dict.fromkeys(section for row in rows for section in row)
    return {section: summarise(row.get(section, {}) for row in rows) for section in sections}


def run(arguments: Namespace) -> None:
    settings, result = load_settings(arguments.overrides), {}
    if arguments.data and not set(arguments.scene or ()) <= set(FAMILIES):
        raise WorldModelError(f"give --data or --scene; only {' and '.join(FAMILIES)} take a feature cache as --data")
    model = sources.load_model(arguments, settings)
    for name in arguments.scene or ([str(arguments.data)] if arguments.data else ["tabletop", "thrown"]):
        long = arguments.scene and name in FAMILIES
        if long and not has_trackeval():
            print("HOTA is left out; it needs `pip install '.[hota]'`")
        result[name] = score_films(arguments, model, name) if long else _score_clips(arguments, settings, model, name)
        for section, summary in result[name].items():
            print(f"\n{name}: {section}\n{table(summary)}")
    write_result(arguments, settings, {"scores": result})
