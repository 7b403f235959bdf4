"""Attention -> pixel masks: each object pixel takes the slots of nearby cells of its own colour and region."""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.grid import Grid, coordinates, pose_from_code, position_code

REACH, COLOUR_REACH, OTHER_REGION = 0.05, 0.9, 6.0


def refine(attention: Tensor, grid: Grid, pixels: Tensor, regions: Tensor) -> tuple[Tensor, Tensor]:
    """One frame's attention (K, N), pixels (S, S, 3) and regions (S, S) -> masks (S, S) and their poses (K, 4)."""
    inside, filled = regions.flatten() > 0, attention[1:].sum(0) > 0.02
    points = coordinates(len(regions), regions.device)[inside]
    owners = torch.zeros(len(points), dtype=torch.long, device=regions.device)
    if filled.any():
        here = torch.cat([points / REACH, (pixels.flatten(0, 1)[inside] / 64 - 2) / COLOUR_REACH], -1)
        there = torch.cat([grid.code[filled, :2] / REACH, grid.colour[filled] / COLOUR_REACH], -1)
        elsewhere = regions.flatten()[inside, None] != grid.regions[filled]
        weights = (here @ there.T - 0.5 * there.square().sum(-1) - OTHER_REGION * elsewhere).softmax(-1)
        owners = (weights @ attention[1:, filled].T).argmax(-1) + 1
    members = F.one_hot(owners, len(attention)).T.float()
    pose = pose_from_code(members @ position_code(points) / members.sum(-1, keepdim=True).clamp(min=1))
    return torch.zeros_like(regions).masked_scatter(regions > 0, owners), pose
