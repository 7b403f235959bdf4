"""Each slot's own colours, as a Student's t distribution over log RGB.

The learned affinity must let one object have many colours. Where two objects touch, knowing that one of them has only
a few settles which cells are whose. A colour model is the running sum (4, 4) of v v^T, with v = (1, log RGB).
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.isee.grid import Grid, log_colour
from worldmodel.perception.maps import full_precision

NOISE = 0.05  # The least standard deviation of each channel alone,
SHADING = 0.15  # and of all three together.
DEGREES_OF_FREEDOM = 4
FAIR_MATCH = 2.0  # The log density that scores 0.
WORST_SCORE, BEST_SCORE = -8.0, 3.0
FORGETTING = 0.1  # Per frame.


def updated_color_model(color_model: Tensor, attention: Tensor, grid: Grid) -> Tensor:
    """Colour models (B, K, 4, 4) with the cells under each slot's attention (B, K, N) added."""
    with full_precision(color_model):
        moments = (attention * grid.mass[:, None]) @ _outer_products(grid)
        return (1 - FORGETTING) * color_model + moments.view_as(color_model)


def color_likelihood(color_model: Tensor, grid: Grid) -> Tensor:
    """The log density (B, K, N) of each cell's colour under each model (B, K, 4, 4), less that of a fair match."""
    with full_precision(color_model):
        identity = torch.eye(3, device=color_model.device)
        moments = color_model / color_model[..., :1, :1].clamp(min=1e-6)
        mean = moments[..., 1:, :1]
        covariance = moments[..., 1:, 1:] - mean * mean.mT + NOISE**2 * identity + SHADING**2

        # The squared Mahalanobis distance is a quadratic form in v, so one product gives it for every slot and cell.
        centring = torch.cat([-mean, identity.expand_as(covariance)], -1)
        quadratic_form = centring.mT @ covariance.inverse() @ centring
        squared_distance = (quadratic_form.flatten(2) @ _outer_products(grid).mT).relu()

        tail = -(DEGREES_OF_FREEDOM + 3) / 2 * torch.log1p(squared_distance / DEGREES_OF_FREEDOM)
        log_density = tail - 0.5 * covariance.logdet()[..., None]
        return (log_density - FAIR_MATCH).clamp(WORST_SCORE, BEST_SCORE)


def _outer_products(grid: Grid) -> Tensor:
    """Each cell's v v^T, flat (B, N, 16)."""
    values = F.pad(log_colour(grid.colour), (1, 0), value=1)
    return (values[..., None] * values[..., None, :]).flatten(2)
