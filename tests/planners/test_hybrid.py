from dataclasses import replace

import torch
from planning_problems import bowl, seeded

from worldmodel.planners import GradientDescent, Hybrid


def two_valleys(actions):
    """A local minimum of 0.5 at 0, and the global minimum of 0 at 0.7."""
    shallow = 0.5 + actions.square()
    deep = 8 * (actions - 0.7).square()
    return torch.minimum(shallow, deep).sum((1, 2))


def test_it_leaves_a_valley_that_traps_gradient_descent():
    problem = replace(bowl(torch.zeros(1, 1)), cost=two_valleys)
    local_problem = replace(problem, scale=torch.tensor(0.05))
    assert GradientDescent(30).solve(local_problem, seeded()).cost == 0.5
    assert Hybrid().solve(problem, seeded()).cost < 1e-3
