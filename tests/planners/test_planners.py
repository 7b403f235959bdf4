"""What every planner must do."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from planning_problems import bowl, recorded, seeded

from worldmodel.planners import CEM, ICEM, MPPI, GradientDescent, Hybrid, NoFiniteCostError

each_planner = pytest.mark.parametrize(
    "planner",
    [
        GradientDescent(iterations=20),
        CEM(iterations=30, samples=128, elites=16),
        ICEM(iterations=40, samples=256, elites=16, decay=1.02, smoothness=0.5),  # Smoother noise can stall at bounds.
        MPPI(iterations=40, samples=256, temperature=0.3),
        Hybrid(CEM(iterations=5), GradientDescent(10, starts=2)),
    ],
    ids=lambda planner: type(planner).__name__,
)


@each_planner
@settings(max_examples=15)
@given(seed=st.integers(0, 1000), low=st.floats(-1, 0.2), width=st.floats(0, 1))
def test_finds_the_nearest_point_within_asymmetric_bounds(planner, seed, low, width):
    high = low + width
    target = torch.randn(3, 2, generator=seeded(seed))
    problem, batches = recorded(bowl(target, low, high))

    solution = planner.solve(problem, seeded(seed))

    assert torch.allclose(solution.actions, target.clamp(low, high), atol=0.05)
    tried = torch.cat(batches)
    assert problem.low <= tried.min() <= tried.max() <= problem.high


@each_planner
def test_a_perfect_warm_start_is_kept(planner):
    target = torch.tensor([[0.3, -0.7]])
    solution = planner.solve(bowl(target, start=target), seeded())
    assert torch.equal(solution.actions, target)


@each_planner
def test_the_seed_decides_the_candidates(planner):
    def candidates(seed):
        problem, batches = recorded(bowl(torch.full((4, 2), 0.5)))
        planner.solve(problem, seeded(seed))
        return torch.cat(batches)

    assert torch.equal(candidates(1), candidates(1))
    assert not torch.equal(candidates(1), candidates(2))


@each_planner
def test_nan_costs_are_avoided(planner):
    problem = bowl(torch.tensor([[0.5]]))

    def nan_below_zero(actions):
        return torch.where(actions[:, 0, 0] < 0, math.nan, problem.cost(actions))

    solution = planner.solve(replace(problem, cost=nan_below_zero), seeded())
    assert solution.actions.item() == pytest.approx(0.5, abs=0.02)


@each_planner
def test_a_cost_that_is_never_finite_is_reported(planner):
    problem = replace(bowl(torch.zeros(1, 1)), cost=lambda actions: actions.sum((1, 2)) * math.nan)
    with pytest.raises(NoFiniteCostError, match="finite cost"):
        planner.solve(problem, seeded())
