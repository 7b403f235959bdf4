"""The cross-entropy method: sample, keep the elites, refit a diagonal Gaussian."""

from dataclasses import dataclass

import torch

from planners.protocol import Problem, Solution


@dataclass
class CEM:
    iterations: int = 10
    samples: int = 64
    elites: int = 8
    momentum: float = 0.2  # The share of the old Gaussian that is kept.
    least_deviation: float = 0.02  # In units of the problem's scale.

    def __post_init__(self) -> None:
        if self.iterations < 1 or not 1 <= self.elites <= self.samples:
            raise ValueError(f"CEM needs iterations >= 1 and 1 <= elites <= samples, not {self}")

    @torch.no_grad()
    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        best, mean, deviation = Solution(problem.start), problem.start, problem.scale.expand_as(problem.start)
        for _ in range(self.iterations):
            candidates = problem.around(mean, deviation, self.samples, generator)
            costs = best.consider(candidates, problem.cost(candidates))
            spread, centre = torch.std_mean(candidates[costs.argsort()[: self.elites]], 0, correction=0)
            mean = centre.lerp(mean, self.momentum)
            deviation = spread.lerp(deviation, self.momentum).maximum(self.least_deviation * problem.scale)
        return best.checked()
