"""What every planner takes and gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

MOST_CANDIDATES = 100_000  # In one iteration.


class NoFiniteCostError(ValueError):
    pass


def _colouring(length: int, smoothness: float) -> Tensor:
    """The matrix that turns white noise into cosines whose power falls with frequency, at unit variance."""
    index = torch.arange(length)
    waves = torch.cos(math.pi * index[:, None] * (index + 0.5) / length) * index.clamp(min=1)[:, None] ** (
        -smoothness / 2
    )
    return waves / waves.norm(dim=0)


@dataclass
class Problem:
    """Minimise `cost` between `low` and `high`. The other tensors broadcast to the shape of `start`."""

    cost: Callable[[Tensor], Tensor]  # Candidates (N, *shape) -> costs (N,).
    low: Tensor
    high: Tensor
    start: Tensor  # The warm start.
    scale: Tensor  # How far from the start it is worth looking, per coordinate.

    def __post_init__(self) -> None:
        if (self.low > self.high).any():
            raise ValueError("a lower bound lies above its upper bound")
        self.start = self.bounded(self.start)

    def bounded(self, actions: Tensor) -> Tensor:
        return actions.clamp(self.low, self.high)

    def around(
        self,
        mean: Tensor,
        deviation: Tensor,
        count: int,
        generator: torch.Generator,
        smoothness: float = 0,
        mirrored: bool = False,
    ) -> Tensor:
        """`count` candidates: the mean itself, then Gaussian samples. They are the same on every device."""
        noise = torch.randn(count, *mean.shape, generator=generator, dtype=mean.dtype)
        if smoothness:
            noise = (noise.movedim(1, -1) @ _colouring(len(mean), smoothness).to(noise)).movedim(-1, 1)
        if mirrored:
            noise[2::2] = -noise[1:-1:2]
        noise[0] = 0
        return self.bounded(mean + deviation * noise.to(mean.device))


@dataclass
class Solution:
    """The best candidate seen so far, so never worse than the warm start."""

    actions: Tensor
    cost: float = math.inf

    def consider(self, candidates: Tensor, costs: Tensor) -> Tensor:
        """Keep the best of these if it is better. Returns their costs, with NaN as infinity."""
        costs = costs.detach().nan_to_num(math.inf, math.inf)
        lowest, index = costs.min(0)
        if lowest < self.cost:
            self.actions, self.cost = candidates[index].detach().clone(), float(lowest)
        return costs

    def checked(self) -> "Solution":
        if math.isinf(self.cost):
            raise NoFiniteCostError("no candidate plan had a finite cost")
        return self


class Planner(Protocol):
    def solve(self, problem: Problem, generator: torch.Generator) -> Solution: ...
