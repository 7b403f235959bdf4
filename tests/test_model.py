"""`WorldModel`'s own methods, for video models and for agents."""

import copy
import math

import format1
import numpy as np
import pytest
import torch
from random_models import assert_same_slots, random_dynamics
from sklearn.metrics import adjusted_rand_score

from worldmodel import Slots, WorldModel, WorldModelError
from worldmodel.dynamics import DynamicsConfig, build_dynamics
from worldmodel.slots import WHOLE_IMAGE

AGENTS = ["fixed", "probed", "commands"]


@pytest.fixture(scope="module", params=["default", "ode", "published", *AGENTS])
def any_model(request, tmp_path_factory):
    bundled = request.param in ("default", "ode")
    folder = request.param if bundled else format1.write_folder(tmp_path_factory.mktemp("model"), request.param)
    return WorldModel.load(folder, "cpu")


@pytest.fixture(scope="module")
def clips():
    """Two clips (2, 3, H, W, 3), of which the second has one object fewer."""
    one_object = [format1.picture((80 - 4 * step, 30 + step**2), (-50, -50)) for step in range(3)]
    return np.stack([format1.clip()[:3], one_object])


@pytest.fixture(scope="module")
def history(any_model, clips):
    with torch.no_grad():
        return any_model.encode(clips)


def random_actions(model, history):
    """The arguments with which `imagine` takes four steps: each slot's own, or an agent's motor commands."""
    generator = torch.Generator().manual_seed(0)
    batch, length, count = history.shape
    if not hasattr(model, "adapter"):
        return {"actions": 0.03 * torch.randn(batch, 4, count, 4, generator=generator)}
    commands = torch.rand(batch, length - 1 + 4, 2, generator=generator) * 4 - 1
    return {"actions": commands[:, length - 1 :].clone(), "past_actions": commands[:, : length - 1]}


def has_gradient(module):
    gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
    return all(gradient.isfinite().all() for gradient in gradients) and any(gradient.any() for gradient in gradients)


@torch.no_grad()
def test_a_batch_gives_what_each_clip_gives_alone(any_model, clips, history):
    arguments = random_actions(any_model, history)
    future = any_model.imagine(history, **arguments)
    masks = any_model.decode(future, 32)
    assert masks.shape == (2, 4, history.shape[-1], 32, 32)
    torch.testing.assert_close(masks.sum(2), torch.ones(2, 4, 32, 32))

    for row in (slice(0, 1), slice(1, 2)):
        assert_same_slots(any_model.encode(clips[row]), history[row], atol=2e-3)
        own_arguments = {name: value[row] for name, value in arguments.items()}
        assert_same_slots(any_model.imagine(history[row], **own_arguments), future[row], atol=1e-4)
        assert_same_slots(any_model.imagine(history[row], horizon=2), any_model.imagine(history, horizon=2)[row], 1e-4)
        torch.testing.assert_close(any_model.decode(future[row], 32), masks[row], atol=1e-4, rtol=0)


@torch.no_grad()
def test_candidates_that_share_a_history_do_not_affect_each_other(any_model, history):
    arguments = random_actions(any_model, history)
    actions = arguments.pop("actions")
    past = {name: value[:1] for name, value in arguments.items()}
    if actions.ndim == 4:
        actions[0, :, 1:3] = math.nan  # One candidate leaves these slots to the model.
    together = any_model.imagine(history[:1], actions, **past)
    alone = Slots.cat([any_model.imagine(history[:1], own, **past) for own in actions.split(1)])
    assert_same_slots(together, alone, atol=1e-4)


def test_gradients_reach_the_actions_the_parameters_and_the_frames(any_model, clips):
    frames = torch.tensor(clips[:1] / 255, dtype=torch.float32, requires_grad=True)
    history = any_model.encode(frames)
    arguments = random_actions(any_model, history)
    actions = arguments["actions"].requires_grad_()
    masks = any_model.decode(any_model.imagine(history, **arguments)[:, -1], 32)
    any_model.zero_grad()
    (masks[:, 1:] * torch.linspace(0, 1, 32)).sum().backward()

    for tensor in (actions, frames):
        assert tensor.grad.isfinite().all()
        assert tensor.grad.any()
    assert has_gradient(any_model.dynamics)
    assert has_gradient(any_model.encoder) or not list(any_model.encoder.parameters())


