"""Subgoals for a jointed body: the state that play passed through halfway from one state to another.

Two states can look alike and be far apart, as an elbow folded to the left or to the right. A cost on looks alone may
lead to the wrong one, and stay there.
"""

import torch
from torch import Tensor, nn

from worldmodel.perception.form import COLOUR, MOVING, SIZE, SLOT_WIDTH


class Waypoints(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(SLOT_WIDTH))
        self.register_buffer("spread", torch.ones(SLOT_WIDTH))
        layers = [nn.Linear(2 * SLOT_WIDTH, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
        self.mlp = nn.Sequential(*layers, nn.Linear(width, width), nn.SiLU(), nn.Linear(width, SLOT_WIDTH))

    def forward(self, slots: Tensor, aims: Tensor) -> Tensor:
        """Slots and their aims (..., 20) -> the waypoints."""
        middle, ends = (slots + aims) / 2, (torch.stack([slots, aims], -2) - self.mean) / self.spread
        shifted = middle + self.spread * self.mlp(ends.flatten(-2))
        return torch.cat([middle[..., COLOUR], shifted[..., MOVING], middle[..., SIZE, None]], -1)
