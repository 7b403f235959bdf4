"""Projected gradient descent that spends its batch on a line search, since a batch costs little more than one plan.

It begins with several starts. From then on it steps from the best point yet, by several step sizes at once. The step
is Newton's for a diagonal Hessian, which is estimated from the secants to the nearest points x_i scored so far:

    curvature = sqrt(sum_i (g_i - g)^2 / sum_i (x_i - x)^2)
    step      = -g / curvature

where x is the best point and g its gradient, and every operation is per coordinate.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from worldmodel.planners.protocol import MAX_CANDIDATES, Problem, Solution, along_line

STEP_SIZES = (0.05, 0.15, 0.4, 0.7, 1.2, 2.2)  # Of the line search, in Newton steps.
TRUST_GROWTH = 3  # The step sizes grow by this factor after an improvement, up to those above.
TRUST_SHRINKAGE = 8  # They shrink by this one after a failure.
MAX_SECANTS = 24
MAX_STEP = 3  # Per coordinate, in units of the problem's scale.


class _Evaluations(NamedTuple):
    """Points that have been scored."""

    points: Tensor  # (N, *shape)
    gradients: Tensor  # (N, *shape)
    costs: Tensor  # (N,)


@dataclass
class GradientDescent:
    """Projected quasi-Newton descent. The problem's cost must be differentiable.

    Attributes:
        iterations: The number of gradient evaluations, each on one batch.
        starts: The size of the first batch: the warm start, and random starts around it.
        smoothness: The colour of the random starts' noise, as for the sampling planners.
    """

    iterations: int = 4
    starts: int = 12
    smoothness: float = 0.0

    def __post_init__(self) -> None:
        if self.iterations < 0 or not 2 <= self.starts <= MAX_CANDIDATES:
            raise ValueError(f"gradient descent needs iterations >= 0 and 2 to {MAX_CANDIDATES} starts, not {self}")

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        """Return the best point of all batches."""
        best = Solution(problem.start)
        candidates = problem.around(problem.start, problem.scale, self.starts, generator, self.smoothness)
        step_sizes = candidates.new_tensor(STEP_SIZES)
        trust = 1.0
        history: list[_Evaluations] = []

        for _ in range(self.iterations):
            # Score the batch.
            previous_cost = best.cost
            costs, gradients = _costs_and_gradients(problem, candidates)
            costs = best.consider(candidates, costs)
            history.append(_Evaluations(candidates.detach(), gradients, costs))

            # The next batch is a line search from the best point.
            improved = best.cost < previous_cost
            trust = min(1, TRUST_GROWTH * trust) if improved else trust / TRUST_SHRINKAGE
            step = _newton_step(history, problem.scale)
            candidates = problem.bounded(along_line(best.actions, step, trust * step_sizes))

        with torch.no_grad():
            best.consider(candidates, problem.cost(candidates))
        return best.checked()


@torch.enable_grad()
def _costs_and_gradients(problem: Problem, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """The candidates' costs (N,), and gradients (N, *shape) with 0 in place of any value that is not finite."""
    costs = problem.cost(candidates.requires_grad_())
    (gradients,) = torch.autograd.grad(costs.sum(), candidates)
    return costs, gradients.nan_to_num(nan=0, posinf=0, neginf=0)


def _newton_step(history: list[_Evaluations], scale: Tensor) -> Tensor:
    """The step (*shape) from the best point in `history`."""
    points = torch.cat([batch.points for batch in history])
    gradients = torch.cat([batch.gradients for batch in history])
    costs = torch.cat([batch.costs for batch in history])
    best_index = costs.argmin()
    gradient = gradients[best_index]

    # Keep the secants along which the cost curves upwards.
    displacements = points - points[best_index]
    gradient_changes = gradients - gradient
    curves_upwards = (displacements * gradient_changes).flatten(1).sum(1) > 0
    usable = curves_upwards & costs.isfinite()
    displacements = displacements[usable]
    gradient_changes = gradient_changes[usable]

    # Estimate the curvature from the shortest of them.
    lengths = (displacements / scale.clamp(min=1e-12)).flatten(1).norm(dim=1)
    nearest = lengths.argsort()[:MAX_SECANTS]
    displacement = displacements[nearest].norm(dim=0)
    gradient_change = gradient_changes[nearest].norm(dim=0)

    # Where no curvature shows, step by the problem's scale.
    uphill = torch.where(gradient_change > 0, gradient * displacement / gradient_change, gradient.sign() * scale)
    return -uphill.clamp(-MAX_STEP * scale, MAX_STEP * scale)
