"""Two-stream slot attention (iSEE, Eq. 3).

    M_kn = q_a(a_k) . k_a(h_n) + spotlight(p_k, c_n)        A = softmax over slots of M

Appearance is updated from the appearance grid h through a gate. The position stream is the moments of the slot's
attention over the position grid c. Queries and keys share one map, so that any two cells or slots can be compared.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.isee.grid import Grid, log_colour
from worldmodel.perception.maps import pose_from_code


class Corrector(nn.Module):
    def __init__(self, feature_width: int, width: int, key_width: int = 40) -> None:
        super().__init__()
        self.direct = nn.Linear(feature_width + 6, width)
        self.deep = nn.Sequential(nn.Linear(feature_width + 6, 128), nn.GELU(), nn.Linear(128, width))
        self.key = nn.Linear(width, key_width, bias=False)
        self.gate = nn.Linear(2 * width, width)
        nn.init.orthogonal_(self.key.weight)
        nn.init.zeros_(self.gate.weight)
        self.log_sharpness, self.threshold = nn.Parameter(torch.tensor(2.4)), nn.Parameter(torch.tensor(0.5))
        self.log_spotlight = nn.Parameter(torch.tensor([2.1, 0.06]).log())  # Its gain, and the slack added to extents.

    def embed(self, features: Tensor, colour: Tensor) -> Tensor:
        """The appearance grid h (..., N, A), from each cell's features and the colour of its object pixels."""
        brightness = log_colour(colour)  # Shade shifts these together, so their differences keep the hue.
        inputs = torch.cat([features, 3 * colour, 8 * (brightness - brightness.mean(-1, True))], -1)
        grid = self.direct(inputs) + self.deep(inputs)
        return F.layer_norm(grid, grid.shape[-1:])

    def keys(self, appearance: Tensor) -> Tensor:
        return F.normalize(self.key(appearance), dim=-1)

    def affinity(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The log-odds (..., Q, N) that two appearances belong to one object."""
        return self.log_sharpness.exp() * (queries @ keys.mT - self.threshold)

    def spotlight(self, pose: Tensor, grid: Grid) -> Tensor:
        """The position logit (B, K, N). Its heavy tail lets a slot find an object that has jumped."""
        gain, slack = self.log_spotlight.exp()
        x, y = (
            (grid.code[:, None, :, i] - pose[..., i, None]) / (pose[..., 2 + i, None].exp() + slack) for i in (0, 1)
        )
        return -gain * torch.log1p((x * x + y * y) / 4)

    @staticmethod
    def read(attention: Tensor, appearance_grid: Tensor, grid: Grid) -> tuple[Tensor, Tensor]:
        """The appearance (B, K, A) and pose (B, K, 4) under each slot's attention (B, K, N)."""
        weights = attention / (attention.sum(-1, keepdim=True) + 1e-6)
        return weights @ appearance_grid, pose_from_code(weights @ grid.code)

    def update(self, appearance: Tensor, readout: Tensor, attention: Tensor) -> Tensor:
        """Move the appearance towards what was read, and less so when little of the object shows."""
        mass = attention.sum(-1, keepdim=True)
        gate = (0.1 + 0.5 * self.gate(torch.cat([appearance, readout], -1)).sigmoid()) * mass / (mass + 4)
        return torch.lerp(appearance, readout, gate.to(appearance.dtype))
