"""The training stages in order. Each keeps its caches and checkpoints in a work folder, and resumes from them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import torch

from worldmodel.data.caching import POSITION_FILE, check_backbone, fill, read_inputs
from worldmodel.data.store import Store
from worldmodel.dynamics.ocvp import OCVP, DynamicsConfig
from worldmodel.errors import WorldModelError
from worldmodel.files import claim, digest_names
from worldmodel.perception.grid import Grid
from worldmodel.perception.pipeline import Perception, PerceptionConfig
from worldmodel.perception.tracker import Tracker
from worldmodel.perception.walker import Walker, WalkerConfig
from worldmodel.training.config import TrainingConfig
from worldmodel.training.dynamics import DynamicsObjective, fit_scales, slot_batches
from worldmodel.training.encoder import EncoderObjective, grid_batches
from worldmodel.training.figure import FigureObjective, figure_batches
from worldmodel.training.loop import fit
from worldmodel.training.motion import FIGURE, motion_labels
from worldmodel.training.walker import fit_walker, watch
from worldmodel.training.windows import Windows

MOTION_FRAMES = 120  # A long video is labelled in pieces, each with its own empty scene.


def _homes(stores: Sequence[Store]) -> dict[str, Store]:
    return {clip: store for store in stores for clip in store.clips()}


def _fit_reducer(perception: Perception, features: Store) -> None:
    sample = Windows(features, 1).draw(np.random.default_rng(0), 512)[1]
    unwanted = torch.from_numpy(np.load(features.folder / POSITION_FILE)[: perception.config.position_rank])
    perception.reducer.fit(sample.flatten(0, 2).float(), unwanted)


def train_perception(
    stores: Sequence[Store],
    config: PerceptionConfig,
    training: TrainingConfig,
    work: Path,
    seed: int,
    device: torch.device,
) -> tuple[Perception, dict[str, float]]:
    """The reducer, the figure network, then the encoder and decoder. Also returns the last loss terms.

    Only the first of the feature caches teaches the figure network, so the others may have a moving camera.
    """
    torch.manual_seed(seed)
    perception, features, homes = Perception(config).eval(), stores[0], _homes(stores)
    check_backbone(features, perception)
    Windows(features, training.encoder_loss.frames)  # Refuses clips that are too short before any work is done.
    settings = {
        "perception": asdict(config),
        "figure": asdict(training.figure),
        "seed": seed,
        "clips": digest_names(features.clips()),
    }
    claim(work / "figure" / "settings.json", settings)
    claim(
        work / "encoder" / "settings.json",
        {"encoder": asdict(training.encoder), "loss": asdict(training.encoder_loss), "clips": digest_names(homes)},
    )
    _fit_reducer(perception, features)

    def label(clip: str) -> dict[str, np.ndarray]:
        inputs = read_inputs(features, clip)
        pieces = zip(*(part.tensor_split(math.ceil(len(part) / MOTION_FRAMES)) for part in inputs), strict=True)
        return {"labels": torch.cat([motion_labels(pixels, perception.reducer(raw)) for raw, pixels in pieces]).numpy()}

    motion = fill(Store.create(work / "motion", "motion"), features.clips(), label)
    if not any((motion.read(clip, "labels") == FIGURE).any() for clip in motion.clips()):
        raise WorldModelError(
            "no clip shows objects that move in front of a fixed camera, which the encoder learns from"
        )
    objective = FigureObjective(perception.reducer, perception.figure)
    batches = figure_batches(features, motion)
    terms = fit(objective, batches, training.figure, work / "figure", seed, device, training.mixed_precision)
    perception.to(device)

    def summarise(clip: str) -> dict[str, np.ndarray]:
        frames = perception.grids(*read_inputs(homes[clip], clip))
        grid = Grid(*map(torch.cat, zip(*(frame.grid for frame in frames), strict=True)))
        arrays = {"features": grid.features.half(), "cells": grid.cells, "regions": grid.regions.byte()}
        return {name: array.cpu().numpy() for name, array in arrays.items()}

    batches = grid_batches(
        fill(Store.create(work / "grids", "grids"), list(homes), summarise), training.encoder_loss.frames
    )
    slot_objective = EncoderObjective(perception.encoder, perception.decoder, training.encoder_loss)
    terms |= fit(slot_objective, batches, training.encoder, work / "encoder", seed, device, training.mixed_precision)
    return perception, terms


def train_walker(
    stores: Sequence[Store],
    perception: Perception,
    config: WalkerConfig,
    training: TrainingConfig,
    work: Path,
    seed: int,
) -> tuple[Walker, dict[str, float]]:
    """The clips are first tracked with an untrained walker, which already brings more objects back to their slots."""
    check_backbone(stores[0], perception)
    torch.manual_seed(seed)
    walker, homes = (
        Walker(replace(config, inputs=perception.config.appearance_width)).to(perception.device),
        _homes(stores),
    )
    clips = sorted(homes, key=lambda clip: (-len(homes[clip].read(clip, "pixels")), digest_names([clip])))

    def glances_of(clip: str) -> dict[str, np.ndarray]:
        tracker, frames = Tracker(perception, walker), perception.grids(*read_inputs(homes[clip], clip))
        return watch(tracker.keeper, (tracker.step(frame.grid) for frame in frames))

    glances = Store.create(work / "glances", "glances", encoder=perception.fingerprint())
    fill(glances, clips[: training.walker_loss.clips], glances_of)
    return walker, fit_walker(walker, glances, training.walker, training.walker_loss, work, seed, perception.device)


def train_dynamics(
    slots: Store, config: DynamicsConfig, training: TrainingConfig, work: Path, seed: int, device: torch.device
) -> tuple[OCVP, dict[str, float]]:
    torch.manual_seed(seed)
    dynamics, windows = OCVP(config), Windows(slots, config.window + 1)
    fit_scales(dynamics, windows)
    settings = {
        "dynamics": asdict(config),
        "schedule": asdict(training.dynamics),
        "loss": asdict(training.dynamics_loss),
    }
    claim(
        work / "dynamics" / "settings.json",
        {**settings, "seed": seed, "slots": slots.meta, "clips": digest_names(slots.clips())},
    )
    objective = DynamicsObjective(dynamics, training.dynamics_loss)
    batches = slot_batches(windows, training.dynamics_loss.most_slots)
    terms = fit(objective, batches, training.dynamics, work / "dynamics", seed, device, training.mixed_precision)
    return dynamics, terms
