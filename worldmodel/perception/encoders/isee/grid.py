"""The grid that slot attention reads: each patch's features, and a summary of the object pixels in each of its cells.

A patch has 2 x 2 cells, so that a small object that touches a large one still has a cell of its own colour.
Coordinates run from -1 to 1 between the image's edges, x first. Summing cells gives a mask's exact pixel moments, so
positions are finer than a cell.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.regions import MAX_REGIONS
from worldmodel.perception.maps import SPLIT, coordinates, position_code


class Grid(NamedTuple):
    features: Tensor  # (..., N / 4, D)
    cells: Tensor  # (..., N, 17): the figure's share of the cell, then its mean x, y, x^2, y^2, r, g, b and vote
    regions: Tensor  # (..., N): the connected part of the figure that fills most of the cell; 0 for none

    @property
    def mass(self) -> Tensor:
        return self.cells[..., 0]

    @property
    def code(self) -> Tensor:
        """The position grid c_n."""
        return self.cells[..., 1:5]

    @property
    def colour(self) -> Tensor:
        return self.cells[..., 5:8]

    @property
    def offsets(self) -> Tensor:
        return self.cells[..., 8:]

    def at(self, step: int | slice) -> "Grid":
        """One frame, or several, of a batch of clips (B, T, N, ...)."""
        return Grid(*(part[:, step] for part in self))

    def on_figure(self) -> tuple["Grid", Tensor]:
        """One frame's cells (B, M, ...) that hold some figure, and their numbers. Most hold none."""
        numbers = self.mass.topk(int((self.mass > 0).sum(-1).max().clamp(min=1))).indices
        cells = self.cells.take_along_dim(numbers[..., None], 1)
        return Grid(self.features, cells, self.regions.gather(1, numbers)), numbers


def log_colour(colour: Tensor) -> Tensor:
    """A grid's colours, which run from -2 to 2, on a scale where shade is a shift."""
    return (colour + 2.15).log()


def make_grid(features: Tensor, pixels: Tensor, regions: Tensor, offsets: Tensor) -> Grid:
    """Features (B, N / 4, D), and each pixel's colour (B, S, S, 3), region (B, S, S) and vote (B, S, S, 9)."""
    (batch, size, _), side = regions.shape, SPLIT * round(features.shape[1] ** 0.5)
    code = position_code(coordinates(size, pixels.device)).view(size, size, 4).expand(batch, -1, -1, -1)
    values = F.pad(torch.cat([code, pixels / 64 - 2, offsets], -1), (1, 0), value=1) * (regions > 0)[..., None]
    sums = F.adaptive_avg_pool2d(values.permute(0, 3, 1, 2), side).flatten(2).mT
    cells = torch.cat([sums[..., :1], sums[..., 1:] / sums[..., :1].clamp(min=1e-6)], -1)

    line = torch.arange(size, device=pixels.device) * side // size
    bins = ((line[:, None] * side + line) * MAX_REGIONS + regions).flatten(1)
    counts = cells.new_zeros(batch, side * side * MAX_REGIONS).scatter_add_(1, bins, (regions > 0).flatten(1).float())
    return Grid(features, cells, counts.view(batch, -1, MAX_REGIONS).argmax(-1))
