"""From attention over cells to pixel masks, by joint bilateral upsampling.

Each foreground pixel takes a slot of the nearby cells that have its colour and region, and whose instance offsets agree
with its own.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.grid import Grid, scaled_colour
from worldmodel.perception.encoders.isee.offsets import consensus, offset_affinity
from worldmodel.perception.maps import as_image, coordinates, full_precision, pose_from_code, position_code

POSITION_SIGMA, COLOUR_SIGMA = 0.05, 0.9  # Of the bilateral kernel.
OTHER_REGION = 6.0  # Taken off the logit of a cell in another region.
OFFSET_WEIGHT = 0.5  # Of the offset affinity between a pixel and a slot.
LEAST_ATTENTION = 0.02  # A pixel stays background unless objects have this much of some cell near it.


def refine(attention: Tensor, grid: Grid, pixels: Tensor, regions: Tensor, offsets: Tensor) -> tuple[Tensor, Tensor]:
    """Give each of one frame's pixels to a slot.

    Args:
        attention: The slots' attention (K, N).
        grid: The frame's cells (N, ...).
        pixels: Its colours (S, S, 3), from 0 to 255.
        regions: Each pixel's connected region (S, S); 0 for the background.
        offsets: Each pixel's instance offsets (S, S, 9).

    Returns:
        Each pixel's slot (S, S), and the pose (K, 4) of each slot's mask.
    """
    with full_precision(attention):
        foreground = regions > 0
        points = coordinates(len(regions), regions.device)[foreground.flatten()]
        near = _nearby_cells(foreground, side=as_image(grid.mass).shape[-1])
        weights = _bilateral_weights(points, pixels[foreground], regions[foreground], grid, near)

        objects = attention[1:]
        upsampled = (weights[..., None] * objects.T[near]).sum(1)
        agreement = offset_affinity(offsets[foreground], consensus(objects, grid.offsets))
        best_object = (upsampled.log() + OFFSET_WEIGHT * agreement).argmax(-1) + 1
        near_an_object = (objects.sum(0) > LEAST_ATTENTION)[near].any(-1)
        owners = best_object * near_an_object

        members = F.one_hot(owners, len(attention)).T.float()
        mean_code = members @ position_code(points) / members.sum(-1, keepdim=True).clamp(min=1)
        return torch.zeros_like(regions).masked_scatter(foreground, owners), pose_from_code(mean_code)


def _nearby_cells(foreground: Tensor, side: int) -> Tensor:
    """The indices (P, 9) of the 3 x 3 cells round each of a mask's P pixels, in a grid of this side."""
    steps = torch.arange(-1, 2, device=foreground.device)
    own_cell = foreground.nonzero()[:, None] * side // len(foreground)
    rows, columns = (own_cell + torch.cartesian_prod(steps, steps)).clamp(0, side - 1).unbind(-1)
    return rows * side + columns


def _bilateral_weights(points: Tensor, colours: Tensor, regions: Tensor, grid: Grid, near: Tensor) -> Tensor:
    """The weights (P, 9) of the cells `near` P pixels, which have these points, colours and regions."""
    of_pixels = torch.cat([points / POSITION_SIGMA, scaled_colour(colours) / COLOUR_SIGMA], -1)
    of_cells = torch.cat([grid.code[:, :2] / POSITION_SIGMA, grid.colour / COLOUR_SIGMA], -1)[near]
    squared_distance = (of_pixels[:, None] - of_cells).square().sum(-1)
    in_other_region = regions[:, None] != grid.regions[near]
    return (-0.5 * squared_distance - OTHER_REGION * in_other_region).softmax(-1)
