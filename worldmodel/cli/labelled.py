"""Clips with true masks: cached for `analyse` and `sweep`, and as boxes for the encoders that start from them."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from worldmodel.cli import sources
from worldmodel.data import generated
from worldmodel.data.caching import ClipSource, cache_features
from worldmodel.data.store import Store
from worldmodel.data.truth import cache_boxes, cache_truth
from worldmodel.errors import WorldModelError
from worldmodel.files import digest_names, turn
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.backbones import Backbone, BackboneConfig
from worldmodel.settings import Settings

CLIPS, FRAMES = 40, 24


def labelled(arguments: Namespace, config: BackboneConfig, backbone: Callable[[], Backbone]) -> tuple[Store, Store]:
    """The features and the truth of `--data`, or of generated scenes, cached under the output folder."""
    frames: ClipSource
    if arguments.data is None:
        seeds = range(arguments.seed, arguments.seed + (arguments.episodes or CLIPS))
        keys = [(arguments.scene, arguments.split or "test", seed, FRAMES) for seed in seeds]
        frames = generated.frame_source(keys)
        labels = generated.label_source(keys)
    elif Store.kind(arguments.data):
        raise WorldModelError(f"{arguments.data} is a cache, which has no true masks; give the clips")
    else:
        clips = {clip.key(): clip for clip in sources.clips(arguments)}
        frames = {name: partial(clip.steps, config.size) for name, clip in clips.items()}
        labels = {name: partial(clip.labels, MASK_SIZE) for name, clip in clips.items()}
    if arguments.data and labels[min(labels)]() is None:
        raise WorldModelError(f"{arguments.data} has no true masks to score against")
    folder = arguments.out / "work" / f"labelled-{digest_names([repr(config), *frames])}"
    with turn(folder):
        features = cache_features(frames, config, backbone, folder / "features")
        return features, cache_truth(features, labels, folder / "truth")


def training_boxes(arguments: Namespace, settings: Settings, features: Store, folder: Path) -> Store | None:
    if not settings.perception.needs_boxes:
        return None
    return cache_boxes(features, sources.selection(arguments).labels(settings.scenes), settings.perception, folder)
