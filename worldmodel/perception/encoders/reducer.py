"""A fixed linear map from backbone features (..., 384) to position-free principal components (..., D)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Reducer(nn.Module):
    mean: Tensor
    projection: Tensor

    def __init__(self, backbone_width: int, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(backbone_width))
        self.register_buffer("projection", torch.zeros(backbone_width, width))

    def fit(self, features: Tensor, unwanted: Tensor) -> None:
        """Fit to sample features (M, 384), after projecting out the orthonormal directions `unwanted` (rank, 384)."""
        self.mean = features.mean(0)
        centred = features - self.mean
        centred -= centred @ unwanted.T @ unwanted
        variances, directions = torch.linalg.eigh((centred.T @ centred).double() / len(centred))
        width = self.projection.shape[1]
        self.projection = (directions[:, -width:].flip(1) / variances[-width:].mean().sqrt()).float().contiguous()

    def forward(self, features: Tensor) -> Tensor:
        return F.linear(features.float(), self.projection.T, -self.mean @ self.projection).float()
