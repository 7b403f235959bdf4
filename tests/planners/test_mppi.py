from dataclasses import replace

import torch
from planning_problems import bowl, seeded

from worldmodel.planners import MPPI


def test_the_plan_does_not_depend_on_the_unit_of_cost():
    problem = bowl(torch.full((3, 2), 0.4))
    rescaled = replace(problem, cost=lambda actions: 1024 * problem.cost(actions))
    plan = MPPI().solve(problem, seeded()).actions
    rescaled_plan = MPPI().solve(rescaled, seeded()).actions
    assert torch.allclose(plan, rescaled_plan, atol=1e-5)
