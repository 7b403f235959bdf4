"""Maps over a square grid of patches, or of cells, of which a patch has 2 x 2.

A map is flat, (..., N), row by row. Coordinates run from -1 to 1 between the image's edges, x first.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

SPLIT = 2  # Cells along a patch's side.


def coordinates(side: int, device: torch.device | None = None) -> Tensor:
    """The centres (side * side, 2) of a square grid's cells, row by row."""
    axis = (torch.arange(side, device=device) + 0.5) * 2 / side - 1
    return torch.cartesian_prod(axis, axis).flip(-1)


def as_image(values: Tensor) -> Tensor:
    """(..., N) -> (..., side, side)."""
    side = round(values.shape[-1] ** 0.5)
    return values.unflatten(-1, (side, side))


def pooled(pool: Callable[..., Tensor], values: Tensor, size: int, **options: bool) -> Tensor:
    """Maps (B, C, N), pooled over the block of this odd size round each cell."""
    planes = as_image(values).contiguous(memory_format=torch.channels_last)  # Pooling is much faster so.
    return pool(planes, size, 1, size // 2, **options).flatten(2)


def dilated(values: Tensor, size: int) -> Tensor:
    return pooled(F.max_pool2d, values, size)


def to_cells(patches: Tensor) -> Tensor:
    """Patches' values (..., N / 4, D) -> cells' (..., N, D), interpolated."""
    images = as_image(patches.flatten(0, -3).mT) if patches.ndim > 2 else as_image(patches.T)[None]
    cells = F.interpolate(images, scale_factor=SPLIT, mode="bilinear").flatten(2).mT
    return cells.reshape(*patches.shape[:-2], *cells.shape[1:])


def to_patches(cells: Tensor) -> Tensor:
    """Cells' values (B, C, N) -> their means over each patch (B, C, N / 4)."""
    return F.avg_pool2d(as_image(cells), SPLIT).flatten(2)


def full_precision(like: Tensor) -> torch.autocast:
    """Suspends mixed precision. An extent is a small difference between moments, which 16 bits cannot hold."""
    return torch.autocast(like.device.type, enabled=False)


def position_code(points: Tensor) -> Tensor:
    return torch.cat([points, points.square()], -1)


def pose_from_code(code: Tensor) -> Tensor:
    """A mean of position codes (..., 4) -> the position stream: centre x, y and log standard deviation x, y."""
    centre = code[..., :2]
    return torch.cat([centre, 0.5 * ((code[..., 2:] - centre.square()).clamp(min=0) + 1e-4).log()], -1)
