"""Subgoals for a jointed body: the state that play passed through halfway from one state to another.

Two states can look alike and be far apart, as an elbow folded to the left or to the right. A cost on looks alone may
lead to the wrong one, and stay there.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.slots import Slots, moving_part

WAYS = 4  # Round which there may be a waypoint.


class Waypoints(nn.Module):
    """A mixture over waypoints. It reads `Slots.rigid_vectors`, and predicts the moving part of a pose."""

    mean: Tensor
    spread: Tensor
    whitening: Tensor

    def __init__(self, appearance_width: int, pose_width: int, width: int) -> None:
        super().__init__()
        self.moving = moving_part(pose_width)
        outputs = len(range(pose_width)[self.moving])
        inputs = appearance_width + outputs + 1
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.register_buffer("whitening", torch.eye(inputs))
        self.mlp = nn.Sequential(
            nn.Linear(2 * inputs, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, WAYS * (1 + outputs)),
        )

    def fit_units(self, sample: Slots) -> None:
        """Whiten the inputs by a sample (N,), since it is small differences that tell look-alikes apart."""
        vectors = sample.rigid_vectors
        self.mean = vectors.mean(0)
        self.spread = vectors.std(0, correction=0).clamp(min=0.1)
        variances, directions = torch.linalg.eigh(((vectors - self.mean) / self.spread).T.cov(correction=0))
        self.whitening = directions / (variances + 0.003).sqrt() / self.spread[:, None]

    def candidates(self, start: Slots, goal: Slots) -> tuple[Slots, Tensor]:
        """Return a waypoint (M, WAYS) on each of several ways from `start` to `goal` (M,), and their logits."""
        ends = (torch.stack([start.rigid_vectors, goal.rigid_vectors], 1) - self.mean) @ self.whitening
        outputs = self.mlp(ends.flatten(1)).unflatten(1, (WAYS, -1))
        logits, shifts = outputs[..., 0], outputs[..., 1:]

        appearance_width = start.appearance.shape[-1]
        shifts = self.spread[appearance_width:-1] * shifts
        midway = (start.vectors + goal.vectors)[:, None] / 2
        vectors = midway + F.pad(shifts, (appearance_width + self.moving.start, -self.moving.stop))
        return Slots.from_vectors(vectors, pose_width=start.pose.shape[-1]), logits

    def forward(self, start: Slots, goal: Slots) -> Slots:
        """Return the likeliest waypoint (M,). A mean of the ways would lie on none of them."""
        waypoints, logits = self.candidates(start, goal)
        return waypoints[torch.arange(len(logits)), logits.argmax(1)]
