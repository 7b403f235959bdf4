"""The colour encoder: background subtraction, and slots that sort pixels by colour and position.

It needs a fixed camera and objects of plain colours. In return it has no backbone, and its positions are exact.
A slot's appearance is its mean colour, and its pose has shape moments.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.base import (
    ENCODERS,
    SETTLING_FRAMES,
    Hold,
    OcclusionCues,
    Readout,
    SlotEncoder,
    Step,
    Whereabouts,
    straight_through,
    stretch,
)
from worldmodel.perception.encoders.color.background import BackgroundModel
from worldmodel.perception.encoders.color.scene import Scene
from worldmodel.perception.encoders.color.slot_module import BINS, ColorSlots, colour_bins, histogram
from worldmodel.perception.maps import coordinates, to_patches
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.slots import Slots

CELLS = 32  # Along a side of the grid that TEN and the walker read.
COLOUR_DISTANCE = 0.25  # Objects whose mean colours are further apart are not the same object.


@dataclass
class ColorConfig:
    """The colour encoder's sizes."""

    size: int = 224  # Images are stretched to this square.
    slots: int = 13  # The background included.


class ClipState(NamedTuple):
    """What is carried from one frame to the next."""

    clips: list[ColorSlots]
    extents: Tensor  # (B, K, 2), as last seen whole
    masks: Tensor | None = None  # (B, S, S), of the last frame


@ENCODERS.register("color", ColorConfig)
class ColorEncoder(SlotEncoder):
    """It runs on the CPU.

    Attributes:
        prior: (512,), a colour histogram that slot 1 looks for from the first frame on; zeros for none. With it, an
            agent's body has its own slot even if it starts against another object.
    """

    config: ColorConfig
    prior: Tensor
    walker_width = 8

    def __init__(self, config: ColorConfig) -> None:
        super().__init__(config)
        self.image_size = config.size
        self.background = BackgroundModel(config.size)
        self.register_buffer("prior", torch.zeros(BINS))

    def fit_prior(self, sightings: Iterable[np.ndarray]) -> None:
        """Set `prior` from the uint8 colours (N, 3) of one object's pixels, in each of several images."""
        typical = np.median([histogram(colour_bins(colours)) for colours in sightings if len(colours)], 0)
        self.prior.copy_(torch.from_numpy(typical / typical.sum()))

    def embed(self, frames: Tensor) -> Iterable[Tensor]:
        """Images (B, S, S, 3) from 0 to 255."""
        return stretch(frames, self.image_size).cpu().unbind(1)

    def initial_state(self, batch: int, boxes: Tensor | None = None) -> ClipState:
        """No slot shows yet."""
        known = self.prior[None].cpu().numpy()
        clips = [ColorSlots(Scene(self.background), self.config.slots, known) for _ in range(batch)]
        return ClipState(clips, torch.zeros(batch, self.config.slots, 2))

    def restart(self, state: ClipState) -> ClipState:
        """The other image's objects are told apart by the histograms learnt so far."""
        clips = [
            ColorSlots(clip.scene.again(), clip.count, clip.histograms[clip.histograms.any(1)]) for clip in state.clips
        ]
        return ClipState(clips, torch.zeros_like(state.extents))

    def step(self, state: ClipState, frame: Tensor, hold: Hold) -> Step:
        """Assign pixels to slots, let TEN judge the result, and update the slots."""
        clips = state.clips
        images = (frame.detach().round().clamp(0, 255).byte() if frame.is_floating_point() else frame).numpy()
        assignments = [clip.assign(image) for clip, image in zip(clips, images, strict=True)]
        masks = np.stack([assignment.masks for assignment in assignments])

        coverage, sums = _cell_sums(masks, images, self.config.slots)
        attention = (2 * coverage).clamp(max=1)  # A cell that is half covered counts in full.
        new = _stacked(np.isinf(clip.idle) for clip in clips)
        held = hold(attention, _stacked(clip.velocities for clip in clips)) & ~new
        for clip, assignment, own_held in zip(clips, assignments, held.numpy(), strict=True):
            clip.update(assignment, own_held)

        visible = _stacked(clip.idle == 0 for clip in clips)
        slots = Slots(_stacked(clip.colours for clip in clips), _stacked(clip.poses for clip in clips), visible, held)
        state = ClipState(clips, state.extents.where(held[..., None], slots.extents), torch.from_numpy(masks))
        features, points = _patch_means(coverage, sums)
        walker_input = WalkerInput(
            features, points, coverage, slots.centres, state.extents, visible, visible & ~held, new
        )
        return Step(state, slots, OcclusionCues(attention, torch.zeros_like(held), walker_input))

    def readout(self, step: Step, frame: Tensor, whereabouts: Whereabouts) -> Readout:
        """A slot counts as an object once it has shown on a few frames."""
        slots, masks = step.slots, step.state.masks
        seen = _stacked(clip.seen for clip in step.state.clips)
        settled = seen >= seen.amax(1, keepdim=True).clamp(1, SETTLING_FRAMES)
        slots = slots.replace(held=slots.held & settled)
        if frame.requires_grad:
            members = F.one_hot(masks.flatten(1).long(), self.config.slots).mT * slots.visible[..., None]
            mean_colours = F.normalize(members.float(), p=1, dim=-1) @ frame.flatten(1, 2) / 255
            slots = slots.replace(appearance=straight_through(slots.appearance, mean_colours))
        return Readout(slots, masks, settled, whereabouts.centres)

    def scenery(self, state: ClipState) -> Tensor:
        """What the first frame showed that the background model lacks, such as a roof."""
        return _stacked(clip.scene.scenery for clip in state.clips)

    def descriptors(self, appearance: Tensor) -> Tensor:
        """The mean colour, scaled."""
        return appearance / COLOUR_DISTANCE


def _stacked(arrays: Iterable[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(list(arrays)))


def _cell_sums(masks: np.ndarray, images: np.ndarray, count: int) -> tuple[Tensor, Tensor]:
    """Per cell, as shares of its area: each slot's pixels (B, K, N), and the sums of their x, y, r, g, b (B, 5, N)."""
    batch, side, _ = masks.shape
    clips, rows, columns = np.unravel_index(np.flatnonzero(masks.ravel() > 0), masks.shape)
    cells = rows * CELLS // side * CELLS + columns * CELLS // side
    pixel_share = (CELLS / side) ** 2

    slots = clips * count + masks[clips, rows, columns]
    areas = np.bincount(slots * CELLS**2 + cells, minlength=batch * count * CELLS**2).reshape(batch, count, -1)
    values = [(columns + 0.5) * 2 / side - 1, (rows + 0.5) * 2 / side - 1, *images[clips, rows, columns].T / 255]
    sums = [np.bincount(clips * CELLS**2 + cells, value, batch * CELLS**2).reshape(batch, -1) for value in values]
    return torch.from_numpy(pixel_share * areas).float(), torch.from_numpy(pixel_share * np.stack(sums, 1)).float()


def _patch_means(coverage: Tensor, sums: Tensor) -> tuple[Tensor, Tensor]:
    """For the walker, each patch's features (B, N / 4, 8) and the centre of its foreground (B, N / 4, 2)."""
    mass = to_patches(coverage.sum(1, keepdim=True))
    sums = to_patches(sums)
    points = (sums[:, :2] + 0.01 * coordinates(CELLS // 2).T) / (mass + 0.01)
    colours = torch.cat([sums[:, 2:], mass], 1) / (mass + 0.05)
    return torch.cat([colours, 1 - colours], 1).mT, points.mT
