"""CEM to find the right valley, then gradient descent to reach its floor."""

from dataclasses import dataclass, field, replace

import torch

from planners.cem import CEM
from planners.gradient import GradientDescent
from planners.protocol import Problem, Solution


@dataclass
class Hybrid:
    search: CEM = field(default_factory=lambda: CEM(iterations=4))
    refinement: GradientDescent = field(default_factory=lambda: GradientDescent(5, starts=1, learning_rate=0.2))

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        return self.refinement.solve(replace(problem, start=self.search.solve(problem, generator).actions), generator)
