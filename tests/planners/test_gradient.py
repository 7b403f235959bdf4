from dataclasses import replace

import torch
from planning_problems import bowl, seeded

from worldmodel.planners import GradientDescent


def test_a_badly_scaled_bowl_is_solved_in_a_few_steps():
    target = torch.full((3, 2), 0.3)
    curvatures = torch.logspace(-2, 3, 6).view(3, 2)
    problem = replace(bowl(target), cost=lambda actions: (curvatures * (actions - target).square()).sum((1, 2)))

    def solve(iterations):
        return GradientDescent(iterations).solve(problem, seeded())

    assert solve(1).cost < 0.05 * solve(0).cost
    assert torch.allclose(solve(5).actions, target, atol=1e-2)
