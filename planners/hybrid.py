"""CEM to find the right valley, then gradient descent to reach its floor."""

from dataclasses import dataclass, field, replace

import torch

from worldmodel.planners.cem import CEM
from worldmodel.planners.gradient import GradientDescent
from worldmodel.planners.protocol import Problem, Solution

NARROWER = 0.3  # The refinement looks this far, as a share of the search.


@dataclass
class Hybrid:
    search: CEM = field(default_factory=lambda: CEM(iterations=4))
    refinement: GradientDescent = field(default_factory=lambda: GradientDescent(3, starts=6))

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        return self.refinement.solve(
            replace(problem, start=self.search.solve(problem, generator).actions, scale=NARROWER * problem.scale),
            generator,
        )
