"""Training perception from feature caches: from nothing, or onwards from a trained model."""

import math
import warnings
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import partial

import numpy as np
import torch

from worldmodel.data.caching import POSITION_FILE, check_backbone, fill, homes, read_inputs
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.files import claim, digest_names
from worldmodel.perception.backbone import Backbone
from worldmodel.perception.config import PerceptionConfig
from worldmodel.perception.forms import AnyPerception, build_perception
from worldmodel.perception.grid import Grid
from worldmodel.perception.pipeline import Perception
from worldmodel.training.encoder import EncoderObjective, grid_batches
from worldmodel.training.figure import FigureObjective, figure_batches
from worldmodel.training.loop import Terms
from worldmodel.training.motion import FIGURE, GROUND, UNSURE, motion_labels
from worldmodel.training.published import PublishedObjective, feature_batches
from worldmodel.training.run import Run
from worldmodel.training.studio import Studio, find_regions
from worldmodel.training.windows import Windows

MOTION_FRAMES = 120  # A long video is labelled in pieces, each with its own empty scene.
TRUSTED = 2.0  # The logit above which a trained figure network overrules stillness, since objects also rest.
NO_MOTION = "no clip shows an object that moves before a fixed camera, wholly in view and apart from others"


def _fit_reducer(perception: Perception, features: Store) -> None:
    sample = Windows(features, 1).draw(np.random.default_rng(0), 512)[1]
    unwanted = torch.from_numpy(np.load(features.folder / POSITION_FILE)[: perception.config.position_rank])
    perception.reducer.fit(sample.flatten(0, 2).float(), unwanted)


@torch.no_grad()
def _labels(features: Store, perception: Perception, trained: bool, clip: str) -> dict[str, np.ndarray]:
    inputs, labels = read_inputs(features, clip), []
    for raw, pixels in zip(*(part.tensor_split(math.ceil(len(part) / MOTION_FRAMES)) for part in inputs), strict=True):
        reduced = perception.reducer(raw.to(perception.device))
        labels.append(motion_labels(pixels, reduced.cpu()))
        if trained:
            sure = perception.figure(reduced, pixels.to(perception.device)).fine.cpu() > TRUSTED
            labels[-1][sure & (labels[-1] == GROUND)] = UNSURE
    return {"labels": torch.cat(labels).numpy()}


def _train_figure(
    features: Store, perception: Perception, backbone: Callable[[], Backbone], trained: bool, run: Run
) -> Terms:
    """From motion, and then also from collages of the objects that this finds."""
    objective, labels = (
        FigureObjective(perception.reducer, perception.figure),
        Store.create(run.work / "motion", "motion"),
    )
    motion = fill(labels, features.clips(), partial(_labels, features, perception, trained))
    if not trained:
        if not any((motion.read(clip, "labels") == FIGURE).any() for clip in motion.clips()):
            raise WorldModelError(f"{NO_MOTION}; add --from default, which needs none")
        run.fit("figure", objective, figure_batches(features, motion))
    studio = Studio(features, motion, find_regions(features, motion, perception, run.work / "regions"))
    if not studio.wealth.any():
        if not trained:
            raise WorldModelError(f"{NO_MOTION}; add --from default, which needs none")
        warnings.warn(f"{NO_MOTION}, so the model's idea of what is an object stays as it is", stacklevel=1)
        return {}
    collages = studio.cache(run.training.collages, backbone, perception, run.work / "collages", run.seed)
    return run.fit("votes", objective, figure_batches(features, motion, collages))


def _train_slots(stores: Sequence[Store], perception: Perception, run: Run) -> Terms:
    sources, weights = homes(stores), run.training.encoder_loss

    def summarise(clip: str) -> dict[str, np.ndarray]:
        frames = perception.grids(*read_inputs(sources[clip], clip))
        grid = Grid(*map(torch.cat, zip(*(frame.grid for frame in frames), strict=True)))
        arrays = {"features": grid.features.half(), "cells": grid.cells, "regions": grid.regions.byte()}
        return {name: array.cpu().numpy() for name, array in arrays.items()}

    grids = fill(Store.create(run.work / "grids", "grids"), list(sources), summarise)
    objective = EncoderObjective(perception.encoder, perception.decoder, weights)
    return run.fit("encoder", objective, grid_batches(grids, weights.frames))


def train_perception(
    stores: Sequence[Store], start: PerceptionConfig | AnyPerception, backbone: Callable[[], Backbone], run: Run
) -> tuple[AnyPerception, Terms]:
    """Only the first cache teaches the figure network, so the others may have a moving camera."""
    torch.manual_seed(run.seed)
    features, training, trained = stores[0], run.training, not isinstance(start, PerceptionConfig)
    perception = build_perception(start) if isinstance(start, PerceptionConfig) else deepcopy(start).requires_grad_()
    check_backbone(features, perception)
    Windows(features, training.encoder_loss.frames)  # Refuses clips that are too short before any work is done.
    settings = {"perception": asdict(perception.config), "from": trained and perception.fingerprint(), "seed": run.seed}
    settings |= {name: asdict(training)[name] for name in ("figure", "collages", "votes")}
    claim(run.work / "figure" / "settings.json", settings | {"clips": digest_names(features.clips())})
    settings = {"encoder": asdict(training.encoder), "loss": asdict(training.encoder_loss)}
    claim(run.work / "encoder" / "settings.json", settings | {"clips": digest_names(homes(stores))})
    if not isinstance(perception, Perception):
        objective = PublishedObjective(perception, training.encoder_loss)
        return perception, run.fit("encoder", objective, feature_batches(features, training.encoder_loss.frames))
    if not trained:
        _fit_reducer(perception, features)
    terms = _train_figure(features, perception.eval().to(run.device), backbone, trained, run)
    return perception, terms | _train_slots(stores, perception, run)
