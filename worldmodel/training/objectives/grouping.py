"""Teaching the appearance affinity which cells belong to one object, from the foreground's regions and its offsets.

Cells of separate regions belong to different objects, and so do those whose instance offsets are far apart. Those of a
region whose offsets agree probably belong to the same, and so do those of the region that it later turns into.
Cells of touching objects share patches, so some cells are given part of another cell's features.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel import ranks
from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.offsets import offset_affinity
from worldmodel.perception.maps import full_precision

SAMPLED_CELLS = 72  # Per frame.
MIXED_SHARE = 0.25  # Of the cells, whose features are mixed with another's,
MOST_FOREIGN = 0.6  # by up to this much.

AGREEMENT_POWER = 4  # A region counts as one object by this power of the share of its pairs whose offsets agree.
SURE_AFFINITY = 3.0  # The offset affinity, either way, from which two cells of one region count on their own.
SAME_OBJECT_DOUBT = 0.15  # The chance that cells which seem to be of one object are of two.
CLOSENESS_DECAY = 3  # Per half-width of the image.

SMALL_REGION = 4  # Cells' worth of foreground. Smaller regions are sampled and linked as if they had this size,
LIGHT_REGION = 16  # and those below this one weigh less in the loss.
LEAST_OVERLAP = 0.15  # The share of a region that must overlap one on the next frame to be linked with it,
MOST_LOG_GROWTH = 0.5  # and the most by which their log sizes may differ.


class _Sample(NamedTuple):
    """C cells of each frame of B clips."""

    keys: Tensor  # (B, T, C, W)
    in_region: Tensor  # (B, T, C, R), one-hot
    weight: Tensor  # (B, T, C, 1): 1 for a cell that is at least half foreground
    points: Tensor  # (B, T, C, 2)
    offsets: Tensor  # (B, T, C, 9)


def grouping_loss(corrector: Corrector, grids: Grid, features: Tensor) -> Tensor:
    """The affinity's loss on pairs of cells within each frame, and between the first frame and each later one.

    Args:
        corrector: Whose affinity is trained.
        grids: Clips (B, T, N, ...).
        features: Their cells' features (B, T, N, D).
    """
    with full_precision(features):
        in_region = F.one_hot(grids.regions).float()
        members = in_region.mT * grids.mass[..., None, :]
        region_mass = members.sum(-1, keepdim=True)
        sample = _sample_cells(corrector, grids, features.float(), in_region, region_mass)
        within_frames, one_object = _loss_within_frames(corrector, sample, region_mass)
        across_frames = _loss_across_frames(corrector, sample, _successors(members), one_object)
        return (within_frames + across_frames) / 2


def closeness(these: Tensor, those: Tensor) -> Tensor:
    """The weight (..., P, Q) of pairs of points (..., P, 2) and (..., Q, 2). Near ones matter most to tell apart."""
    return torch.exp(-CLOSENESS_DECAY * torch.cdist(these, those))


def noisy_label_loss(logits: Tensor, doubt: float) -> Tensor:
    """The cross-entropy of logits against a positive label that is wrong with the chance `doubt`. It is bounded."""
    return -torch.log(doubt + (1 - doubt) * logits.sigmoid())


def _sample_cells(
    corrector: Corrector, grids: Grid, features: Tensor, in_region: Tensor, region_mass: Tensor
) -> _Sample:
    """Draw foreground cells, preferring those of small regions, and embed them."""
    noise = ranks.uniform(*grids.mass.shape, device=features.device).sqrt()
    own_region_mass = (in_region @ region_mass)[..., 0].clamp(min=SMALL_REGION)
    priority = grids.mass * noise / own_region_mass**0.5
    chosen = priority.topk(min(SAMPLED_CELLS, priority.shape[-1])).indices[..., None]

    features = features.take_along_dim(chosen, 2)
    in_region = in_region.take_along_dim(chosen, 2)
    cells = Grid(features, grids.cells.take_along_dim(chosen, 2), grids.regions.gather(2, chosen[..., 0]))
    keys = corrector.keys(corrector.embed(_mixed(features, cells.mass), cells.colour))
    weight = (2 * cells.mass[..., None]).clamp(max=1)
    return _Sample(keys, in_region, weight, cells.code[..., :2], cells.offsets)


def _mixed(features: Tensor, mass: Tensor) -> Tensor:
    """Cells' features (B, T, C, D), some of them blended with those of a random foreground cell of their frame."""
    chance, amount, order = ranks.uniform(*mass.shape, 3, device=mass.device).unbind(-1)
    foreign_share = (chance < MIXED_SHARE) * amount * MOST_FOREIGN
    partners = (order * (mass > 0)).argsort(descending=True)
    return features.lerp(features.take_along_dim(partners[..., None], 2), foreign_share[..., None])


