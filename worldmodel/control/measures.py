"""What decoded masks say about a plan. Positions are x, y in pixels, the top-left pixel's centre being 0, 0."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

KEPT_AREA = 0.7  # An object whose mask ends with less of its area than this is lost.


class Outcome(NamedTuple):
    error_before_px: float  # The mean distance from mask centre to target.
    error_after_px: float
    objects_lost: int
    overlaps: int  # Pairs of objects that, at some step, share more pixels than they did at the start.


def mask_centres(masks: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The centres (..., M, 2), NaN for an empty mask, and areas (..., M) of the values `ids` in masks (..., S, S)."""
    members = masks[..., None, :, :] == ids[:, None, None]
    profiles = torch.stack([members.sum(-2), members.sum(-1)], -2).float()
    areas = profiles[..., 0, :].sum(-1)
    return profiles @ torch.arange(masks.shape[-1], device=masks.device).float() / areas[..., None], areas


def mask_errors(masks: Tensor, ids: Tensor, targets: Tensor) -> Tensor:
    """The mean distance (...) to the targets. An object that has vanished counts as the image's diagonal."""
    distances = (mask_centres(masks, ids)[0] - targets).norm(dim=-1)
    return distances.nan_to_num(math.sqrt(2) * masks.shape[-1]).mean(-1)


def outcome(masks: Tensor, silhouettes: Tensor, ids: Tensor, targets: Tensor) -> Outcome:
    """Score masks (H + 1, S, S), given where each object would show if alone (H + 1, M', S, S)."""
    errors, areas = mask_errors(masks[[0, -1]], ids, targets), mask_centres(masks[[0, -1]], ids)[1]
    bodies = silhouettes.flatten(2).float()
    shared = (bodies @ bodies.mT).triu(1)
    lost, overlapping = areas[1] < KEPT_AREA * areas[0], (shared[1:] > shared[0]).any(0)
    return Outcome(float(errors[0]), float(errors[1]), int(lost.sum()), int(overlapping.sum()))
