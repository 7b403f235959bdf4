"""Slots, clips and an encoder on which training takes a moment."""

import numpy as np
import torch

from worldmodel import Slots
from worldmodel.perception.encoders.base import ENCODERS, SlotEncoder, Step
from worldmodel.slots import WHOLE_IMAGE

QUICK = ["preset=tiny", "training.dynamics.steps=2"]


def gliding(clips=4, frames=9, seed=0):
    """Slots (clips, frames, 3) of the background and two objects, which move 0.02 in each frame."""
    generator = torch.Generator().manual_seed(seed)
    angles = 7 * torch.rand(clips, 1, 3, generator=generator)
    steps = 0.02 * torch.stack([angles.cos(), angles.sin()], -1)
    centres = torch.tensor([[0, 0], [-0.4, -0.3], [0.4, 0.3]]) + steps * torch.arange(frames)[:, None, None]
    pose = torch.cat([centres, torch.full_like(centres, -3.0)], -1)
    pose[:, :, 0] = torch.tensor(WHOLE_IMAGE)
    appearance = torch.randn(clips, 1, 3, 4, generator=generator).expand(-1, frames, -1, -1)
    return Slots.from_vectors(torch.cat([appearance, pose], -1))


def disc_clip(frames, pixels_per_frame):
    """Frames (T, 64, 64, 3) of a red disc that moves to the right."""
    rows, columns = np.mgrid[:64, :64]
    inside = np.stack([np.hypot(columns - 10 - pixels_per_frame * frame, rows - 30) < 6 for frame in range(frames)])
    return np.where(inside[..., None], (220, 30, 30), 190).astype(np.uint8)


@ENCODERS.register("one-disc")
class OneDisc(SlotEncoder):
    """One object: whatever is not grey."""

    image_size = 64

    def step(self, state, frame, hold):
        mask = (frame.amax(-1) - frame.amin(-1) > 0.4).float()
        axis = (torch.arange(self.image_size) + 0.5) * 2 / self.image_size - 1
        centre = torch.stack([mask.sum(1) @ axis, mask.sum(2) @ axis], -1) / mask.sum((1, 2)).clamp(min=1)[:, None]
        vectors = torch.tensor([[0.0, 1, *WHOLE_IMAGE], [1, 0, 0, 0, -3, -3]]).repeat(len(frame), 1, 1)
        vectors[:, 1, 2:4] = centre
        return Step(state, Slots.from_vectors(vectors))
