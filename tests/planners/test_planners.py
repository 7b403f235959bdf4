import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from worldmodel.planners import CEM, ICEM, MPPI, GradientDescent, Hybrid, Problem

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


def test_smooth_noise_keeps_its_variance_and_is_correlated_in_time():
    problem = bowl(torch.zeros(12, 2), -100.0, 100.0)
    white, smooth = (problem.around(problem.start, problem.scale, 4000, seeded(), power) for power in (0, 2))
    assert torch.allclose(smooth.std(0), torch.ones(12, 2), atol=0.06)
    assert abs((white[:, 1:] * white[:, :-1]).mean()) < 0.03
    assert (smooth[:, 1:] * smooth[:, :-1]).mean() > 0.8
    assert abs((smooth[..., 0] * smooth[..., 1]).mean()) < 0.05


def test_icem_draws_fewer_samples_as_it_goes():
    problem, sizes = bowl(torch.ones(4, 2)), []
    cost = problem.cost
    problem.cost = lambda actions: sizes.append(len(actions)) or cost(actions)
    ICEM(iterations=4, samples=100, elites=10, decay=2).solve(problem, seeded())
    assert sizes == [100, 50, 25, 20]


def test_mppi_does_not_depend_on_the_unit_of_cost():
    plans = []
    for unit in (1, 1024):
        problem = bowl(torch.full((3, 2), 0.4))
        problem.cost = lambda actions, cost=problem.cost, unit=unit: unit * cost(actions)
        plans.append(MPPI().solve(problem, seeded()).actions)
    assert torch.allclose(*plans, atol=1e-5)


def test_gradient_descent_solves_a_badly_scaled_bowl_in_a_few_steps():
    weights, target = torch.logspace(-2, 3, 6).view(3, 2), torch.full((3, 2), 0.3)
    problem = replace(bowl(target), cost=lambda actions: (weights * (actions - target).square()).sum((1, 2)))
    assert GradientDescent(1).solve(problem, seeded()).cost < 0.05 * GradientDescent(0).solve(problem, seeded()).cost
    assert torch.allclose(GradientDescent(5).solve(problem, seeded()).actions, target, atol=1e-2)


def test_the_hybrid_leaves_a_valley_that_traps_gradient_descent():
    def two_valleys(actions):
        return torch.minimum(0.5 + actions.square(), 8 * (actions - 0.7).square()).sum((1, 2))

    problem = Problem(two_valleys, torch.tensor(-1.0), torch.tensor(1.0), torch.zeros(1, 1), torch.tensor(1.0))
    assert GradientDescent(30).solve(replace(problem, scale=torch.tensor(0.05)), seeded()).cost == 0.5
    assert Hybrid().solve(problem, seeded()).cost < 1e-3
