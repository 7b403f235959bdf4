"""An agent's iSEE encoder: `SceneNet` -> the iSEE slot module for the objects, and one slot for the body.

The last slot is the body. Its mask has all the body's parts, and its pose is the effector's. A pose is read from the
centres and radii that the network gives, so it is that of the whole object even while part of it is hidden.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.devices import native_bfloat16
from worldmodel.errors import WorldModelError
from worldmodel.perception.encoders.base import (
    ENCODERS,
    SETTLING_FRAMES,
    Hold,
    OcclusionCues,
    Readout,
    SlotEncoder,
    Step,
    Whereabouts,
    stretch,
)
from worldmodel.perception.encoders.config import MOST_SLOTS
from worldmodel.perception.encoders.embodied.network import BODY, EFFECTOR, OBJECT, STRIDE, SceneNet
from worldmodel.perception.encoders.isee.encoder import Frame, pixel_masks, walker_input
from worldmodel.perception.encoders.isee.grid import Grid, make_grid
from worldmodel.perception.encoders.isee.lifecycle import LifecycleConfig
from worldmodel.perception.encoders.isee.objectness import judge_slots, overdue
from worldmodel.perception.encoders.isee.offsets import CENTRE, LOG_SIZE, OFFSET_WIDTH, consensus
from worldmodel.perception.encoders.isee.regions import connected_regions
from worldmodel.perception.encoders.isee.slot_module import SlotModule
from worldmodel.perception.encoders.isee.state import State
from worldmodel.perception.encoders.transition import TransitionConfig
from worldmodel.perception.maps import dilated, pooled, to_cells
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.slots import Slots, centres, extents

CHUNK = 16  # Frames of each clip that the network reads at once.
LEAST_EFFECTOR = 0.15  # The share of a block of 3 x 3 cells that the effector must fill to count as seen.
OBJECT_BIAS = 1.0  # On the logit. The pseudo-labels give objects beside the body to the body, and this makes up for it.
SAME_CENTRE = 0.7  # In standard deviations of an object, whose own radius is 2.
SLIVER = 0.2  # Of an object's area. With less, its centre is better predicted than measured.
WHOLE = 0.8  # With more, it is seen clearly even beside the body.
TOUCHING = 0.3  # A slot with less than this share of its cells on or beside the body is clear of it.
KEY_DISTANCE = 1.3  # Between the unit keys of two appearances, beyond which they are different objects.
BODY_DISTANCE = 2.0  # Between the body's descriptor and any object's.


@dataclass
class EmbodiedConfig:
    """The sizes of an agent's iSEE encoder."""

    size: int = 224  # Images are stretched to this square.
    slots: int = 14  # The background and the body included.
    width: int = 32  # Of the network.
    feature_width: int = 16
    appearance_width: int = 60
    # Its cells are half as wide as the video model's, and sizes are counted in cells. Its centres are exact enough
    # that a lost slot need only search nearby, and that two slots with one centre merge whatever their past.
    lifecycle: LifecycleConfig = field(
        default_factory=lambda: LifecycleConfig(
            least_visible=1.5, least_split=3.0, split_share=0.5, unexplained=-8, furthest=12, apart_frames=100
        )
    )

    def __post_init__(self) -> None:
        if self.size % STRIDE or not 3 <= self.slots <= MOST_SLOTS:
            raise WorldModelError(
                f"this encoder needs a size that {STRIDE} divides, and 3 to {MOST_SLOTS} slots: {self}"
            )


class Body(NamedTuple):
    """The body in one frame of each of B clips."""

    mask: Tensor  # (B, S, S)
    pose: Tensor  # (B, 4), the effector's
    visible: Tensor  # (B,): the effector shows


class EmbodiedFrame(NamedTuple):
    """One frame of each of B clips."""

    objects: Frame
    body: Body


class ClipState(NamedTuple):
    """What is carried from one frame to the next."""

    slots: State  # Without the body.
    poses: Tensor  # (B, K, 4), with it
    body_seen: Tensor  # (B,), on any frame so far
    clear_frames: Tensor  # (B, K - 1), on which each slot was seen whole, or clear of the body
    attention: Tensor | None = None  # (B, K - 1, N), of the last frame


