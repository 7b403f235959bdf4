"""Attention -> pixel masks: each object pixel takes a slot of the nearby cells of its own colour, region and vote."""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.offsets import consensus, offset_affinity
from worldmodel.perception.maps import as_image, coordinates, pose_from_code, position_code

REACH, COLOUR_REACH, OTHER_REGION, KINSHIP = 0.05, 0.9, 6.0, 0.5


def refine(attention: Tensor, grid: Grid, pixels: Tensor, regions: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """One frame's attention (K, N), and pixels, regions and offsets (S, S, ...) -> masks (S, S) and poses (K, 4)."""
    inside, side = regions > 0, as_image(grid.mass).shape[-1]
    points = coordinates(len(regions), regions.device)[inside.flatten()]
    steps = torch.cartesian_prod(*[torch.arange(-1, 2, device=regions.device)] * 2)
    rows, columns = (inside.nonzero()[:, None] * side // len(regions) + steps).clamp(0, side - 1).unbind(-1)
    near, shares = rows * side + columns, attention[1:]  # The 3 x 3 cells round each pixel.
    here = torch.cat([points / REACH, (pixels[inside] / 64 - 2) / COLOUR_REACH], -1)
    there = torch.cat([grid.code[:, :2] / REACH, grid.colour / COLOUR_REACH], -1)[near]
    elsewhere = regions[inside][:, None] != grid.regions[near]
    weights = (-0.5 * (here[:, None] - there).square().sum(-1) - OTHER_REGION * elsewhere).softmax(-1)
    logits = (weights[..., None] * shares.T[near]).sum(1).log() + KINSHIP * offset_affinity(
        offsets[inside], consensus(shares, grid.offsets)
    )
    owners = (logits.argmax(-1) + 1) * (shares.sum(0) > 0.02)[near].any(-1)
    members = F.one_hot(owners, len(attention)).T.float()
    pose = pose_from_code(members @ position_code(points) / members.sum(-1, keepdim=True).clamp(min=1))
    return torch.zeros_like(regions).masked_scatter(inside, owners), pose
