"""Continuous-time dynamics."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from worldmodel import WorldModel, WorldModelError
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.ode import ODE
from worldmodel.dynamics.rollout import Rollout
from worldmodel.envs.scenes import generate
from worldmodel.evaluation.rates import rate_scores
from worldmodel.folder import locate
from worldmodel.slots import centres

EVERYONE, NOBODY = torch.ones(3, dtype=torch.bool), torch.zeros(3, dtype=torch.bool)


@pytest.fixture(scope="module")
def continuous(model):
    loaded = WorldModel.load("ode", "cpu")
    loaded.backbone = model.backbone
    return loaded


def untrained(seed, spread):
    torch.manual_seed(seed)
    dynamics = ODE(DynamicsConfig(slot_width=10, width=16, hidden=16, continuous=True)).eval().requires_grad_(False)
    for parameter in dynamics.parameters():
        torch.nn.init.normal_(parameter, std=spread)
    dynamics.step_size *= 0.05
    return dynamics


@given(spacing=st.sampled_from([0.25, 0.5, 1, 2, 2.4]), slow=st.integers(1, 4), context=st.integers(6, 12))
def test_with_no_force_an_object_keeps_its_speed_at_any_rate(spacing, slow, context):
    velocity = 0.02 * torch.randn(3, 10, generator=torch.Generator().manual_seed(0))
    slots = spacing * torch.arange(context)[:, None, None] * velocity
    future = Rollout(untrained(0, 0), slots, EVERYONE.expand(context, -1), NOBODY, spacing)(
        torch.full((1, 3, 3, 4), math.nan), slow
    )
    times = spacing * (context - 1 + torch.arange(1, 3 * slow + 1) / slow)
    torch.testing.assert_close(centres(future[0, :, 1:]), centres(times[:, None, None] * velocity)[:, 1:])


@given(seed=st.integers(0, 99), spacing=st.floats(0.3, 3), slow=st.integers(1, 3))
def test_an_action_is_carried_out_exactly_and_its_gradient_is_right(seed, spacing, slow):
    dynamics, slots, actions = untrained(seed, 0.2), 0.3 * torch.randn(4, 3, 10), 0.05 * torch.randn(1, 5, 3, 4)
    future = Rollout(dynamics, slots, EVERYONE.expand(4, -1), EVERYONE, spacing)(actions.requires_grad_(), slow)
    expected = slots[-1, 1:, -4:] + actions[0, :, 1:].cumsum(0)
    torch.testing.assert_close(future[0, slow - 1 :: slow, 1:, -4:], expected)
    (gradient,) = torch.autograd.grad(future[0, -1, 1:, -4:].sum(), actions)
    torch.testing.assert_close(gradient[:, :, 1:], torch.ones(1, 5, 2, 4))


def test_the_solution_is_the_one_that_scipy_finds_for_the_same_field():
    dynamics, slots = untrained(1, 0.12), 0.2 * torch.randn(1, 4, 3, 10)
    origin = dynamics.read(slots, EVERYONE.expand(1, 4, -1), torch.ones(1, 4))
    pairs = torch.tensor([0, 0, 1, 2]), torch.tensor([1, 2, 2, 1])
    slope = dynamics._slope(pairs, EVERYONE[:, None], torch.tensor([[0.0], [1], [1]]))
    exact = solve_ivp(
        lambda t, y: slope(t, torch.tensor(y).float().view(3, -1)).ravel(), (0, 4), origin.state.ravel(), rtol=1e-6
    )
    expected = exact.y[:, -1].reshape(3, -1)[:, :4]
    ours = dynamics(origin, torch.full((1, 2, 3, 4), math.nan), torch.tensor([[1.5, 2.5]]), steps=20)[0, -1, :, -4:]
    np.testing.assert_allclose(ours, expected, atol=2e-4)
    assert abs(expected - (origin.state[0, :, :4] + 0.2 * origin.state[0, :, 4:8]).numpy())[1:].max() > 0.01


def test_the_bundled_model_shares_the_default_encoder():
    for name in ("perception.safetensors", "walker.safetensors"):
        assert (locate("ode") / name).read_bytes() == (locate("default") / name).read_bytes()


def test_it_forecasts_a_clip_at_other_rates_better_than_a_naive_discrete_model(continuous, model):
    seen = model.encode(generate("tabletop", "tune", 3, 40, fps=24).frames)
    scores = rate_scores(continuous.dynamics, model.dynamics, seen.slots, seen.active, seen.is_object)
    for rate in ("half", "double"):
        assert scores[rate]["continuous"] < scores[rate]["naive"] < scores[rate]["frozen"]


@pytest.mark.parametrize("planner", ["gradient", "cem"])
def test_it_plans_a_star(continuous, seen, planner):
    outcome = continuous.plan(seen, "star", planner).outcome
    assert outcome.error_after_px < 2.5 < outcome.error_before_px
    assert outcome.objects_lost == 0


def test_slow_motion_passes_through_the_same_places(continuous, model, seen):
    plain, slow = (continuous.rollout(seen, horizon=4, slow=factor).centres for factor in (1, 5))
    assert len(slow) == 21
    assert abs(slow[::5] - plain).max() < 0.5 < abs(plain[-1] - plain[0]).max()
    with pytest.raises(WorldModelError, match="continuous"):
        model.rollout(seen, slow=2)


def test_the_commands_train_it_and_tell_it_a_clips_rate(run, tabletop):
    np.save("clip.npy", tabletop.frames[:12:2])
    run("predict dynamics=ode --video clip.npy --fps 6 --slow 2 --horizon 2")
    forecast = np.load("runs/predict/predict.npz")
    truth = [[np.argwhere(mask == k).mean(0)[::-1] for k in np.unique(mask)[1:]] for mask in tabletop.masks[10:13]]
    misses = np.linalg.norm(
        forecast["centres"][:3, forecast["object_ids"], None] - np.array(truth)[:, None] * 128 / 224, axis=-1
    )
    assert (len(forecast["masks"]), misses.min(-1).mean() < 2) == (5, True)
    run("train dynamics preset=tiny dynamics=ode --model default --data clip.npy --out mine")
    assert WorldModel.load(Path("mine")).dynamics.config.continuous