@ENCODERS.register("embodied", EmbodiedConfig)
class EmbodiedEncoder(SlotEncoder):
    """It needs no backbone, and knows only scenes like those of its play.

    It has no walker. What hides its objects is mostly the body, which does not carry them along as a cup would.
    """

    config: EmbodiedConfig
    goal_looks = 2

    def __init__(self, config: EmbodiedConfig) -> None:
        super().__init__(config)
        self.image_size = config.size
        self.network = SceneNet(config.width, config.feature_width)
        self.slot_module = SlotModule(
            config.feature_width, config.appearance_width, config.slots - 1, config.lifecycle, TransitionConfig()
        )

    def read_images(self, images: Tensor) -> EmbodiedFrame:
        """Run the network on independent images (M, S, S, 3), and summarise the objects on the grid."""
        with torch.autocast(images.device.type, torch.bfloat16, enabled=native_bfloat16()):
            maps = self.network(images)
        offsets = F.pad(torch.cat([maps.centres, maps.log_radii], 1).movedim(1, -1), (0, OFFSET_WIDTH - 3))
        pixel_offsets = offsets.repeat_interleave(2, 1).repeat_interleave(2, 2)
        pixels = F.avg_pool2d(images.movedim(-1, 1).float(), 2).movedim(1, -1)

        chances = maps.logits.softmax(1)
        regions = connected_regions(chances[:, OBJECT].detach().logit(1e-6) + OBJECT_BIAS)
        grid = make_grid(maps.features.flatten(2).mT, pixels, regions, pixel_offsets)
        return EmbodiedFrame(Frame(grid, pixels, regions, pixel_offsets), _find_body(chances, offsets))

    def embed(self, frames: Tensor) -> Iterator[EmbodiedFrame]:
        """Run the network on a chunk of frames at a time."""
        for chunk in frames.split(CHUNK, 1):
            length = chunk.shape[1]
            (grid, *maps), body = self.read_images(stretch(chunk, self.image_size).flatten(0, 1).to(self.device))
            for index in range(length):
                rows = slice(index, None, length)
                objects = Frame(Grid(*(part[rows] for part in grid)), *(part[rows] for part in maps))
                yield EmbodiedFrame(objects, Body(*(part[rows] for part in body)))

    def initial_state(self, batch: int, boxes: Tensor | None = None) -> ClipState:
        """The background, no objects, and a body that has not been seen."""
        slots = self.slot_module.start(batch)
        poses = _with_row(slots.pose, slots.pose[:, 0])
        return ClipState(slots, poses, torch.zeros_like(slots.held[:, 0]), torch.zeros_like(slots.seen))

    def _appearance_grid(self, grid: Grid, cells: Grid, indices: Tensor) -> Tensor:
        """(B, N, A), with zeros but for the foreground `cells`, which have these `indices` (B, M). They are few."""
        features = to_cells(grid.features).take_along_dim(indices[..., None], 1)
        appearance = self.slot_module.corrector.embed(features, cells.colour) * (cells.mass > 0)[..., None]
        zeros = appearance.new_zeros(*grid.mass.shape, appearance.shape[-1])
        return zeros.scatter(1, indices[..., None].expand_as(appearance), appearance)

    def _superseded(self, objects: State, newly_confirmed: Tensor) -> Tensor:
        """The unseen slots (B, K - 1) whose object has come out from under the body in a slot that is new."""
        descriptors = self.descriptors(objects.appearance.detach())
        unseen = objects.in_scene & ~objects.visible & objects.established
        distances = torch.cdist(descriptors, descriptors).masked_fill(~unseen[:, None], torch.inf)
        distance, likest = distances.min(-1)
        return (F.one_hot(likest, unseen.shape[1]).bool() & (newly_confirmed & (distance < 1))[..., None]).any(1)

    def step(self, state: ClipState, frame: EmbodiedFrame, hold: Hold) -> Step:
        """Run the slot module on the objects. For TEN and the walker, the body's slot is empty."""

        def hold_objects(attention: Tensor, motion: Tensor) -> Tensor:
            return hold(_with_row(attention), _with_row(motion))[:, :-1]

        grid, body = frame.objects.grid, frame.body
        cells, indices = grid.on_foreground()
        appearance_grid = self._appearance_grid(grid, cells, indices)
        result = self.slot_module.step([state.slots], grid, [appearance_grid], hold=hold_objects)
        objects = result.state.retiring(overdue(result.state))

        measured = _pose(consensus(result.attention[:, 1:].take_along_dim(indices[:, None], 2), cells.offsets))
        measured = torch.cat([objects.pose[:, :1], measured, body.pose[:, None]], 1)
        visible = _with_row(objects.visible, body.visible)
        poses = measured.where(visible[..., None], state.poses)
        held = _with_row(objects.held, state.body_seen & ~body.visible)
        appearance = F.pad(objects.appearance, (0, 0, 0, 1), value=1)  # An object's has a mean of zero.

        near_body = dilated(F.max_pool2d(body.mask[:, None].float(), 2).flatten(2), 3)
        is_clear = objects.visible & ((result.presence * near_body).sum(-1) < TOUCHING * result.presence.sum(-1))
        is_clear |= objects.visible & (_share_shown(result.presence, poses[:, :-1]) > WHOLE)
        clear_frames = state.clear_frames * (objects.seen > 1) + is_clear

        superseded = self._superseded(objects, is_clear & (clear_frames == SETTLING_FRAMES))
        dropped = superseded | _duplicates(poses[:, :-1], result.presence.sum(-1) * objects.visible)
        objects = objects.retiring(dropped)._replace(alive=objects.alive & ~dropped)

        features, points, *rows = walker_input(objects, result.attention, grid, appearance_grid)
        inputs = WalkerInput(features, points, *map(_with_row, rows))
        new = inputs.new | _with_row(state.slots.retired)
        inputs = inputs._replace(centres=centres(poses).detach(), extents=extents(poses).detach(), new=new)
        return Step(
            ClipState(objects, poses, state.body_seen | body.visible, clear_frames, result.attention),
            Slots(appearance, poses, visible, held),
            OcclusionCues(_with_row(result.presence), _with_row(result.isolated), inputs),
        )

    def readout(self, step: Step, frame: EmbodiedFrame, whereabouts: Whereabouts) -> Readout:
        """A slot is an object once it has been seen clearly, and is held while only a sliver of it shows."""
        assert step.cues is not None
        slots = step.slots
        objects = step.state.slots
        masks = pixel_masks(step.state.attention, frame.objects)[0]
        verdict = judge_slots(objects, masks, step.cues.isolated[:, :-1])

        frames_so_far = objects.seen[:, :1]
        confirmed = objects.in_scene & (step.state.clear_frames >= frames_so_far.clamp(max=SETTLING_FRAMES))
        is_object = _with_row((verdict.is_object | verdict.held) & confirmed, step.state.body_seen)
        visible = _with_row((verdict.shows & objects.in_scene) | objects.is_background, slots.visible[:, -1])

        sliver = _share_shown(step.cues.attention, slots.pose) < SLIVER
        held = is_object & (~visible | _with_row(sliver[:, :-1]))

        masks = masks.masked_fill(frame.body.mask & (masks == 0), slots.shape[1] - 1)
        return Readout(slots.replace(visible=visible, held=held), masks.byte(), is_object, slots.centres)

    def descriptors(self, appearance: Tensor) -> Tensor:
        """An object's is its key. The body's lies apart from all of those."""
        bodiness = appearance.mean(-1, keepdim=True)
        keys = self.slot_module.corrector.keys(appearance) / KEY_DISTANCE
        return torch.cat([keys, BODY_DISTANCE * bodiness], -1)


