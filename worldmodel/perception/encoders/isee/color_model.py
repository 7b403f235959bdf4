"""Each slot's own colours, as a mean and a covariance of log RGB.

The learned affinity must let one object have many colours. Where two objects touch, knowing that one of them has only
a few settles which cells are whose.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.grid import Grid, log_colour

NOISE, SHADING = 0.05, 0.15  # The least spread: of each channel isolated, and of all three together.
FAIR, WORST, BEST = 2.0, -8.0, 3.0  # Log densities; the bounds are relative to the first.
RATE = 0.1  # Of forgetting, per frame.


def _terms(grid: Grid) -> Tensor:
    """(B, N, 4, 4): each cell's 1, r, g, b times itself."""
    values = F.pad(log_colour(grid.colour), (1, 0), value=1)
    return values[..., None] * values[..., None, :]


def remember(palettes: Tensor, attention: Tensor, grid: Grid) -> Tensor:
    """Add the cells under each slot's attention (B, K, N) to its moments (B, K, 4, 4)."""
    return (1 - RATE) * palettes + ((attention * grid.mass[:, None]) @ _terms(grid).flatten(2)).view_as(palettes)


def likelihood(palettes: Tensor, grid: Grid) -> Tensor:
    """The log density (B, K, N) of each cell's colour, with heavy tails, over that of a fair match."""
    moments = palettes / palettes[..., :1, :1].clamp(min=1e-6)
    mean = moments[..., 1:, :1]
    spread = moments[..., 1:, 1:] - mean * mean.mT + NOISE**2 * torch.eye(3, device=mean.device) + SHADING**2
    centring = torch.cat([-mean, torch.eye(3, device=mean.device).expand_as(spread)], -1)
    distances = (centring.mT @ spread.inverse() @ centring).flatten(2) @ _terms(grid).flatten(2).mT
    return (-3.5 * torch.log1p(distances.relu() / 4) - 0.5 * spread.logdet()[..., None] - FAIR).clamp(WORST, BEST)
