"""Slot attention (iSEE, Eq. 1 and 3). A slot is appearance a and, with two streams, a position p.

    M_kn = (q_a(a_k) . k_a(h_n) + q_p(p_k) . k_p(c_n)) / sqrt(D)        A = softmax over slots of M

Each stream has its own GRU, fed from its own grid. With `position="moments"`, p is the mean of c under the attention,
and its logit is a learned gain times p . c.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.published.parts import PartsConfig
from worldmodel.slots import POSE


class Corrected(NamedTuple):
    slots: Tensor  # (B, K, D)
    first: Tensor  # (B, K, N), the attention of the predicted slots
    last: Tensor  # (B, K, N)


class Keyed(NamedTuple):
    """A frame, ready to be attended to. Both of ICC's streams use the same."""

    grid: Tensor  # (B, N, C), the appearance grid h
    values: Tensor  # (B, N, C + 4): h after its norm, and c
    keys: Tensor  # (B, N, D)


def patch_places(count: int, device: torch.device) -> Tensor:
    """x, y (N, 2), which reach -1 and 1 at the centres of the outer patches."""
    axis = torch.linspace(-1, 1, math.isqrt(count), device=device)
    return torch.cartesian_prod(axis, axis).flip(-1)


def fourier_code(places: Tensor) -> Tensor:
    """The position grid c (..., 4): sin x, cos x, sin y, cos y."""
    angles = places * math.pi / 2
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


class Stream(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (nn.Linear(size, width, bias=False) for size in (width, inputs, inputs))
        self.gru = nn.GRUCell(width, width)

    def update(self, state: Tensor, reading: Tensor) -> Tensor:
        return self.gru(self.value(reading).flatten(0, 1), state.flatten(0, 1)).view_as(state)


class Moments(nn.Module):
    """A position stream with nothing to learn but its gain, so that it means a place from the first step."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.scale, self.log_gain = math.sqrt(width), nn.Parameter(torch.tensor(1.0))
        self.key = nn.Identity()

    def query(self, state: Tensor) -> Tensor:
        return self.scale * self.log_gain.exp() * state

    def update(self, state: Tensor, reading: Tensor) -> Tensor:
        return reading


class Corrector(nn.Module):
    def __init__(self, width: int, parts: PartsConfig) -> None:
        super().__init__()
        self.width, self.parts, full = width, parts, width + POSE * (parts.streams - 1)
        self.appearance = Stream(parts.grid_width, width)
        self.grid_norm, self.slot_norm = nn.LayerNorm(parts.grid_width), nn.LayerNorm(width)
        activation = nn.GELU() if parts.raw_state else nn.ReLU()
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * full), activation, nn.Linear(4 * full, width)
        )
        self.position: Stream | Moments | None = Moments(full) if parts.position == "moments" else None
        if parts.position == "learned":
            self.position = Stream(POSE, POSE)
            for layer in (self.position.query, self.position.key, self.position.value):
                nn.init.eye_(layer.weight)

    def keyed(self, grid: Tensor) -> Keyed:
        """Of appearance grids (..., N, C)."""
        normal, code = self.grid_norm(grid), fourier_code(patch_places(grid.shape[-2], grid.device))
        keys = self.appearance.key(normal).float()
        if self.position is not None:
            keys = torch.cat([keys, self.position.key(code).expand(*keys.shape[:-1], -1)], -1)
        return Keyed(grid.float(), torch.cat([normal, code.expand(*keys.shape[:-1], -1)], -1).float(), keys)

    def forward(self, slots: Tensor, frame: Keyed, iterations: int) -> Corrected:
        maps = []
        for _ in range(iterations):
            raw, place = slots[..., : self.width], slots[..., self.width :]
            queries = self.appearance.query(looks := self.slot_norm(raw))
            if self.position is not None:
                place = F.rms_norm(place, [POSE], eps=1e-6)
                queries = torch.cat([queries, self.position.query(place)], -1)
            maps.append((queries @ frame.keys.mT / math.sqrt(slots.shape[-1])).softmax(1))
            reading = F.normalize(maps[-1] + 1e-8, p=1, dim=-1) @ frame.values
            looks = self.appearance.update(raw if self.parts.raw_state else looks, reading[..., :-POSE])
            slots = looks + self.mlp(looks)
            if self.position is not None:
                slots = torch.cat([slots, self.position.update(place, reading[..., -POSE:])], -1)
        return Corrected(slots, maps[0], maps[-1])

    @torch.no_grad()
    def fixed_points(self, count: int) -> Tensor:
        """P* (N, 4): the position at which a slot settles that attends to one patch alone."""
        code = fourier_code(patch_places(count, self.grid_norm.weight.device))[None]
        places = torch.zeros_like(code)
        for _ in range(200 if isinstance(self.position, Stream) else 1):
            places = self.position.update(places, code) if self.position else places
        return places[0]
