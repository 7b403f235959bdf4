import pytest
import torch
from planning_problems import bowl, recorded, seeded

from worldmodel.planners import CEM, ICEM


def test_one_elite_is_enough():
    solution = CEM(elites=1).solve(bowl(torch.tensor([[0.5]])), seeded())
    assert solution.cost < 1e-3


def test_more_elites_than_samples_are_refused():
    with pytest.raises(ValueError, match="elites <= samples"):
        CEM(samples=4, elites=5)


def test_icem_draws_fewer_samples_as_it_goes():
    problem, batches = recorded(bowl(torch.ones(4, 2)))
    ICEM(iterations=4, samples=100, elites=10, decay=2).solve(problem, seeded())
    assert [len(batch) for batch in batches] == [100, 50, 25, 20]
