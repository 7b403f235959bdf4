"""Projected gradient descent that spends its batch on a line search, since a batch costs little more than one plan.

It begins with several starts. From then on it steps from the best point yet, by several lengths at once. Each
coordinate has its own rate, the inverse of its curvature as the secants to the nearest points tell it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldmodel.planners.protocol import MOST_CANDIDATES, Problem, Solution

LENGTHS, NEAREST = (0.05, 0.15, 0.4, 0.7, 1.2, 2.2), 24


@dataclass
class GradientDescent:
    iterations: int = 4
    starts: int = 12  # The warm start, and random ones around it.
    smoothness: float = 0.0  # Of the random starts, as for the sampling planners.

    def __post_init__(self) -> None:
        if self.iterations < 0 or not 2 <= self.starts <= MOST_CANDIDATES:
            raise ValueError(f"gradient descent needs iterations >= 0 and 2 to {MOST_CANDIDATES} starts, not {self}")

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        best, seen = Solution(problem.start), list[tuple[Tensor, Tensor, Tensor]]()
        actions = problem.around(problem.start, problem.scale, self.starts, generator, self.smoothness)
        lengths, reach = actions.new_tensor(LENGTHS).view(-1, *[1] * problem.start.ndim), 1.0
        for _ in range(self.iterations):
            with torch.enable_grad():
                costs = problem.cost(actions.requires_grad_())
                gradients = torch.autograd.grad(costs.sum(), actions)[0].nan_to_num(0, 0, 0)
            before = best.cost
            seen.append((actions.detach(), gradients, best.consider(actions, costs)))
            reach = min(1, 3 * reach) if best.cost < before else reach / 8
            actions = problem.bounded(best.actions - reach * lengths * _step(seen, problem.scale))
        with torch.no_grad():
            best.consider(actions, problem.cost(actions))
        return best.checked()


def _step(seen: list[tuple[Tensor, Tensor, Tensor]], scale: Tensor) -> Tensor:
    """Newton's step from the best point, for a diagonal Hessian."""
    points, gradients, costs = map(torch.cat, zip(*seen, strict=True))
    here = costs.argmin()
    moves, changes = points - points[here], gradients - gradients[here]
    convex = ((moves * changes).flatten(1).sum(1) > 0) & costs.isfinite()
    near = (moves[convex] / scale.clamp(min=1e-12)).flatten(1).norm(dim=1).argsort()[:NEAREST]
    moved, changed = (part[convex][near].norm(dim=0) for part in (moves, changes))
    newton = (gradients[here] * moved / changed).where(changed > 0, gradients[here].sign() * scale)
    return newton.clamp(-3 * scale, 3 * scale)
