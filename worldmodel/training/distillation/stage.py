"""Training an agent's iSEE encoder on its own play: the video model teaches the network, and ICC the slot module."""

from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from worldmodel.data.caching import fill
from worldmodel.data.store import Store
from worldmodel.environment import to_commands
from worldmodel.files import claim
from worldmodel.folder import read_encoder
from worldmodel.frames import resize
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.encoders.embodied.encoder import EmbodiedConfig, EmbodiedEncoder
from worldmodel.perception.encoders.embodied.network import OBJECT
from worldmodel.perception.encoders.isee.decoder import ISEEDecoder
from worldmodel.training.config import AgentTraining
from worldmodel.training.distillation.scenes import SceneSampler
from worldmodel.training.distillation.teacher import taught_frames, track_clip
from worldmodel.training.experience import Experience
from worldmodel.training.loop import Batches, Terms, fit
from worldmodel.training.objectives.distillation import DistillationObjective
from worldmodel.training.objectives.isee import ISEEObjective
from worldmodel.training.previews import show_labels
from worldmodel.training.windows import Windows

CLIP_FRAMES = 6
LABELLED_FRAMES = 3  # Of each clip.
FIRST_CLIPS = 30  # These show whether the body has an effector.
LEAST_WITH_EFFECTOR = 0.25  # Their share. Below it, what was found is chance.
DECODER_WIDTH = 48  # Of the decoder that ICC's reconstructions need. It is not kept.


def _teach(experience: Experience, teacher: SlotEncoder, size: int, store: Store, count: int) -> None:
    """Have the teacher track clips until the cache holds this many."""

    def track(name: str) -> dict[str, np.ndarray]:
        frames, actions = experience.clip(int(name), CLIP_FRAMES)
        return track_clip(teacher, resize(frames, size), to_commands(actions, experience.actions))

    fill(store, [f"{number:05d}" for number in range(max(count, len(store.clips())))], track)


def _from_teacher(config: EmbodiedConfig, teacher: SlotEncoder) -> EmbodiedEncoder:
    """An untrained network, and the teacher's slot module except for the layers that read features."""
    encoder = EmbodiedEncoder(config)
    own = encoder.state_dict()
    taught = {
        name: value for name, value in teacher.state_dict().items() if name in own and own[name].shape == value.shape
    }
    encoder.load_state_dict(own | taught)
    return encoder


def _grid_batches(encoder: EmbodiedEncoder, clips: Store, frames: int) -> Batches:
    """Windows of the clips as the slot module reads them."""
    windows = Windows(clips, frames)

    @torch.no_grad()
    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        images = windows.read(windows.pick(rng, size), "frames")
        grid = encoder.read_images(images.flatten(0, 1).to(encoder.device)).objects.grid
        return [part.unflatten(0, images.shape[:2]) for part in grid]

    return draw


def distil_encoder(
    experience: Experience, config: AgentTraining, work: Path, seed: int, device: torch.device
) -> tuple[EmbodiedEncoder | None, Terms]:
    """Train an agent's iSEE encoder, and return it with the last loss terms. It resumes from its work folder.

    There is no encoder unless one part of the body follows the commands alike in every episode, among resting objects.
    """
    teacher = read_encoder(config.teacher).to(device)
    clips = Store.create(work / "clips", "clips", teacher=teacher.fingerprint(), size=config.size, seed=seed)
    teach = partial(_teach, experience, teacher, config.size, clips)
    teach(min(FIRST_CLIPS, config.clips))
    first_frames, share_with_effector = taught_frames(clips, per_clip=1)
    has_objects = any((frame.classes == OBJECT).any() for frame in first_frames)
    if share_with_effector < LEAST_WITH_EFFECTOR or not has_objects:
        return None, {}
    show_labels(work / "labels.png", first_frames)
    teach(config.clips)

    torch.manual_seed(seed)
    encoder = _from_teacher(EmbodiedConfig(config.size, config.slots + 2), teacher)
    settings = {"encoder": asdict(encoder.config), "schedule": asdict(config.network), "clips": config.clips}
    claim(work / "network" / "settings.json", settings)
    scenes = SceneSampler(taught_frames(clips, LABELLED_FRAMES)[0])
    distillation = DistillationObjective(encoder.network, encoder.slot_module.corrector)
    terms = fit(distillation, scenes, config.network, work / "network", seed, device, "auto")

    loss = config.slot_module_loss
    claim(work / "slot_module" / "settings.json", {"schedule": asdict(config.slot_module), "loss": asdict(loss)})
    decoder = ISEEDecoder(encoder.config.appearance_width, DECODER_WIDTH, encoder.config.feature_width)
    cycle = ISEEObjective(encoder.slot_module, decoder, loss, patches=(config.size // 8) ** 2)
    batches = _grid_batches(encoder.to(device).eval(), clips, loss.frames)
    terms |= fit(cycle, batches, config.slot_module, work / "slot_module", seed, device)
    return encoder.cpu().eval(), terms
