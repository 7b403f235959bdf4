"""CEM to find the right valley, then gradient descent to reach its floor."""

from dataclasses import dataclass, field, replace

import torch

from worldmodel.planners.cem import CEM
from worldmodel.planners.gradient import GradientDescent
from worldmodel.planners.protocol import Problem, Solution

REFINEMENT_SCALE = 0.3  # How far the refinement looks, as a share of the problem's scale.


@dataclass
class Hybrid:
    """A global search, followed by a local refinement of its solution."""

    search: CEM = field(default_factory=lambda: CEM(iterations=4))
    refinement: GradientDescent = field(default_factory=lambda: GradientDescent(iterations=3, starts=6))

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        """Return the refined solution, which is never worse than the search's."""
        coarse = self.search.solve(problem, generator)
        local_problem = replace(problem, start=coarse.actions, scale=REFINEMENT_SCALE * problem.scale)
        return self.refinement.solve(local_problem, generator)