def _loss_within_frames(corrector: Corrector, sample: _Sample, region_mass: Tensor) -> tuple[Tensor, Tensor]:
    """The loss, and each cell's weight (B, T, C, 1) as part of a region that is one object."""
    in_region = sample.in_region
    same_region = in_region @ in_region.mT
    other_cell = 1 - torch.eye(same_region.shape[-1], device=same_region.device)
    pairs = sample.weight * sample.weight.mT * other_cell
    affinity = offset_affinity(sample.offsets, sample.offsets)

    agreeing_pairs = in_region.mT @ (same_region * pairs * affinity.sigmoid()).sum(-1, keepdim=True)
    all_pairs = in_region.mT @ (same_region * pairs).sum(-1, keepdim=True)
    agreement = agreeing_pairs / (all_pairs + 1e-6)
    one_object = in_region @ (agreement**AGREEMENT_POWER / region_mass.clamp(min=LIGHT_REGION))

    surely_together = (affinity - SURE_AFFINITY).sigmoid() / (in_region @ region_mass).clamp(min=LIGHT_REGION)
    surely_apart = (-affinity - SURE_AFFINITY).sigmoid()
    together = pairs * (same_region * (one_object + surely_together))
    apart = pairs * (1 - same_region + same_region * surely_apart) * closeness(sample.points, sample.points)
    return _pair_loss(corrector.affinity(sample.keys, sample.keys), together, apart), one_object


def _loss_across_frames(corrector: Corrector, sample: _Sample, successors: Tensor, one_object: Tensor) -> Tensor:
    """The loss between the first frame's cells and each later frame's, for the regions that can be followed there."""
    first = _Sample(*(part[:, :1] for part in sample))
    later = _Sample(*(part[:, 1:] for part in sample))
    later_region = first.in_region @ successors[:, 1:]
    same_region = later_region @ later.in_region.mT
    followed = later_region.sum(-1, keepdim=True)
    pairs = first.weight * later.weight.mT * followed

    together = pairs * same_region * one_object[:, :1]
    apart = pairs * (1 - same_region) * closeness(first.points, later.points)
    return _pair_loss(corrector.affinity(first.keys, later.keys), together, apart)


def _successors(members: Tensor) -> Tensor:
    """Follow regions, given as their cells' masses (B, T, R, N), for as long as they neither join nor part.

    Returns:
        (B, T, R, R): 1 where a region of the first frame has become a region of frame t.
    """
    mass = members.sum(-1)
    mass_before = mass[:, :-1, :, None]
    mass_after = mass[:, 1:, None]
    overlap = members[:, :-1].sqrt() @ members[:, 1:].sqrt().mT
    overlaps = overlap > LEAST_OVERLAP * mass_before.clamp(min=SMALL_REGION)
    similar_size = (mass_before / (mass_after + 1e-6)).log().abs() < MOST_LOG_GROWTH
    one_to_one = (overlaps.sum(-1, keepdim=True) == 1) & (overlaps.sum(-2, keepdim=True) == 1)
    links = (overlaps & similar_size & one_to_one).float()

    chain = [torch.eye(mass.shape[-1], device=mass.device).expand(len(mass), -1, -1)]
    for link in links.unbind(1):
        chain.append(chain[-1] @ link)
    return torch.stack(chain, 1)


def _pair_loss(logits: Tensor, together: Tensor, apart: Tensor) -> Tensor:
    """The mean loss of the pairs weighted by `together`, plus that of the pairs weighted by `apart`, over all ranks."""
    pull = noisy_label_loss(logits, SAME_OBJECT_DOUBT)
    push = F.softplus(logits)
    parts = (together * pull, apart * push, together, apart)
    losses, weights = ranks.total(torch.stack([part.sum() for part in parts])).chunk(2)
    return (losses / (weights + 1e-6)).sum()
