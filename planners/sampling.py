"""What the sampling planners share: draw candidates from a Gaussian, score them, and refit it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from worldmodel.planners.protocol import MOST_CANDIDATES, Problem, Solution


@dataclass
class Sampler(ABC):
    iterations: int = 10
    samples: int = 64
    momentum: float = 0.3  # The share of the old deviation that is kept,
    lag: float = 0.0  # and of the old mean.
    first_deviation: float = 1.0
    least_deviation: float = 0.02  # Both in units of the problem's scale.
    smoothness: float = 0.0  # The noise's power falls with frequency to this power, along the first axis. 0 is white.
    mirrored: bool = True  # Samples come in opposite pairs.
    onward: int = 8  # At most this many of them, and a quarter, lie along the mean's last shift instead.
    stretch: float = 0.7  # The spread is taken about a point this far back towards the old mean, so it shrinks less.

    def __post_init__(self) -> None:
        if self.iterations < 1 or not 1 <= self.samples <= MOST_CANDIDATES:
            raise ValueError(f"a planner needs at least one iteration, and 1 to {MOST_CANDIDATES} samples, not {self}")

    @abstractmethod
    def weights(self, costs: Tensor) -> Tensor:
        """The share (N,) of each candidate in the next Gaussian, for costs in rising order."""

    def budget(self, iteration: int) -> tuple[int, int]:
        """How many candidates to draw, and how many of the last iteration's best to keep beside them."""
        return self.samples, 0

    @torch.no_grad()
    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        best, mean, deviation = (
            Solution(problem.start),
            problem.start,
            self.first_deviation * problem.scale.expand_as(problem.start),
        )
        candidates, costs, earlier = mean.new_empty(0, *mean.shape), mean.new_empty(0), mean
        for iteration in range(self.iterations):
            drawn, kept = self.budget(iteration)
            fresh = problem.around(mean, deviation, drawn, generator, self.smoothness, self.mirrored)
            if iteration and (count := min(self.onward, drawn // 4)):
                along = torch.linspace(-0.6, 2, count).to(mean).view(-1, *[1] * mean.ndim)
                fresh[-count:] = problem.bounded(mean + along * (mean - earlier))
            costs, order = torch.cat([best.consider(fresh, problem.cost(fresh)), costs[:kept]]).sort()
            candidates, weights = torch.cat([fresh, candidates[:kept]])[order], self.weights(costs)
            centre = torch.tensordot(weights, candidates, 1)
            spread = torch.tensordot(weights, (candidates - centre.lerp(mean, self.stretch)).square(), 1).sqrt()
            earlier, mean = mean, centre.lerp(mean, self.lag)
            deviation = spread.lerp(deviation, self.momentum).maximum(self.least_deviation * problem.scale)
        return best.checked()
