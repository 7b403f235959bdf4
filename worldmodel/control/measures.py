"""What decoded masks say about a plan. Positions are x, y in pixels, the top-left pixel's centre being 0, 0."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

KEPT_AREA = 0.7  # An object whose mask ends with less of its area than this is lost.


class Outcome(NamedTuple):
    """A plan's scores."""

    error_before_px: float  # The mean distance from mask centre to target.
    error_after_px: float
    objects_lost: int
    overlaps: int  # Pairs of objects that, at some step, share more pixels than they did at the start.


def mask_centres(masks: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centres (..., M, 2) and areas (..., M) of the slots `ids` in masks (..., S, S). Empty ones get NaN."""
    members = masks[..., None, :, :] == ids[:, None, None]
    profiles = torch.stack([members.sum(-2), members.sum(-1)], -2).float()
    areas = profiles[..., 0, :].sum(-1)
    positions = torch.arange(masks.shape[-1], device=masks.device).float()
    return profiles @ positions / areas[..., None], areas


def mask_errors(masks: Tensor, ids: Tensor, targets: Tensor) -> Tensor:
    """Return the mean distance (...) to the targets. An object that has vanished counts as the image's diagonal."""
    distances = (mask_centres(masks, ids)[0] - targets).norm(dim=-1)
    return distances.nan_to_num(math.sqrt(2) * masks.shape[-1]).mean(-1)


def outcome(masks: Tensor, silhouettes: Tensor, ids: Tensor, targets: Tensor) -> Outcome:
    """Score a plan.

    Args:
        masks: (H + 1, S, S), at the start and after each step.
        silhouettes: (H + 1, M', S, S) bool, where each object would show if it were alone.
        ids, targets: (M,) and (M, 2), the slots that are arranged and where to.
    """
    ends = masks[[0, -1]]
    error_before, error_after = mask_errors(ends, ids, targets).tolist()
    area_before, area_after = mask_centres(ends, ids)[1]
    lost = area_after < KEPT_AREA * area_before

    pixels = silhouettes.flatten(2).float()
    shared = (pixels @ pixels.mT).triu(1)
    overlapping = (shared[1:] > shared[0]).any(0)
    return Outcome(error_before, error_after, int(lost.sum()), int(overlapping.sum()))
