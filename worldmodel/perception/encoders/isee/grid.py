"""The grid that slot attention reads: each patch's features, and a summary of the foreground in each of its cells.

A patch has 2 x 2 cells, so that a small object that touches a large one still has a cell of its own colour.
Coordinates run from -1 to 1 between the image's edges, x first. Summing cells gives a mask's exact pixel moments, so
positions are finer than a cell.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.regions import region_count
from worldmodel.perception.maps import SPLIT, coordinates, position_code

LOG_SHIFT = 2.15  # Makes a scaled colour positive, with a floor that keeps noise in black from counting.


class Grid(NamedTuple):
    """Frames as slot attention reads them, with N cells each."""

    features: Tensor  # (..., N / 4, D)
    cells: Tensor  # (..., N, 17): the foreground's share of the cell, then its mean x, y, x^2, y^2, r, g, b and offsets
    regions: Tensor  # (..., N): the connected region of the foreground that fills most of the cell; 0 for none

    @property
    def mass(self) -> Tensor:
        """The foreground's share (..., N) of each cell."""
        return self.cells[..., 0]

    @property
    def code(self) -> Tensor:
        """The position grid c_n (..., N, 4)."""
        return self.cells[..., 1:5]

    @property
    def colour(self) -> Tensor:
        """The foreground's mean colour (..., N, 3), from -2 to 2."""
        return self.cells[..., 5:8]

    @property
    def offsets(self) -> Tensor:
        """The foreground's mean instance offsets (..., N, 9)."""
        return self.cells[..., 8:]

    def at(self, step: int | slice) -> "Grid":
        """One frame, or several, of a batch of clips (B, T, N, ...)."""
        return Grid(*(part[:, step] for part in self))

    def on_foreground(self) -> tuple["Grid", Tensor]:
        """The M cells (B, M, ...) of one frame that hold some foreground, and their indices (B, M). Most hold none."""
        count = int((self.mass > 0).sum(-1).max().clamp(min=1))
        indices = self.mass.topk(count).indices
        cells = self.cells.take_along_dim(indices[..., None], 1)
        return Grid(self.features, cells, self.regions.gather(1, indices)), indices


def scaled_colour(pixels: Tensor) -> Tensor:
    """Colours from 0 to 255 on the encoder's scale, from -2 to 2."""
    return pixels / 64 - 2


def log_colour(colour: Tensor) -> Tensor:
    """Scaled colours on a scale where shade is a shift."""
    return (colour + LOG_SHIFT).log()


def make_grid(features: Tensor, pixels: Tensor, regions: Tensor, offsets: Tensor) -> Grid:
    """Summarise frames' foreground pixels by cell.

    Args:
        features: Patch features (B, N / 4, D).
        pixels: Colours (B, S, S, 3), from 0 to 255.
        regions: Each pixel's connected region (B, S, S); 0 for the background.
        offsets: Each pixel's instance offsets (B, S, S, 9).
    """
    batch, size, _ = regions.shape
    side = SPLIT * round(features.shape[1] ** 0.5)
    code = position_code(coordinates(size, pixels.device)).view(size, size, 4).expand(batch, -1, -1, -1)
    values = torch.cat([code, scaled_colour(pixels), offsets], -1)
    return Grid(features, _foreground_means(values, regions > 0, side), _commonest_regions(regions, side))


def _foreground_means(values: Tensor, foreground: Tensor, side: int) -> Tensor:
    """Each cell's share of foreground, then the mean of `values` (B, S, S, C) over that: (B, side * side, 1 + C)."""
    counted = F.pad(values, (1, 0), value=1) * foreground[..., None]
    sums = F.adaptive_avg_pool2d(counted.permute(0, 3, 1, 2), side).flatten(2).mT
    mass = sums[..., :1]
    return torch.cat([mass, sums[..., 1:] / mass.clamp(min=1e-6)], -1)


def _commonest_regions(regions: Tensor, side: int) -> Tensor:
    """The region (B, side * side) with most pixels in each cell; 0 only where a cell has no foreground."""
    batch, size, _ = regions.shape
    row = torch.arange(size, device=regions.device) * side // size
    cell = row[:, None] * side + row
    labels = region_count(regions)
    bins = (cell * labels + regions).flatten(1)
    counts = torch.zeros(batch, side * side * labels, device=regions.device)
    counts.scatter_add_(1, bins, (regions > 0).flatten(1).float())
    return counts.view(batch, -1, labels).argmax(-1)
