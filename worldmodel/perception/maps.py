"""Maps over a square grid of patches, or of cells, of which a patch has 2 x 2.

A map is flat, (..., N), row by row. Coordinates run from -1 to 1 between the image's edges, x first.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor

SPLIT = 2  # Cells along a patch's side.
LEAST_VARIANCE = 1e-4  # Added to a mask's variance, so that the logarithm of its extent is finite.


def coordinates(side: int, device: torch.device | None = None) -> Tensor:
    """The centres (side * side, 2) of a square grid's cells, row by row."""
    axis = (torch.arange(side, device=device) + 0.5) * 2 / side - 1
    return torch.cartesian_prod(axis, axis).flip(-1)


def as_image(values: Tensor) -> Tensor:
    """Flat maps (..., N) as squares (..., side, side)."""
    side = round(values.shape[-1] ** 0.5)
    return values.unflatten(-1, (side, side))


def pooled(pool: Callable[..., Tensor], values: Tensor, size: int, **options: bool) -> Tensor:
    """Pool maps over the block round each cell.

    Args:
        pool: `F.max_pool2d` or `F.avg_pool2d`.
        values: Maps (B, C, N).
        size: The block's side, which is odd.
        options: Passed to `pool`.

    Returns:
        Maps (B, C, N).
    """
    planes = as_image(values).contiguous(memory_format=torch.channels_last)  # Pooling is much faster so.
    return pool(planes, kernel_size=size, stride=1, padding=size // 2, **options).flatten(2)


def dilated(values: Tensor, size: int) -> Tensor:
    """The maximum of maps (B, C, N) over the block of this odd size round each cell."""
    planes = as_image(values).contiguous(memory_format=torch.channels_last)
    along_rows = F.max_pool2d(planes, (1, size), 1, (0, size // 2))
    return F.max_pool2d(along_rows, (size, 1), 1, (size // 2, 0)).flatten(2)


def to_cells(patches: Tensor) -> Tensor:
    """Interpolate patches' values (..., N / 4, D) to cells' (..., N, D)."""
    images = as_image(patches.flatten(0, -3).mT) if patches.ndim > 2 else as_image(patches.T)[None]
    cells = F.interpolate(images, scale_factor=SPLIT, mode="bilinear").flatten(2).mT
    return cells.reshape(*patches.shape[:-2], *cells.shape[1:])


def to_patches(cells: Tensor) -> Tensor:
    """Average cells' values (B, C, N) over each patch, giving (B, C, N / 4)."""
    return F.avg_pool2d(as_image(cells), SPLIT).flatten(2)


def interpolate(table: Tensor, points: Tensor) -> Tensor:
    """Read a table with a row for each patch (N, W) at image points (..., 2), bilinearly, giving (..., W)."""
    where = points.reshape(1, 1, -1, 2).to(table)
    rows = F.grid_sample(as_image(table.T)[None], where, padding_mode="border", align_corners=False)
    return rows[0, :, 0].T.unflatten(0, points.shape[:-1])


def full_precision(like: Tensor) -> AbstractContextManager[object]:
    """A context that suspends mixed precision on this tensor's device.

    It belongs round any small difference of large terms, which 16 bits cannot hold: a variance from moments, or a
    squared distance from inner products. Inputs that may already have 16 bits also need `.float()`.
    """
    device = like.device.type
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()


def position_code(points: Tensor) -> Tensor:
    """Points (..., 2) as x, y, x^2, y^2 (..., 4), whose mean over a mask holds its first two moments."""
    return torch.cat([points, points.square()], -1)


def pose_from_code(code: Tensor) -> Tensor:
    """The position stream (..., 4), centre x, y and log standard deviation x, y, from a mean of position codes."""
    centre = code[..., :2]
    variance = (code[..., 2:] - centre.square()).clamp(min=0) + LEAST_VARIANCE
    return torch.cat([centre, 0.5 * variance.log()], -1)
