import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from random_models import assert_same_slots, random_dynamics, random_history

from worldmodel import Slots, WorldModelError
from worldmodel.dynamics import DynamicsConfig
from worldmodel.dynamics.rollout import Imagination
from worldmodel.slots import SHAPED_POSE


@given(seed=st.integers(0, 99), context=st.integers(1, 18), band=st.integers(1, 4), depth=st.integers(1, 3))
def test_the_cached_rollout_equals_passes_over_the_sequence_in_values_and_gradients(seed, context, band, depth):
    dynamics = random_dynamics(seed, band=band, depth=depth).double()
    history = random_history(context, dtype=torch.double)
    driven = torch.tensor([True, True, False, True])
    actions = torch.randn(3, 5, 4, 4, dtype=torch.double, requires_grad=True)
    given_actions = actions.masked_fill(~driven[:, None], math.nan)
    cached = Imagination(dynamics, history, driven=driven)(given_actions).vectors

    sequence = history.expand_batch(3)
    taken = dynamics.infer_actions(sequence).masked_fill(~driven[:, None], math.nan)
    for action in given_actions.split(1, 1):
        taken = torch.cat([taken, action], 1)
        predictions, _ = dynamics(sequence, taken)
        sequence = Slots.cat([sequence, predictions[:, -1:]], 1)
    uncached = sequence[:, context:].vectors
    torch.testing.assert_close(cached, uncached)

    probe = torch.randn_like(cached)
    inputs = [actions, *dynamics.parameters()]
    gradients = torch.autograd.grad((cached * probe).sum(), inputs, retain_graph=True)
    assert gradients[0].any()
    torch.testing.assert_close(gradients, torch.autograd.grad((uncached * probe).sum(), inputs))


@pytest.mark.parametrize(("action", "commands"), [("centre", 0), ("command", 3)])
def test_an_agents_cached_rollout_equals_one_pass(action, commands):
    sizes = {"slot_width": 3 + SHAPED_POSE, "pose_width": SHAPED_POSE, "band": 2, "contact_width": 16}
    dynamics = random_dynamics(spread=0.1, action=action, commands=commands, rigid=True, **sizes)
    history = Slots.from_vectors(0.2 * torch.randn(1, 3, 5, 3 + SHAPED_POSE), pose_width=SHAPED_POSE)
    history.visible[..., 0] = False  # The background takes no part.
    actions = 0.2 * torch.randn(1, 6, 5, dynamics.action_width)

    imagined = Imagination(dynamics, history, actions[:, :2])(actions[:, 2:])
    predictions, _ = dynamics(Slots.cat([history, imagined[:, :-1]], 1), actions)
    assert_same_slots(predictions[:, 2:], imagined, atol=1e-4)


@pytest.mark.parametrize("causal", [True, False])
def test_only_the_published_form_sees_later_frames(causal):
    dynamics = random_dynamics(causal=causal).double()
    vectors = torch.randn(1, 6, 3, 10, dtype=torch.double)
    other_end = torch.cat([vectors[:, :5], vectors[:, 5:] + 1], 1)

    def first_predictions(clip):
        return dynamics(Slots.from_vectors(clip), clip.new_zeros(1, 6, 3, 4))[0].vectors[:, :5]

    assert torch.allclose(first_predictions(vectors), first_predictions(other_end)) == causal


def test_the_published_rollout_forgets_what_leaves_its_window():
    dynamics = random_dynamics(causal=False, window=3)
    history = random_history(3)
    actions = torch.randn(1, 2, 4, 4)
    imagined = Imagination(dynamics, history)(actions)

    window = Slots.cat([history[:, 1:], imagined[:, :1]], 1)
    taken = torch.cat([dynamics.infer_actions(history)[:, 1:], actions], 1)
    assert_same_slots(imagined[:, 1], dynamics(window, taken)[0][:, -1])


def test_an_absent_action_is_not_a_zero_action():
    dynamics = random_dynamics()
    history = random_history(1)
    zero = dynamics(history, torch.zeros(1, 1, 4, 4))[0].vectors
    absent = dynamics(history, torch.full((1, 1, 4, 4), math.nan))[0].vectors
    assert absent.isfinite().all()
    assert not torch.allclose(zero, absent)


def test_slots_are_interchangeable_and_those_out_of_sight_have_no_effect():
    dynamics = random_dynamics().double()
    history = random_history(5, dtype=torch.double)
    actions = torch.randn(1, 5, 4, 4, dtype=torch.double)
    order = [2, 0, 3, 1]
    expected = dynamics(history, actions)[0][:, :, order]

    noise = history.with_vectors(torch.randn_like(history.vectors))
    shuffled = history.where(history.visible, noise)[:, :, order]
    predictions, _ = dynamics(shuffled, actions[:, :, order])
    assert_same_slots(predictions[shuffled.visible], expected[shuffled.visible], atol=1e-7)


def test_a_reach_beyond_the_training_length_is_refused():
    with pytest.raises(WorldModelError, match="exceeds the window"):
        DynamicsConfig(depth=4, band=4, window=14)