@torch.no_grad()
def test_float_frames_give_the_slots_of_their_uint8_form(any_model, clips, history):
    assert_same_slots(any_model.encode(clips / 255), history, atol=2e-3)


def test_the_gradient_of_the_actions_is_the_one_that_finite_differences_give(any_model, history):
    arguments = random_actions(any_model, history)
    actions = arguments.pop("actions").requires_grad_()
    direction = 1e-3 * torch.randn(actions.shape, generator=torch.Generator().manual_seed(1))

    def ends(given):
        return any_model.imagine(history, given, **arguments).centres[:, -1].double().sum()

    (gradient,) = torch.autograd.grad(ends(actions), actions)
    with torch.no_grad():
        difference = (ends(actions + direction) - ends(actions - direction)) / 2
    assert float((gradient * direction).sum()) == pytest.approx(float(difference), rel=0.1, abs=1e-6)


def test_tracks_agree_with_the_true_masks(model, tabletop):
    objects = tabletop.masks > 0
    assert adjusted_rand_score(tabletop.masks[objects], model.track(tabletop.frames).masks[objects]) > 0.92


def test_a_forecast_carries_a_sliding_disc_onwards(model, discs):
    future = model.rollout(np.stack([discs([(40 + 5 * t, 112)]) for t in range(8)]), horizon=6)
    x, y = (future.centres[-1] - future.centres[0])[future.masks[0].max()]
    assert x == pytest.approx(6 * 5 * 128 / 224, rel=0.4)
    assert abs(y) < 4


def test_training_mode_changes_neither_tracks_nor_forecasts_nor_weights():
    model = WorldModel.load(device="cpu")
    frames = format1.clip()[:2]
    expected = model.track(frames).centres, model.rollout(frames, horizon=2).slots
    weights = copy.deepcopy(model.state_dict())

    model.train()
    model.walker.eval()
    np.testing.assert_equal((model.track(frames).centres, model.rollout(frames, horizon=2).slots), expected)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert [part.training for part in model.children()] == [True, True, False]


def test_a_local_backbone_is_used_only_if_it_is_the_models_own(model, discs, tmp_path):
    frames = discs([(50, 50)])[None]
    vit = copy.deepcopy(model.encoder.backbone().vit)
    vit.save_pretrained(tmp_path / "copy")
    assert np.array_equal(WorldModel.load(backbone=tmp_path / "copy").track(frames).masks, model.track(frames).masks)
    vit.embeddings.register_tokens.mul_(1.1)
    vit.save_pretrained(tmp_path / "other")
    with pytest.raises(WorldModelError, match="not a copy"):
        WorldModel.load(backbone=tmp_path / "other").track(frames)


# Slots from a user's own encoder.


def wandering_discs(clips, length):
    """Slots (B, T, 4) of three discs that take random steps, and have two values of appearance."""
    centres = torch.tensor([[-0.6, -0.5], [0.6, -0.4], [0.1, 0.6]]) + 0.04 * torch.randn(clips, length, 3, 2).cumsum(1)
    poses = torch.cat([centres, torch.full_like(centres, -3)], -1)
    poses = torch.cat([torch.tensor(WHOLE_IMAGE).expand(clips, length, 1, 4), poses], 2)
    return Slots.from_vectors(torch.cat([torch.eye(4, 2).expand(clips, length, -1, -1), poses], -1))


def test_dynamics_that_are_trained_on_a_users_slots_plan_with_no_encoder(tmp_path):
    torch.manual_seed(0)
    model = WorldModel(dynamics=build_dynamics(DynamicsConfig(slot_width=6, width=16, hidden=16, depth=1, band=1)))
    model.dynamics.tokenizer.step_size.fill_(0.04)
    history = wandering_discs(1, 3)[0]
    assert model.eval().plan(history, "line").outcome.error_after_px > 10

    optimiser = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(200):
        slots = wandering_discs(32, 3)
        future = model.imagine(slots[:, :2], slots.pose.diff(dim=1)[:, 1:])
        optimiser.zero_grad()
        (future.vectors - slots.vectors[:, 2:]).square().mean().backward()
        optimiser.step()

    model.save(tmp_path)
    plan = WorldModel.load(tmp_path, "cpu").plan(history, "line")
    assert plan.object_ids.tolist() == [1, 2, 3]
    assert plan.outcome.error_after_px < 2.5


