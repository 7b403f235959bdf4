"""Teaching the affinity which cells belong to one object, from the figure's connected regions and its votes.

Cells of separate regions belong to different objects, and so do those whose votes are far apart. Those of a region
that votes as one probably belong to the same, and so do those of the region that it turns into on later frames. Cells
of touching objects share patches, so some cells are given part of another cell's features.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel import ranks
from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.offsets import offset_affinity
from worldmodel.perception.encoders.isee.regions import MAX_REGIONS

CELLS = 72  # Compared per frame.
MIXED, MOST_FOREIGN = 0.25, 0.6  # The share of cells whose features are mixed; how much of them may be another's.
UNITY_POWER = 4  # A region counts as one object by this power of the share of its pairs that vote alike.
SURE = 3.0  # The offset_affinity, either way, from which two cells of one region count on their own.
DOUBT = 0.15  # The chance that such a region holds two objects after all.


def _successors(members: Tensor) -> Tensor:
    """(B, T, R, R): 1 where a region of the first frame has become a region of frame t, without joining or parting."""
    mass = members.sum(-1)
    meets = (members[:, :-1].sqrt() @ members[:, 1:].sqrt().mT) > 0.15 * mass[:, :-1, :, None].clamp(min=4)
    similar = (mass[:, :-1, :, None] / (mass[:, 1:, None] + 1e-6)).log().abs() < 0.5
    links = (meets & similar & (meets.sum(-1, True) == 1) & (meets.sum(-2, True) == 1)).float()
    chain = [torch.eye(MAX_REGIONS, device=mass.device).expand(len(mass), -1, -1)]
    for link in links.unbind(1):
        chain.append(chain[-1] @ link)
    return torch.stack(chain, 1)


def _pair_loss(logits: Tensor, together: Tensor, apart: Tensor) -> Tensor:
    pull, push = -torch.log(DOUBT + (1 - DOUBT) * logits.sigmoid()), F.softplus(logits)
    sums = ranks.total(torch.stack([part.sum() for part in (together * pull, apart * push, together, apart)]))
    return (sums[:2] / (sums[2:] + 1e-6)).sum()


def grouping_loss(corrector: Corrector, grids: Grid, features: Tensor) -> Tensor:
    """For clips' cell features (B, T, N, D): pairs within each frame, and between the first and each later one."""
    regions = F.one_hot(grids.regions, MAX_REGIONS).float()
    members = regions.mT * grids.mass[..., None, :]
    mass = members.sum(-1, True)
    priority = (
        grids.mass
        * ranks.uniform(*grids.mass.shape, device=mass.device).sqrt()
        / (regions @ mass)[..., 0].clamp(min=4) ** 0.5
    )
    chosen = priority.topk(min(CELLS, priority.shape[-1])).indices[..., None]
    features, regions, cells = (part.take_along_dim(chosen, 2) for part in (features, regions, grids.cells))
    sample = Grid(features, cells, regions)
    mixed, share, order = ranks.uniform(*sample.mass.shape, 3, device=mass.device).unbind(-1)
    foreign = (mixed < MIXED) * share * MOST_FOREIGN
    others = (order * (sample.mass > 0)).argsort(descending=True)
    others = features.take_along_dim(others[..., None], 2)
    keys = corrector.keys(corrector.embed(features.lerp(others, foreign[..., None]), sample.colour))
    solid, points = (2 * sample.mass[..., None]).clamp(max=1), sample.code[..., :2]

    same, pairs = regions @ regions.mT, solid * solid.mT * (1 - torch.eye(chosen.shape[2], device=keys.device))
    near, kin = torch.exp(-3 * torch.cdist(points, points)), offset_affinity(sample.offsets, sample.offsets)
    unity = (regions.mT @ (same * pairs * kin.sigmoid()).sum(-1, True)) / (
        regions.mT @ (same * pairs).sum(-1, True) + 1e-6
    )
    single = regions @ (unity**UNITY_POWER / mass.clamp(min=16))
    together = same * (single + (kin - SURE).sigmoid() / (regions @ mass).clamp(min=16))
    within = _pair_loss(
        corrector.affinity(keys, keys), pairs * together, pairs * (1 - same + same * (-kin - SURE).sigmoid()) * near
    )

    becomes = regions[:, :1] @ _successors(members)[:, 1:]
    same, pairs = becomes @ regions[:, 1:].mT, solid[:, :1] * solid[:, 1:].mT * becomes.sum(-1, True)
    near = torch.exp(-3 * torch.cdist(points[:, :1], points[:, 1:]))
    logits = corrector.affinity(keys[:, :1], keys[:, 1:])
    return (within + _pair_loss(logits, pairs * same * single[:, :1], pairs * (1 - same) * near)) / 2
