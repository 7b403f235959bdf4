"""Which of the default encoder's slots are reported as objects: not specks, flickers or scenery."""

from typing import NamedTuple

import torch
from torch import Tensor

from worldmodel.perception.encoders.base import SETTLING_FRAMES, SMALLEST_OBJECT
from worldmodel.perception.encoders.isee.cuts import changed_pixels
from worldmodel.perception.encoders.isee.state import State
from worldmodel.slots import object_slots

SURE_OBJECT = 60  # The area, in mask pixels, from which an isolated slot is an object before it has settled.
PATIENCE = 20  # Hidden frames for which a slot is reported, per frame seen, so that a flicker does not haunt a video.
LEAST_PATIENCE = 24
STILL = 0.1  # The share of a still thing's pixels that may have changed.


class PixelChanges(NamedTuple):
    """The pixels of B clips that have ever differed from the first frame of their scene."""

    first_frame: Tensor  # (B, S, S, 3)
    changed: Tensor  # (B, S, S)

    @classmethod
    def first(cls, pixels: Tensor) -> "PixelChanges":
        """Begin with a frame (B, S, S, 3)."""
        return cls(pixels.short(), torch.zeros_like(pixels[..., 0], dtype=torch.bool))

    def including(self, pixels: Tensor, cut: Tensor) -> "PixelChanges":
        """Take in another frame, which begins a new scene in the clips that have a `cut` (B,)."""
        first_frame = pixels.short().where(cut[:, None, None, None], self.first_frame)
        changed = self.changed & ~cut[:, None, None]
        return PixelChanges(first_frame, changed | changed_pixels(first_frame, pixels))


class Verdict(NamedTuple):
    """Booleans (B, K)."""

    shows: Tensor  # The slot, which is not the background, has pixels.
    held: Tensor
    is_object: Tensor


def _areas(masks: Tensor, count: int, counted: Tensor | None = None) -> Tensor:
    """How many (B, K) of the `counted` pixels of masks (B, ...) each slot has."""
    weights = torch.ones_like(masks) if counted is None else counted.to(masks)
    return masks.new_zeros(len(masks), count).scatter_add_(1, masks.flatten(1), weights.flatten(1))


def _is_scenery(masks: Tensor, areas: Tensor, changes: PixelChanges) -> Tensor:
    """The slots (B, K) on something that runs out of the image, and has never changed while objects have."""
    count = areas.shape[1]
    border = torch.cat([masks[:, [0, -1]], masks.mT[:, [0, -1]]], 1)
    still = _areas(masks, count, changes.changed) <= STILL * areas
    objects_have_changed = ~still[:, 1:].all(1, keepdim=True)
    return (_areas(border, count) > 0) & still & objects_have_changed


def overdue(state: State) -> Tensor:
    """The slots (B, K) that have been out of sight too long for their object to be expected back."""
    return state.idle > (PATIENCE * state.seen).clamp(min=LEAST_PATIENCE)


def judge_slots(state: State, masks: Tensor, isolated: Tensor, changes: PixelChanges | None = None) -> Verdict:
    """Judge each slot after a frame, given its pixel masks (B, S, S) and the slots (B, K) alone in their region.

    Without `changes`, nothing is taken for scenery.
    """
    count = state.seen.shape[1]
    areas = _areas(masks, count)
    objects = object_slots(count, masks.device)
    shows = objects & (areas > 0)

    frames_so_far = state.seen[:, :1]  # The background is seen on every frame of its scene.
    settled = state.seen >= frames_so_far.clamp(max=SETTLING_FRAMES)
    held = state.in_scene & (state.held | ~shows) & objects & settled

    # A new slot that touches other objects may be part of one, so it has to settle first.
    large_enough = torch.where(settled, areas >= SMALLEST_OBJECT, isolated & (areas >= SURE_OBJECT))
    is_object = torch.where(shows, large_enough, held)
    if changes is not None:
        is_object = is_object & ~_is_scenery(masks, areas, changes)
    return Verdict(shows, held, is_object)
