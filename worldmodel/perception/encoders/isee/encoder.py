"""The default encoder: iSEE's two-stream slot attention on the foreground, with slots that are born and merged."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.base import (
    ENCODERS,
    Hold,
    OcclusionCues,
    Readout,
    Step,
    Trajectory,
    Whereabouts,
    straight_through,
)
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.perception.encoders.features import CHUNK, FeatureEncoder
from worldmodel.perception.encoders.isee.cuts import SceneMemory, View, after_cut, follow_cuts, objects_were_replaced
from worldmodel.perception.encoders.isee.decoder import ISEEDecoder
from worldmodel.perception.encoders.isee.foreground import ForegroundNet
from worldmodel.perception.encoders.isee.grid import Grid, make_grid
from worldmodel.perception.encoders.isee.objectness import PixelChanges, judge_slots, overdue
from worldmodel.perception.encoders.isee.refine import refine
from worldmodel.perception.encoders.isee.regions import connected_regions
from worldmodel.perception.encoders.isee.slot_module import SlotModule, trajectory
from worldmodel.perception.encoders.isee.state import State
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.encoders.transition import BACKWARD
from worldmodel.perception.maps import as_image, coordinates, to_cells, to_patches
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.slots import Slots, centres, extents, object_slots, pad_slots

EMPTY_CELL = 0.01  # The weight of a cell with no foreground, in the walker's means over a patch.
KEY_DISTANCE = 1.6  # Between the unit keys of two appearances, beyond which they are different objects.


class Frame(NamedTuple):
    """One frame of each of B clips, as the slot module reads it."""

    grid: Grid  # (B, N, ...)
    pixels: Tensor  # (B, 128, 128, 3)
    regions: Tensor  # (B, 128, 128), the foreground's connected parts
    offsets: Tensor  # (B, 128, 128, 9), each pixel's instance offsets


class ClipState(NamedTuple):
    """What is carried from one frame to the next."""

    slots: State
    attention: Tensor | None = None  # (B, K, N), of the last frame
    isolated: Tensor | None = None  # (B, K): on it, the slot had a region to itself
    changes: PixelChanges | None = None
    scenes: SceneMemory | None = None


@ENCODERS.register("compact", PerceptionConfig)
class ISEEEncoder(FeatureEncoder):
    """Backbone features -> reducer -> foreground network -> slot module; and the decoder that leads back."""

    reducer: Reducer
    decoder: ISEEDecoder

    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__(config)
        self.walker_width = config.appearance_width
        self.reducer = Reducer(config.backbone_width, config.feature_width)
        self.foreground = ForegroundNet(config.feature_width)
        self.slot_module = SlotModule(
            config.feature_width, config.appearance_width, config.slots, config.lifecycle, config.transition
        )
        self.decoder = ISEEDecoder(config.appearance_width, config.decoder_width, config.feature_width)

    def _embed_images(self, features: Tensor, pixels: Tensor) -> Frame:
        """Find the foreground of independent images (M, ...), and summarise it on the grid."""
        reduced = self.reducer(features.to(self.device))
        pixels = pixels.to(self.device)
        foreground = self.foreground(reduced, pixels)
        regions = connected_regions(foreground.fine.detach())
        offsets = F.interpolate(foreground.offsets.movedim(-1, 1), scale_factor=2, mode="bilinear").movedim(1, -1)
        return Frame(make_grid(reduced, pixels, regions, offsets), pixels, regions, offsets)

    def embed_features(self, features: Tensor, pixels: Tensor) -> Iterator[Frame]:
        """Run the foreground network on a chunk of frames at a time."""
        for chunk_features, chunk_pixels in zip(features.split(CHUNK, 1), pixels.split(CHUNK, 1), strict=True):
            length = chunk_features.shape[1]
            grid, *maps = self._embed_images(chunk_features.flatten(0, 1), chunk_pixels.flatten(0, 1))
            for index in range(length):
                rows = slice(index, None, length)
                yield Frame(Grid(*(part[rows] for part in grid)), *(part[rows] for part in maps))

    @torch.no_grad()
    def clip_grid(self, features: Tensor, pixels: Tensor) -> Grid:
        """Return the grids (T, N, ...) of one cached clip's features (T, P, D) and pixels (T, 128, 128, 3)."""
        grids = [frame.grid for frame in self.embed_features(features[None], pixels[None])]
        return Grid(*map(torch.cat, zip(*grids, strict=True)))

    def initial_state(self, batch: int, boxes: Tensor | None = None) -> ClipState:
        """The background, and no objects."""
        return ClipState(self.slot_module.start(batch))

    def step(self, state: ClipState, frame: Frame, hold: Hold) -> Step:
        """Run the slot module on one frame, and retire the slots whose objects are gone. Slots are added as needed."""
        grid = frame.grid
        view = View(grid.features.detach(), frame.pixels)
        scenes, before, cut = follow_cuts(state.scenes or SceneMemory.first(view, state.slots), view, state.slots)

        appearance_grid = self.slot_module.corrector.embed(to_cells(grid.features), grid.colour)
        result = self.slot_module.step([before], grid, [appearance_grid], hold=hold, may_grow=True)
        updated = result.state.retiring(overdue(result.state))
        if state.attention is not None:
            replaced = objects_were_replaced(before, state.attention, updated, result.attention)
            updated = after_cut(updated, replaced, gone=~updated.visible)
            cut = cut | replaced

        changes = (state.changes or PixelChanges.first(frame.pixels)).including(frame.pixels, cut)
        inputs = walker_input(updated, result.attention, grid, appearance_grid)
        # TEN and the walker start afresh with a slot that comes out of retirement.
        was_retired = pad_slots(before.retired, updated.retired.shape[1], dim=1)
        inputs = inputs._replace(new=inputs.new | was_retired)
        return Step(
            ClipState(updated, result.attention, result.isolated, changes, scenes),
            Slots(updated.appearance, updated.pose, updated.visible, updated.held),
            OcclusionCues(result.presence, result.isolated, inputs),
        )

    def relocate(self, state: ClipState, whereabouts: Whereabouts) -> ClipState:
        """Write the hidden slots' centres into the position stream."""
        pose = state.slots.pose
        located = whereabouts.centres.where(whereabouts.hidden[..., None], centres(pose))
        pose = torch.cat([located, pose[..., 2:]], -1)
        return state._replace(slots=state.slots._replace(pose=pose))

    def readout(self, step: Step, frame: Frame, whereabouts: Whereabouts) -> Readout:
        """Refine the attention to pixel masks, and take each visible object's pose from its mask."""
        state = step.state.slots
        masks, mask_poses = pixel_masks(step.state.attention, frame)
        verdict = judge_slots(state, masks, step.state.isolated, step.state.changes)

        pose = straight_through(mask_poses, state.pose).where(verdict.shows[..., None], state.pose)
        background = ~object_slots(pose.shape[1], pose.device)
        slots = Slots(state.appearance, pose, verdict.shows | background, verdict.held)
        located = whereabouts.centres.where(whereabouts.hidden[..., None], slots.centres)
        return Readout(slots, masks.byte(), verdict.is_object, located, state.reuses)

    def descriptors(self, appearance: Tensor) -> Tensor:
        """The keys with which slots search for their objects."""
        return self.slot_module.corrector.keys(appearance) / KEY_DISTANCE

    def both_ways(
        self, features: Tensor, pixels: Tensor, boxes: Tensor | None
    ) -> tuple[Trajectory, Trajectory, Tensor]:
        """The backward stream starts from the forward stream's last state."""
        module = self.slot_module
        grids = Grid(*(part[None] for part in self.clip_grid(features, pixels)))
        appearance_grids = module.corrector.embed(to_cells(grids.features), grids.colour)
        forward = module.run(module.start(1), grids, appearance_grids)
        backward = module.run(forward[-1].state.turned(), grids.at(slice(-1)), appearance_grids[:, :-1], BACKWARD)
        return trajectory(forward), trajectory(backward), grids.features[0]


