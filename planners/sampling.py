"""What the sampling planners share: draw candidates from a diagonal Gaussian, score them, and refit it.

With candidates a_i, their weights w_i and the old mean m, one iteration sets

    centre    = sum_i w_i a_i
    spread    = sqrt(sum_i w_i (a_i - lerp(centre, m, stretch))^2)
    mean      = lerp(centre, m, lag)
    deviation = max(lerp(spread, deviation, momentum), least_deviation * scale)
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from worldmodel.planners.protocol import MAX_CANDIDATES, Problem, Solution, along_line

LINE_SEARCH_RANGE = (-0.6, 2)  # In multiples of the mean's last shift.


@dataclass
class Sampler(ABC):
    """A sampling planner. A subclass says how the candidates are weighted.

    Attributes:
        iterations: How many times the Gaussian is refitted.
        samples: The number of candidates in an iteration.
        momentum: The share of the old deviation that is kept.
        lag: The share of the old mean that is kept.
        first_deviation: The standard deviation at the start, in units of the problem's scale.
        least_deviation: Its floor, in the same units.
        smoothness: The noise's power falls as 1 / frequency^smoothness along time. 0 gives white noise.
        mirrored: Whether samples come in opposite (antithetic) pairs.
        onward: Up to this many samples, and a quarter of them at most, lie on the line of the mean's last shift.
        stretch: The spread is measured about a point this far back towards the old mean, so that it shrinks less.
    """

    iterations: int = 10
    samples: int = 64
    momentum: float = 0.3
    lag: float = 0.0
    first_deviation: float = 1.0
    least_deviation: float = 0.02
    smoothness: float = 0.0
    mirrored: bool = True
    onward: int = 8
    stretch: float = 0.7

    def __post_init__(self) -> None:
        if self.iterations < 1 or not 1 <= self.samples <= MAX_CANDIDATES:
            raise ValueError(f"a planner needs at least one iteration, and 1 to {MAX_CANDIDATES} samples, not {self}")

    @abstractmethod
    def weights(self, costs: Tensor) -> Tensor:
        """The weight (N,) of each candidate in the next Gaussian, given costs (N,) in rising order. They sum to 1."""

    def sample_count(self, iteration: int) -> int:
        """How many new candidates to draw in this iteration."""
        return self.samples

    def kept_count(self) -> int:
        """How many of an iteration's best candidates compete again in the next."""
        return 0

    @torch.no_grad()
    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        """Return the best candidate of all iterations."""
        best = Solution(problem.start)
        mean = problem.start
        previous_mean = mean
        deviation = self.first_deviation * problem.scale.expand_as(mean)
        kept = mean.new_empty(0, *mean.shape)
        kept_costs = mean.new_empty(0)

        for iteration in range(self.iterations):
            # Draw candidates and score them.
            count = self.sample_count(iteration)
            drawn = problem.around(mean, deviation, count, generator, self.smoothness, self.mirrored)
            line_count = min(self.onward, count // 4)
            if iteration > 0 and line_count > 0:
                step_sizes = torch.linspace(*LINE_SEARCH_RANGE, line_count).to(mean)
                drawn[-line_count:] = problem.bounded(along_line(mean, mean - previous_mean, step_sizes))
            drawn_costs = best.consider(drawn, problem.cost(drawn))

            # Rank them, with those kept from the last iteration.
            costs, order = torch.cat([drawn_costs, kept_costs]).sort()
            candidates = torch.cat([drawn, kept])[order]
            kept = candidates[: self.kept_count()]
            kept_costs = costs[: self.kept_count()]

            # Refit the Gaussian.
            previous_mean = mean
            mean, deviation = self._refit(candidates, self.weights(costs), mean, deviation)
            deviation = deviation.maximum(self.least_deviation * problem.scale)
        return best.checked()

    def _refit(self, candidates: Tensor, weights: Tensor, mean: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
        """The next mean and standard deviation."""
        centre = torch.tensordot(weights, candidates, dims=1)
        offsets = candidates - centre.lerp(mean, self.stretch)
        spread = torch.tensordot(weights, offsets.square(), dims=1).sqrt()
        return centre.lerp(mean, self.lag), spread.lerp(deviation, self.momentum)
