import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from planners import CEM, GradientDescent, Problem

each_planner = pytest.mark.parametrize(
    "planner", [GradientDescent(iterations=80, learning_rate=0.2), CEM(iterations=30, samples=128, elites=16)]
)


def bowl(target, low=-1.0, high=1.0, start=None):
    start = torch.zeros_like(target) if start is None else start
    bounds = torch.tensor(low), torch.tensor(high)
    return Problem(lambda actions: (actions - target).square().sum((1, 2)), *bounds, start, torch.tensor(1.0))


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@each_planner
@given(seed=st.integers(0, 1000), low=st.floats(-1, 0.2), width=st.floats(0, 1))
def test_finds_the_nearest_point_within_asymmetric_bounds(planner, seed, low, width):
    target = torch.randn(3, 2, generator=seeded(seed))
    problem, tried = bowl(target, low, low + width), []
    cost = problem.cost
    problem.cost = lambda actions: tried.append(actions.detach()) or cost(actions)
    solution = planner.solve(problem, seeded(seed))
    assert torch.allclose(solution.actions, target.clamp(low, low + width), atol=0.05)
    assert problem.low <= torch.cat(tried).min() <= torch.cat(tried).max() <= problem.high


@each_planner
def test_a_perfect_warm_start_is_kept(planner):
    target = torch.tensor([[0.3, -0.7]])
    assert torch.equal(planner.solve(bowl(target, start=target), seeded()).actions, target)


def test_the_seed_decides_the_plan():
    plans = [CEM(iterations=2).solve(bowl(torch.full((4, 2), 0.5)), seeded(seed)).actions for seed in (1, 1, 2)]
    assert torch.equal(plans[0], plans[1])
    assert not torch.equal(plans[0], plans[2])


@each_planner
def test_nan_costs_are_avoided_or_reported(planner):
    problem = bowl(torch.tensor([[0.5]]))
    cost = problem.cost
    problem.cost = lambda actions: torch.where(actions[:, 0, 0] < 0, math.nan, cost(actions))
    assert planner.solve(problem, seeded()).actions.item() == pytest.approx(0.5, abs=0.02)
    problem.cost = lambda actions: cost(actions) * math.nan
    with pytest.raises(ValueError, match="finite cost"):
        planner.solve(problem, seeded())


def test_elite_counts():
    assert CEM(elites=1).solve(bowl(torch.tensor([[0.5]])), seeded()).cost < 1e-3
    with pytest.raises(ValueError, match="elites <= samples"):
        CEM(samples=4, elites=5)