@torch.no_grad()
def pixel_masks(attention: Tensor, frame: Frame) -> tuple[Tensor, Tensor]:
    """Refine attention (B, K, N) to pixel masks (B, S, S), and their poses (B, K, 4)."""
    masks, poses = [], []
    for clip in range(len(attention)):
        grid = Grid(*(part[clip] for part in frame.grid))
        mask, pose = refine(attention[clip], grid, frame.pixels[clip], frame.regions[clip], frame.offsets[clip])
        masks.append(mask)
        poses.append(pose)
    return torch.stack(masks), torch.stack(poses)


@torch.no_grad()
def walker_input(state: State, attention: Tensor, grid: Grid, appearance_grid: Tensor) -> WalkerInput:
    """Return a frame as the walker sees it: the cells of each patch are averaged, weighted by their foreground."""
    mass = grid.mass[:, None]
    weights = mass + EMPTY_CELL
    cell_centres = coordinates(as_image(mass).shape[-1], mass.device).T
    weighted_points = grid.code[..., :2].mT * mass + EMPTY_CELL * cell_centres

    objects = state.visible & object_slots(attention.shape[1], attention.device)
    return WalkerInput(
        features=(to_patches(appearance_grid.mT * weights) / to_patches(weights)).mT,
        points=(to_patches(weighted_points) / to_patches(weights)).mT,
        masks=F.pad(attention[:, 1:], (0, 0, 1, 0)),
        centres=centres(state.pose).detach(),
        extents=extents(state.pose),
        visible=objects,
        updated=objects & ~state.held,
        new=((state.seen <= 1) & state.visible) | ~state.in_scene,
    )
