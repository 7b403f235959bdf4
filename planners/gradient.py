"""Projected gradient descent with Adam, from several starts at once."""

from dataclasses import dataclass

import torch

from planners.protocol import MOST_CANDIDATES, Problem, Solution


@dataclass
class GradientDescent:
    iterations: int = 7
    starts: int = 4  # The warm start, and random ones around it.
    learning_rate: float = 0.5  # In units of the problem's scale. It falls linearly to zero.
    smoothness: float = 0.0  # Of the random starts, as for the sampling planners.

    def __post_init__(self) -> None:
        if self.iterations < 0 or not 1 <= self.starts <= MOST_CANDIDATES:
            raise ValueError(f"gradient descent needs iterations >= 0 and 1 to {MOST_CANDIDATES} starts, not {self}")

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        best = Solution(problem.start)
        actions = problem.around(problem.start, problem.scale, self.starts, generator, self.smoothness)
        # Adam is written out because the first use of torch.optim imports the compiler, which takes longer than a plan.
        mean, square = torch.zeros_like(actions), torch.zeros_like(actions)
        for step in range(1, self.iterations + 1):
            with torch.enable_grad():
                costs = problem.cost(actions.requires_grad_())
                gradient = torch.autograd.grad(costs.sum(), actions)[0].nan_to_num(0, 0, 0)
            best.consider(actions, costs)
            mean, square = mean.lerp(gradient, 0.5), square.lerp(gradient.square(), 0.1)
            direction = mean / (1 - 0.5**step) / ((square / (1 - 0.9**step)).sqrt() + 1e-12)
            rate = self.learning_rate * (1 - (step - 1) / self.iterations)
            actions = problem.bounded(actions.detach() - rate * problem.scale * direction)
        with torch.no_grad():
            best.consider(actions, problem.cost(actions))
        return best.checked()