# Bad input.

STILL = Slots.from_vectors(torch.zeros(2, 3, 4, 10))
ACTIONS = torch.zeros(2, 5, 4, 4)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (np.zeros((3, 32, 32, 3), np.uint8), r"\(B, T, H, W, 3\)"),
        (torch.zeros(1, 2, 3, 32, 32), r"\(B, T, H, W, 3\)"),
        (np.zeros((1, 0, 32, 32, 3), np.uint8), r"\(B, T, H, W, 3\)"),
        (np.zeros((1, 2, 32, 32, 3), np.int64), "uint8 or floats"),
        ("clip.mp4", r"\(B, T, H, W, 3\)"),
        (torch.full((1, 2, 32, 32, 3), 255.0), "from 0 to 1, not from 255"),
        (torch.linspace(-1, 1, 3).expand(1, 2, 32, 32, 3), "from 0 to 1, not from -1"),
        (torch.full((1, 2, 32, 32, 3), math.nan), "from 0 to 1"),
    ],
)
def test_frames_that_encode_cannot_take_are_refused(model, frames, message):
    with pytest.raises(WorldModelError, match=message):
        model.encode(frames)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.imagine(STILL[0]), r"\(B, T, K\)"),
        (lambda model: model.imagine(STILL.vectors), "not Tensor"),
        (lambda model: model.imagine(Slots.from_vectors(torch.zeros(1, 3, 4, 9))), "10 values, not 9"),
        (lambda model: model.imagine(STILL.with_vectors(STILL.vectors / 0)), "finite"),
        (lambda model: model.imagine(STILL.replace(visible=STILL.visible.float())), "booleans"),
        (lambda model: model.imagine(STILL.replace(pose=STILL.pose[:1])), r"a pose \(..., K, P\)"),
        (lambda model: model.imagine(STILL, "left"), "no array of numbers"),
        (lambda model: model.imagine(STILL, ACTIONS[0]), r"shape \(H, 4, 4\)"),
        (lambda model: model.imagine(STILL, ACTIONS[:1]), "each of the 2 clips"),
        (lambda model: model.imagine(STILL, ACTIONS + 30), "within the image"),
        (lambda model: model.imagine(STILL, ACTIONS[:, :0]), "1 to 200 steps"),
        (lambda model: model.imagine(STILL, horizon=0), "1 to 200 steps"),
        (lambda model: model.imagine(STILL, dt=2), "continuous"),
        (lambda model: model.decode(STILL.vectors), "not Tensor"),
        (lambda model: model.rollout(STILL), r"\(T, K\)"),
        (lambda model: model.rollout(STILL[0], np.zeros((3, 2, 4))), r"shape \(H, 4, 4\)"),
        (lambda model: model.encode(np.zeros((1, 1, 8, 8, 3), np.uint8)), "no encoder"),
        (lambda model: model.plan(STILL[0], np.zeros((8, 8, 3), np.uint8)), "no encoder"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(WorldModelError, match=message):
        call(WorldModel(dynamics=random_dynamics()))


def test_arrays_serve_as_actions():
    model = WorldModel(dynamics=random_dynamics())
    assert_same_slots(model.imagine(STILL, np.zeros(ACTIONS.shape)), model.imagine(STILL, ACTIONS))


def test_slots_may_come_from_arrays_of_doubles():
    model = WorldModel(dynamics=random_dynamics())
    doubles = Slots.from_vectors(np.zeros((2, 3, 4, 10)), np.ones((2, 3, 4), bool))
    assert_same_slots(model.imagine(doubles), model.imagine(STILL))
    assert np.array_equal(model.rollout(doubles[0]).slots, model.rollout(STILL[0]).slots)


def test_a_clip_of_floats_is_refused(model):
    with pytest.raises(WorldModelError, match="uint8"):
        model.track(np.zeros((2, 32, 32, 3)))


def test_a_model_with_no_dynamics_only_tracks(model, seen):
    with pytest.raises(WorldModelError, match="no dynamics"):
        WorldModel(model.encoder).plan(seen)
