"""Training the encoder from feature caches: from nothing, or onwards from a trained model."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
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
TRUSTED = 2.0  # The logit above which a trained foreground network overrules stillness, since objects also rest.
REDUCER_SAMPLE = 512  # Frames to whose features the reducer is fitted.
PATCH_SIZE = 14  # Of the backbones, in pixels.
NO_MOTION = "no clip shows an object that moves before a fixed camera, wholly in view and apart from others"
NEEDS_MOTION = f"{NO_MOTION}; add --from default, which needs none"


@torch.no_grad()
def _motion_labels(features: Store, encoder: ISEEEncoder, trained: bool, clip: str) -> dict[str, np.ndarray]:
    """What the motion cache holds of a clip."""
    clip_features, clip_pixels = read_inputs(features, clip)
    count = math.ceil(len(clip_pixels) / MOTION_FRAMES)
    pieces = []
    for piece_features, pixels in zip(clip_features.tensor_split(count), clip_pixels.tensor_split(count), strict=True):
        reduced = encoder.reducer(piece_features.to(encoder.device))
        labels = motion_labels(pixels, reduced.cpu())
        if trained:
            is_object = encoder.foreground(reduced, pixels.to(encoder.device)).fine.cpu() > TRUSTED
            labels[is_object & (labels == BACKGROUND)] = UNSURE
        pieces.append(labels)
    return {"labels": torch.cat(pieces).numpy()}


def _train_foreground(
    features: Store, encoder: ISEEEncoder, backbone: Callable[[], Backbone], trained: bool, run: Run
) -> Terms:
    """Train the foreground network on motion, and then also on copy-paste images of the objects that this finds."""
    objective = ForegroundObjective(encoder.reducer, encoder.foreground)
    motion = Store.create(run.work / "motion", "motion")
    fill(motion, features.clips(), partial(_motion_labels, features, encoder, trained))
    if not trained:
        if not any((motion.read(clip, "labels") == FOREGROUND).any() for clip in motion.clips()):
            raise WorldModelError(NEEDS_MOTION)
        run.fit("figure", objective, foreground_batches(features, motion))

    regions = find_regions(features, motion, encoder, run.work / "regions")
    sampler = CopyPasteSampler(features, motion, regions)
    if not sampler.clip_weights.any():
        if not trained:
            raise WorldModelError(NEEDS_MOTION)
        warnings.warn(f"{NO_MOTION}, so the model's idea of what is an object stays as it is", stacklevel=1)
        return {}
    pasted = sampler.cache(run.training.collages, backbone, encoder, run.work / "collages", run.seed)
    return run.fit("votes", objective, foreground_batches(features, motion, pasted))


def _grid(encoder: ISEEEncoder, sources: Mapping[str, Store], clip: str) -> dict[str, np.ndarray]:
    """What the grid cache holds of a clip."""
    grid = encoder.clip_grid(*read_inputs(sources[clip], clip))
    arrays = {"features": grid.features.half(), "cells": grid.cells, "regions": grid.regions.byte()}
    return {name: array.cpu().numpy() for name, array in arrays.items()}


def train_slots(stores: Sequence[Store], encoder: FeatureEncoder, run: Run, grids: Path, boxes: Store | None) -> Terms:
    """Train an encoder's slot module and its decoder in place, and return the last losses.

    Args:
        stores: Feature caches. The published encoders learn from the first only.
        encoder: Its foreground network, if it has one, is trained already.
        run: The settings and the work folder.
        grids: The folder in which the compact form's inputs are cached.
        boxes: The true boxes, for an encoder that starts from them.
    """
    weights = run.training.encoder_loss
    objective: SlotObjective
    if isinstance(encoder, ISEEEncoder):
        sources = homes(stores)
        cached = fill(Store.create(grids, "grids"), list(sources), partial(_grid, encoder, sources))
        patches = (encoder.config.backbone.size // PATCH_SIZE) ** 2
        objective = ISEEObjective(encoder.slot_module, encoder.decoder, weights, patches)
        batches = grid_batches(cached, weights.frames)
    else:
        assert isinstance(encoder, PublishedEncoder)
        objective = PublishedObjective(encoder, weights)
        batches = feature_batches(stores[0], weights.frames, boxes)
    terms = run.fit("encoder", objective, batches)
    if weights.cycle == "none":
        mirror_time_embeddings(encoder)
    return terms


def untrained(config: PerceptionConfig, features: Store, seed: int) -> FeatureEncoder:
    """Build an encoder for a feature cache. Its reducer, if it has one, is fitted to the features."""
    torch.manual_seed(seed)
    encoder = build_encoder(config)
    check_backbone(features, encoder)
    width = features.read(features.clips()[0], "features").shape[-1]
    if width != config.backbone_width:
        raise WorldModelError(f"perception.backbone_width is {config.backbone_width}, but the features have {width}")
    if encoder.reducer:
        frames = Windows(features, 1)
        sample = frames.read(frames.pick(np.random.default_rng(0), REDUCER_SAMPLE), "features")
        position_directions = torch.from_numpy(np.load(features.folder / POSITION_FILE)[: config.position_rank])
        encoder.reducer.fit(sample.flatten(0, 2).float(), position_directions)
    return encoder


def _claim_folders(stores: Sequence[Store], encoder: FeatureEncoder, trained: bool, run: Run) -> None:
    """Record what the encoder's stages start from, or refuse to resume from anything else."""
    training = as_record(run.training)
    foreground_settings = {
        "perception": as_record(encoder.config),
        "from": trained and encoder.fingerprint(),
        "seed": run.seed,
        **{name: training[name] for name in ("figure", "collages", "votes", "mixed_precision")},
        "clips": digest_names(stores[0].clips()),
    }
    claim(run.work / "figure" / "settings.json", foreground_settings)
    slot_settings = {
        "encoder": training["encoder"],
        "loss": training["encoder_loss"],
        "clips": digest_names(homes(stores)),
    }
    claim(run.work / "encoder" / "settings.json", slot_settings)


def train_perception(
    stores: Sequence[Store],
    start: PerceptionConfig | FeatureEncoder,
    backbone: Callable[[], Backbone],
    run: Run,
    boxes: Store | None = None,
) -> tuple[FeatureEncoder, Terms]:
    """Train an encoder, and return it with its last losses.

    Args:
        stores: Feature caches. Only the first teaches the foreground network, so the others may have a moving camera.
        start: The settings of a new encoder, or a trained one to go on from, which stays as it is.
        backbone: Gives the backbone of those features, for the copy-paste images.
        run: The settings and the work folder.
        boxes: The true boxes, for an encoder that starts from them.
    """
    features = stores[0]
    check_length(features, run.training.encoder_loss.frames)
    trained = not isinstance(start, PerceptionConfig)
    encoder = untrained(start, features, run.seed) if isinstance(start, PerceptionConfig) else deepcopy(start)
    encoder.requires_grad_().eval().to(run.device)
    check_backbone(features, encoder)
    _claim_folders(stores, encoder, trained, run)

    terms = _train_foreground(features, encoder, backbone, trained, run) if isinstance(encoder, ISEEEncoder) else {}
    return encoder, terms | train_slots(stores, encoder, run, run.work / "grids", boxes)
