"""Subgoals for a jointed body: the state that play passed through halfway from one state to another.

Two states can look alike and be far apart, as an elbow folded to the left or to the right. A cost on looks alone may
lead to the wrong one, and stay there.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.shape import MOVING, SLOT_WIDTH

WAYS = 4


class Waypoints(nn.Module):
    mean: Tensor
    spread: Tensor
    whitening: Tensor

    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(SLOT_WIDTH))
        self.register_buffer("spread", torch.ones(SLOT_WIDTH))
        self.register_buffer("whitening", torch.eye(SLOT_WIDTH))
        layers = [nn.Linear(2 * SLOT_WIDTH, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()]
        self.mlp = nn.Sequential(
            *layers, nn.Linear(width, width), nn.SiLU(), nn.Linear(width, WAYS * (1 + MOVING.stop - MOVING.start))
        )

    def fit_units(self, slots: Tensor) -> None:
        """Whiten the inputs by a sample (N, 20), since it is small differences that tell look-alikes apart."""
        self.mean, self.spread = slots.mean(0), slots.std(0, correction=0).clamp(min=0.1)
        variances, directions = torch.linalg.eigh(((slots - self.mean) / self.spread).T.cov(correction=0))
        self.whitening = directions / (variances + 0.003).sqrt() / self.spread[:, None]

    def guesses(self, slots: Tensor, aims: Tensor) -> tuple[Tensor, Tensor]:
        """Slots and their aims (M, 20) -> a waypoint (M, WAYS, 20) on each of several ways round, and their logits."""
        middle, ends = (slots + aims)[:, None] / 2, (torch.stack([slots, aims], 1) - self.mean) @ self.whitening
        outputs = self.mlp(ends.flatten(1)).unflatten(1, (WAYS, -1))
        shifts = F.pad(self.spread[MOVING] * outputs[..., 1:], (MOVING.start, SLOT_WIDTH - MOVING.stop))
        return middle + shifts, outputs[..., 0]

    def forward(self, slots: Tensor, aims: Tensor) -> Tensor:
        """The likeliest waypoint (M, 20). A mean of the ways round would lie on none of them."""
        points, logits = self.guesses(slots, aims)
        return points[torch.arange(len(points)), logits.argmax(1)]
