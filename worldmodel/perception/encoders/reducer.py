"""A fixed linear map from backbone features (..., D) to their position-free principal components."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Reducer(nn.Module):
    """Centres features, and projects them from `backbone_width` to `width` values. It is fitted, not trained."""

    mean: Tensor
    projection: Tensor

    def __init__(self, backbone_width: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(backbone_width))
        self.register_buffer("projection", torch.zeros(backbone_width, width))

    def fit(self, features: Tensor, unwanted: Tensor) -> None:
        """Find the strongest principal components, scaled to a mean variance of one.

        Args:
            features: (M, D), a sample.
            unwanted: (rank, D), orthonormal directions that are projected out first.
        """
        self.mean = features.mean(0)
        centred = features - self.mean
        centred -= centred @ unwanted.T @ unwanted
        covariance = (centred.T @ centred).double() / len(centred)
        variances, directions = torch.linalg.eigh(covariance)  # The weakest come first.

        width = self.projection.shape[1]
        strongest = directions[:, -width:].flip(1)
        scale = variances[-width:].mean().sqrt()
        self.projection = (strongest / scale).float().contiguous()

    def forward(self, features: Tensor) -> Tensor:
        """Return the components (..., width) of features (..., D), in 32 bits."""
        return F.linear(features.float(), self.projection.T, -self.mean @ self.projection).float()