def _with_row(rows: Tensor, last: Tensor | None = None) -> Tensor:
    """Append the body's row (B, ...), by default zeros, to the other slots' (B, K - 1, ...)."""
    return torch.cat([rows, torch.zeros_like(rows[:, :1]) if last is None else last[:, None]], 1)


def _share_shown(presence: Tensor, poses: Tensor) -> Tensor:
    """The area (B, K) of each slot's cells (B, K, N), over that of the ellipse of its pose."""
    return presence.mean(-1) / (torch.pi * extents(poses).prod(-1))


def _duplicates(poses: Tensor, areas: Tensor) -> Tensor:
    """The slots (B, K) that show, with these areas, and have nearly the centre of a slot with more."""
    distances = torch.cdist(centres(poses), centres(poses))
    within = distances < SAME_CENTRE * extents(poses)[..., :1]
    return (areas > 0) & (within & (areas[:, None] > areas[..., None])).any(-1)


def _pose(offsets: Tensor) -> Tensor:
    """The position stream (..., 4) of a disc with the centre and radius of instance offsets (..., 9)."""
    log_extent = offsets[..., LOG_SIZE] - math.log(2) / 2
    return torch.cat([offsets[..., CENTRE], log_extent, log_extent], -1)


def _find_body(chances: Tensor, offsets: Tensor) -> Body:
    """The effector is the strongest patch of its class. `chances` (M, 4, S, S) are those of the classes."""
    cells = F.avg_pool2d(chances[:, EFFECTOR, None], 2).flatten(2)
    strength, peak = pooled(F.avg_pool2d, cells, 3).max(-1)
    near_peak = dilated(F.one_hot(peak, cells.shape[-1]).float(), 5)
    pose = _pose(consensus(cells * near_peak, offsets.flatten(1, 2)))[:, 0]
    return Body(chances[:, BODY] + chances[:, EFFECTOR] > 0.5, pose, strength[:, 0] > LEAST_EFFECTOR)
