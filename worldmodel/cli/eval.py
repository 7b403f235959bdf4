"""`worldmodel eval`."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tqdm import tqdm

from worldmodel.cli import sources
from worldmodel.cli.output import write_result
from worldmodel.cli.settings import load_settings
from worldmodel.data.clips import find_clips, read_clip, read_masks
from worldmodel.errors import WorldModelError
from worldmodel.evaluation.scores import score_clip
from worldmodel.evaluation.summary import summarise, table


def _labelled(path: Path, size: int) -> sources.Scene:
    frames, masks = read_clip(path, size), read_masks(path)
    if masks is not None and (masks.ndim != 3 or len(masks) != len(frames) or masks.dtype.kind not in "ui"):
        raise WorldModelError(f"the masks in {path} must be integers (T, H, W), one per frame")
    return frames, masks


def _datasets(arguments: Namespace, size: int) -> dict[str, list[Callable[[], sources.Scene]]]:
    if arguments.data:
        paths = list(find_clips(arguments.data).values())[: arguments.episodes]
        return {str(arguments.data): [partial(_labelled, path, size) for path in paths]}
    seeds = range(arguments.seed, arguments.seed + (arguments.episodes or 20))
    return {
        family: [partial(sources.scene, family, arguments.split, seed, masks=True) for seed in seeds]
        for family in arguments.scene or ["tabletop", "thrown"]
    }


def run(arguments: Namespace) -> None:
    settings, result = load_settings(arguments.overrides), {}
    model = sources.load_model(arguments, settings)
    planners = {name: settings.plan.planner(name) for name in arguments.planner or ["gradient", "cem"]}
    for name, clips in _datasets(arguments, model.perception.config.backbone.size).items():
        rows = []
        for make in tqdm(clips, name, unit="clip"):
            frames, truth = make()
            rows.append(score_clip(model, model.encode(frames)[0], truth, planners, arguments.seed, settings.plan))
        sections = dict.fromkeys(section for row in rows for section in row)
        result[name] = {section: summarise(row.get(section, {}) for row in rows) for section in sections}
        for section, summary in result[name].items():
            print(f"\n{name}: {section}\n{table(summary)}")
    write_result(arguments, settings, {"scores": result})
