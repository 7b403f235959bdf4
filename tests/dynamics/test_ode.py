"""Continuous-time dynamics."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from random_models import random_dynamics
from scipy.integrate import solve_ivp

from worldmodel import Slots, WorldModel, WorldModelError
from worldmodel.dynamics.rollout import Imagination
from worldmodel.envs.scenes import generate
from worldmodel.evaluation.rates import rate_scores
from worldmodel.folder import bundled

USUAL_STEP = 0.05


@pytest.fixture(scope="module")
def continuous():
    return WorldModel.load("ode", "cpu")


def random_ode(seed, spread):
    dynamics = random_dynamics(seed, spread, continuous=True).requires_grad_(False)
    dynamics.tokenizer.step_size.fill_(USUAL_STEP)
    return dynamics


@given(dt=st.sampled_from([0.25, 0.5, 1, 2, 2.4]), substeps=st.integers(1, 4), context=st.integers(6, 12))
def test_with_no_force_an_object_keeps_its_speed_at_any_rate(dt, substeps, context):
    velocity = 0.02 * torch.randn(3, 10, generator=torch.Generator().manual_seed(0))

    def at(frames):
        return Slots.from_vectors(dt * frames[None, :, None, None] * velocity)

    imagination = Imagination(random_ode(0, spread=0), at(torch.arange(context)), dt=dt)
    future = imagination(torch.full((1, 3, 3, 4), math.nan), substeps)
    expected = at(context - 1 + torch.arange(1, 3 * substeps + 1) / substeps)
    torch.testing.assert_close(future[..., 1:].centres, expected[..., 1:].centres)


@given(seed=st.integers(0, 99), dt=st.floats(0.3, 3), substeps=st.integers(1, 3))
def test_an_action_is_carried_out_exactly_and_its_gradient_is_right(seed, dt, substeps):
    dynamics = random_ode(seed, spread=0.2)
    history = Slots.from_vectors(0.3 * torch.randn(1, 4, 3, 10))
    actions = (0.05 * torch.randn(1, 5, 3, 4)).requires_grad_()
    poses = Imagination(dynamics, history, dt=dt)(actions, substeps).pose[0, :, 1:]

    expected = history.pose[0, -1, 1:] + actions[0, :, 1:].cumsum(0)
    torch.testing.assert_close(poses[substeps - 1 :: substeps], expected)
    (gradient,) = torch.autograd.grad(poses[-1].sum(), actions)
    torch.testing.assert_close(gradient[:, :, 1:], torch.ones(1, 5, 2, 4))


def test_the_solution_is_the_one_that_scipy_finds_for_the_same_field():
    dynamics = random_ode(1, spread=0.12)
    origin = dynamics.read(Slots.from_vectors(0.2 * torch.randn(1, 4, 3, 10)), torch.ones(1, 4))

    def derivative(time, values):
        change = dynamics._derivative(torch.tensor(values).float().view(3, -1), origin.graph, torch.ones(3, 1))
        change[0] = 0  # The background stays.
        return change.ravel()

    exact = solve_ivp(derivative, (0, 4), origin.latent.ravel(), rtol=1e-6).y[:, -1].reshape(3, -1)[:, :4]
    state = origin
    for duration in (1.5, 2.5):
        slots, state = dynamics.integrate(state, torch.full((1, 3, 4), math.nan), torch.tensor([duration]), 20)
    np.testing.assert_allclose(slots.pose[0], exact, atol=2e-4)

    with_no_force = origin.latent[:, :4] + 4 * USUAL_STEP * origin.latent[:, 4:8]
    assert np.abs(exact - with_no_force.numpy())[1:].max() > 0.01


def test_the_bundled_model_shares_the_default_encoder():
    for name in ("perception.safetensors", "walker.safetensors"):
        assert (bundled("ode") / name).read_bytes() == (bundled("default") / name).read_bytes()


def test_it_forecasts_a_clip_at_other_rates_better_than_a_naive_discrete_model(continuous, model):
    seen = model.observe(generate("tabletop", "tune", 3, 40, fps=24).frames)
    scores = rate_scores(continuous.dynamics, model.dynamics, seen)
    for rate in ("half", "double"):
        assert scores[rate]["continuous"] < scores[rate]["naive"] < scores[rate]["frozen"]


@pytest.mark.parametrize("planner", ["gradient", "cem"])
def test_it_plans_a_star(continuous, seen, planner):
    outcome = continuous.plan(seen, "star", planner).outcome
    assert outcome.error_after_px < 2.5 < outcome.error_before_px
    assert outcome.objects_lost == 0


def test_slow_motion_passes_through_the_same_places(continuous, model, seen):
    plain = continuous.rollout(seen, horizon=4).centres
    slow = continuous.rollout(seen, horizon=4, slow=5).centres
    assert len(slow) == 21
    assert abs(slow[::5] - plain).max() < 0.5 < abs(plain[-1] - plain[0]).max()
    with pytest.raises(WorldModelError, match="continuous"):
        model.rollout(seen, slow=2)


def true_centres(mask):
    """Each object's x, y at 128 px, from a true mask at 224 px."""
    return np.array([np.argwhere(mask == label).mean(0)[::-1] for label in np.unique(mask)[1:]]) * 128 / 224


def test_the_commands_train_it_and_tell_it_a_clips_rate(run, tabletop):
    np.save("clip.npy", tabletop.frames[:12:2])
    run("predict dynamics=ode --video clip.npy --fps 6 --slow 2 --horizon 2")
    forecast = np.load("runs/predict/predict.npz")
    assert len(forecast["masks"]) == 5
    truth = np.stack([true_centres(mask) for mask in tabletop.masks[10:13]])
    misses = np.linalg.norm(forecast["centres"][:3, forecast["object_ids"], None] - truth[:, None], axis=-1)
    assert misses.min(-1).mean() < 2

    run("train dynamics preset=tiny dynamics=ode --model default --data clip.npy --out mine")
    assert WorldModel.load("mine").dynamics.continuous
