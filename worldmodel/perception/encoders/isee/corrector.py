"""Two-stream slot attention (iSEE, Eq. 3).

    M_kn = q_a(a_k) . k_a(h_n) + spotlight(p_k, c_n)        A = softmax over slots of M

Appearance is updated from the appearance grid h through a gate. The position stream is the moments of the slot's
attention over the position grid c. Queries and keys share one map, so that any two cells or slots can be compared.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.isee.grid import Grid, log_colour
from worldmodel.perception.maps import full_precision, pose_from_code

HIDDEN_WIDTH = 128
COLOUR_INPUTS = 6  # A cell's colour and its hue.
COLOUR_GAIN, HUE_GAIN = 3, 8  # They bring those inputs to the features' scale.
SPOTLIGHT_TAIL = 4  # The squared distance, in extents, at which the spotlight turns from a Gaussian to a power law.
LEAST_GATE, GATE_RANGE = 0.1, 0.5
HALF_GATE_MASS = 4  # Cells' worth of attention at which the gate is halved.


class Corrector(nn.Module):
    """The learned parts of slot attention.

    Args:
        feature_width: Values per patch.
        width: Values in a slot's appearance.
        key_width: Values in a query or a key.
    """

    def __init__(self, feature_width: int, width: int, key_width: int = 40) -> None:
        super().__init__()
        inputs = feature_width + COLOUR_INPUTS
        self.direct = nn.Linear(inputs, width)
        self.deep = nn.Sequential(nn.Linear(inputs, HIDDEN_WIDTH), nn.GELU(), nn.Linear(HIDDEN_WIDTH, width))
        self.key = nn.Linear(width, key_width, bias=False)
        self.gate = nn.Linear(2 * width, width)
        nn.init.orthogonal_(self.key.weight)
        nn.init.zeros_(self.gate.weight)
        self.log_sharpness = nn.Parameter(torch.tensor(2.4))  # Of the affinity.
        self.threshold = nn.Parameter(torch.tensor(0.5))  # The cosine at which the affinity is zero.
        self.log_spotlight = nn.Parameter(torch.tensor([2.1, 0.06]).log())  # Its gain, and the slack added to extents.

    def embed(self, features: Tensor, colour: Tensor) -> Tensor:
        """The appearance grid h (..., N, A), from cells' features (..., N, D) and foreground colour (..., N, 3)."""
        brightness = log_colour(colour)
        hue = brightness - brightness.mean(-1, keepdim=True)  # Shade shifts all three channels alike.
        inputs = torch.cat([features, COLOUR_GAIN * colour, HUE_GAIN * hue], -1)
        grid = self.direct(inputs) + self.deep(inputs)
        return F.layer_norm(grid, grid.shape[-1:])

    def keys(self, appearance: Tensor) -> Tensor:
        """Unit vectors (..., W) for cells' or slots' appearances (..., A). They serve as queries too."""
        return F.normalize(self.key(appearance), dim=-1)

    def affinity(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The log-odds (..., Q, N) that a query (..., Q, W) and a key (..., N, W) belong to one object."""
        with full_precision(keys):
            return self.log_sharpness.exp() * (queries.float() @ keys.float().mT - self.threshold)

    def spotlight(self, pose: Tensor, grid: Grid) -> Tensor:
        """The position logit (B, K, N) of poses (B, K, 4). Its heavy tail lets a slot find an object that jumped."""
        gain, slack = self.log_spotlight.exp()

        def distance_in_extents(axis: int) -> Tensor:
            distance = grid.code[:, None, :, axis] - pose[..., axis, None]
            return distance / (pose[..., 2 + axis, None].exp() + slack)

        x = distance_in_extents(0)
        y = distance_in_extents(1)
        return -gain * torch.log1p((x * x + y * y) / SPOTLIGHT_TAIL)

    @staticmethod
    def read(attention: Tensor, appearance_grid: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
        """The appearance (B, K, A) and the pose (B, K, 4) under each slot's attention (B, K, N)."""
        with full_precision(attention):
            attention = attention.float()
            weights = attention / (attention.sum(-1, keepdim=True) + 1e-6)
            return weights @ appearance_grid.float(), pose_from_code(weights @ grid.code)

    def update(self, appearance: Tensor, readout: Tensor, attention: Tensor) -> Tensor:
        """Move the appearance (B, K, A) towards the readout, and less so where the attention (B, K, N) is small."""
        mass = attention.sum(-1, keepdim=True)
        opening = self.gate(torch.cat([appearance, readout], -1)).sigmoid()
        gate = (LEAST_GATE + GATE_RANGE * opening) * mass / (mass + HALF_GATE_MASS)
        return torch.lerp(appearance, readout, gate.to(appearance.dtype))
