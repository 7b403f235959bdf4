"""Training perception from feature caches: from nothing, or onwards from a trained model."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch

from worldmodel.data.caching import POSITION_FILE, check_backbone, fill, homes, read_inputs
from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.files import claim, digest_names
from worldmodel.perception.backbones import Backbone
from worldmodel.perception.encoders.builtin import build_encoder
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.features import FeatureEncoder
from worldmodel.perception.encoders.isee.encoder import ISEEEncoder
from worldmodel.perception.encoders.published.encoder import PublishedEncoder
from worldmodel.perception.encoders.transition import mirror_time_embeddings
from worldmodel.schema import as_record
from worldmodel.training.loop import Terms
from worldmodel.training.objectives.foreground import ForegroundObjective, foreground_batches
from worldmodel.training.objectives.isee import ISEEObjective, grid_batches
from worldmodel.training.objectives.published import PublishedObjective, feature_batches
from worldmodel.training.objectives.slot_losses import SlotObjective
from worldmodel.training.pseudo_labels.copy_paste_cache import CopyPasteSampler, find_regions
from worldmodel.training.pseudo_labels.motion import BACKGROUND, FOREGROUND, UNSURE, motion_labels
from worldmodel.training.run import Run
from worldmodel.training.windows import Windows, check_length

MOTION_FRAMES = 120  # A long video is labelled in pieces, each with its own empty scene.
TRUSTED = 2.0  # The logit above which a trained figure network overrules stillness, since objects also rest.
NO_MOTION = "no clip shows an object that moves before a fixed camera, wholly in view and apart from others"


@torch.no_grad()
def _labels(features: Store, perception: ISEEEncoder, trained: bool, clip: str) -> dict[str, np.ndarray]:
    inputs, labels = read_inputs(features, clip), []
    for raw, pixels in zip(*(part.tensor_split(math.ceil(len(part) / MOTION_FRAMES)) for part in inputs), strict=True):
        reduced = perception.reducer(raw.to(perception.device))
        labels.append(motion_labels(pixels, reduced.cpu()))
        if trained:
            sure = perception.foreground(reduced, pixels.to(perception.device)).fine.cpu() > TRUSTED
            labels[-1][sure & (labels[-1] == BACKGROUND)] = UNSURE
    return {"labels": torch.cat(labels).numpy()}


def _train_figure(
    features: Store, perception: ISEEEncoder, backbone: Callable[[], Backbone], trained: bool, run: Run
) -> Terms:
    """From motion, and then also from collages of the objects that this finds."""
    objective, labels = (
        ForegroundObjective(perception.reducer, perception.foreground),
        Store.create(run.work / "motion", "motion"),
    )
    motion = fill(labels, features.clips(), partial(_labels, features, perception, trained))
    if not trained:
        if not any((motion.read(clip, "labels") == FOREGROUND).any() for clip in motion.clips()):
            raise WorldModelError(f"{NO_MOTION}; add --from default, which needs none")
        run.fit("figure", objective, foreground_batches(features, motion))
    studio = CopyPasteSampler(features, motion, find_regions(features, motion, perception, run.work / "regions"))
    if not studio.clip_weights.any():
        if not trained:
            raise WorldModelError(f"{NO_MOTION}; add --from default, which needs none")
        warnings.warn(f"{NO_MOTION}, so the model's idea of what is an object stays as it is", stacklevel=1)
        return {}
    collages = studio.cache(run.training.collages, backbone, perception, run.work / "collages", run.seed)
    return run.fit("votes", objective, foreground_batches(features, motion, collages))


def train_slots(
    stores: Sequence[Store], perception: FeatureEncoder, run: Run, grids: Path, boxes: Store | None
) -> Terms:
    """The encoder and the decoder. The compact form reads grids, which are cached in that folder."""
    sources, weights = homes(stores), run.training.encoder_loss
    objective: SlotObjective
    if isinstance(perception, ISEEEncoder):
        cached = fill(Store.create(grids, "grids"), list(sources), partial(_grid, perception, sources))
        patches = (perception.config.backbone.size // 14) ** 2
        objective = ISEEObjective(perception.slot_module, perception.decoder, weights, patches)
        batches = grid_batches(cached, weights.frames)
    else:
        assert isinstance(perception, PublishedEncoder)
        objective, batches = PublishedObjective(perception, weights), feature_batches(stores[0], weights.frames, boxes)
    terms = run.fit("encoder", objective, batches)
    if weights.cycle == "none":
        mirror_time_embeddings(perception)
    return terms


def _grid(perception: ISEEEncoder, sources: Mapping[str, Store], clip: str) -> dict[str, np.ndarray]:
    grid = perception.clip_grid(*read_inputs(sources[clip], clip))
    arrays = {"features": grid.features.half(), "cells": grid.cells, "regions": grid.regions.byte()}
    return {name: array.cpu().numpy() for name, array in arrays.items()}


def untrained(config: PerceptionConfig, features: Store, seed: int) -> FeatureEncoder:
    """With its reducer, if it has one, fitted to the features."""
    torch.manual_seed(seed)
    check_backbone(features, perception := build_encoder(config))
    if (width := features.read(features.clips()[0], "features").shape[-1]) != config.backbone_width:
        raise WorldModelError(f"perception.backbone_width is {config.backbone_width}, but the features have {width}")
    if perception.reducer:
        sample = Windows(features, 1).draw(np.random.default_rng(0), 512)[1]
        unwanted = torch.from_numpy(np.load(features.folder / POSITION_FILE)[: config.position_rank])
        perception.reducer.fit(sample.flatten(0, 2).float(), unwanted)
    return perception


def train_perception(
    stores: Sequence[Store],
    start: PerceptionConfig | FeatureEncoder,
    backbone: Callable[[], Backbone],
    run: Run,
    boxes: Store | None = None,
) -> tuple[FeatureEncoder, Terms]:
    """Only the first cache teaches the figure network, so the others may have a moving camera."""
    features, training, trained = stores[0], run.training, not isinstance(start, PerceptionConfig)
    check_length(features, training.encoder_loss.frames)
    perception = untrained(start, features, run.seed) if isinstance(start, PerceptionConfig) else deepcopy(start)
    check_backbone(features, perception.requires_grad_().eval().to(run.device))
    settings = {
        "perception": as_record(perception.config),
        "from": trained and perception.fingerprint(),
        "seed": run.seed,
    }
    settings |= {name: asdict(training)[name] for name in ("figure", "collages", "votes", "mixed_precision")}
    claim(run.work / "figure" / "settings.json", settings | {"clips": digest_names(features.clips())})
    settings = {"encoder": asdict(training.encoder), "loss": asdict(training.encoder_loss)}
    claim(run.work / "encoder" / "settings.json", settings | {"clips": digest_names(homes(stores))})
    terms = _train_figure(features, perception, backbone, trained, run) if isinstance(perception, ISEEEncoder) else {}
    return perception, terms | train_slots(stores, perception, run, run.work / "grids", boxes)
