"""Two-stream slot attention and its predictors (iSEE, Eq. 3). A slot is appearance a and a learned position p.

M_kn = (q_a(a_k) . k_a(h_n) + q_p(p_k) . k_p(c_n)) / 8        each stream has its own GRU, fed from its own grid
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.state import POSE

FIRST_ITERATIONS, ITERATIONS, HEADS, SUMMARY = 3, 2, 4, 8


class Corrected(NamedTuple):
    slots: Tensor  # (B, K, 64)
    first: Tensor  # (B, K, N), the attention of the predicted slots
    last: Tensor  # (B, K, N)


def patch_places(count: int, device: torch.device) -> Tensor:
    """x, y (N, 2), which reach -1 and 1 at the centres of the outer patches."""
    axis = torch.linspace(-1, 1, math.isqrt(count), device=device)
    return torch.cartesian_prod(axis, axis).flip(-1)


def fourier_code(count: int, device: torch.device) -> Tensor:
    """The position grid c (N, 4): sin x, cos x, sin y, cos y."""
    angles = patch_places(count, device) * math.pi / 2
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)


class Stream(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(size, width, bias=False) for size in (width, inputs, inputs))
        self.gru = nn.GRUCell(width, width)

    def update(self, state: Tensor, reading: Tensor) -> Tensor:
        return self.gru(self.value(reading).flatten(0, 1), state.flatten(0, 1)).view_as(state)


class Corrector(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        full = width + POSE
        self.appearance, self.position = Stream(full, width), Stream(POSE, POSE)
        self.grid_norm, self.slot_norm = nn.LayerNorm(full), nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 4 * full), nn.ReLU(), nn.Linear(4 * full, width))
        for layer in (self.position.query, self.position.key, self.position.value):
            nn.init.eye_(layer.weight)

    def forward(self, slots: Tensor, grid: Tensor, iterations: int) -> Corrected:
        """`grid` is the appearance grid h (B, N, 64)."""
        grid, code, maps = self.grid_norm(grid), fourier_code(grid.shape[1], grid.device), []
        keys = torch.cat([self.appearance.key(grid), self.position.key(code).expand(len(grid), -1, -1)], -1)
        for _ in range(iterations):
            looks, place = self.slot_norm(slots[..., :-POSE]), F.rms_norm(slots[..., -POSE:], [POSE], eps=1e-6)
            queries = torch.cat([self.appearance.query(looks), self.position.query(place)], -1)
            maps.append((queries @ keys.mT / math.sqrt(slots.shape[-1])).softmax(1))
            weights = F.normalize(maps[-1] + 1e-8, p=1, dim=-1)
            looks = self.appearance.update(looks, weights @ grid)
            slots = torch.cat([looks + self.mlp(looks), self.position.update(place, weights @ code)], -1)
        return Corrected(slots, maps[0], maps[-1])

    @torch.no_grad()
    def fixed_points(self, count: int) -> Tensor:
        """P* (N, 4): the position at which a slot settles that attends to one patch alone."""
        code = fourier_code(count, self.grid_norm.weight.device)[None]
        places = torch.zeros_like(code)
        for _ in range(200):
            places = self.position.update(places, code)
        return places[0]


def _residual_branch(width: int, outputs: int) -> nn.Sequential:
    block, head = (
        nn.TransformerEncoderLayer(width, HEADS, 4 * width, 0, batch_first=True, norm_first=True),
        nn.Linear(width, outputs),
    )
    nn.init.zeros_(head.weight)
    nn.init.zeros_(head.bias)
    return nn.Sequential(block, head)


class Predictor(nn.Module):
    """It starts as the identity."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.appearance, self.position = _residual_branch(width, width), _residual_branch(POSE + SUMMARY, POSE)
        self.summary = nn.Linear(width, SUMMARY)

    def forward(self, slots: Tensor) -> Tensor:
        looks = slots[..., :-POSE]
        cues = torch.cat([slots[..., -POSE:], self.summary(looks.detach())], -1)
        return slots + torch.cat([self.appearance(looks), self.position(cues)], -1)
