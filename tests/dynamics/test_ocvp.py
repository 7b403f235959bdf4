import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from worldmodel import WorldModelError
from worldmodel.dynamics.block import Block, Memory
from worldmodel.dynamics.config import DynamicsConfig
from worldmodel.dynamics.ocvp import OCVP, observed_actions
from worldmodel.dynamics.rollout import Rollout


def random_model(seed=0, **settings):
    torch.manual_seed(seed)
    model = OCVP(DynamicsConfig(slot_width=10, width=16, hidden=16, **settings)).double().eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return model


def random_clip(length, count=4):
    active = torch.rand(length, count) < 0.8
    active[:, 0] = True
    return torch.randn(length, count, 10, dtype=torch.double), active


@given(seed=st.integers(0, 99), context=st.integers(1, 18), band=st.integers(1, 4), depth=st.integers(1, 3))
def test_cached_rollout_equals_full_sequence_passes_in_values_and_gradients(seed, context, band, depth):
    model = random_model(seed, band=band, depth=depth)
    slots, active = random_clip(context)
    driven = torch.tensor([True, True, False, True])
    actions = torch.randn(3, 5, 4, 4, dtype=torch.double, requires_grad=True)
    given_actions = actions.masked_fill(~driven[:, None], math.nan)
    cached = Rollout(model, slots, active, driven)(given_actions)

    sequence, shown = slots.expand(3, -1, -1, -1), active.expand(3, -1, -1)
    taken = observed_actions(sequence, shown).masked_fill(~driven[:, None], math.nan)
    for action in given_actions.split(1, 1):
        taken = torch.cat([taken, action], 1)
        sequence = torch.cat([sequence, model(sequence, shown, taken)[0][:, -1:]], 1)
        shown = torch.cat([shown, shown[:, -1:]], 1)
    full = sequence[:, context:]

    torch.testing.assert_close(cached, full)
    inputs, probe = [actions, *model.parameters()], torch.randn_like(full)
    ours, theirs = (torch.autograd.grad((out * probe).sum(), inputs, retain_graph=True) for out in (cached, full))
    assert ours[0].abs().sum() > 0
    torch.testing.assert_close(ours, theirs)


def test_banded_attention_equals_masked_dense_attention():
    block, (q, k, v) = Block(8, 2, 8, band=3, code_width=3), torch.randn(3, 7, 1, 1, 2, 4)
    torch.nn.init.normal_(block.lag_bias)
    before_start = (torch.arange(7) < torch.arange(3)[:, None])[..., None, None, None]
    blank = (torch.zeros(1, 1, 2, 4),) * 2
    banded = block._banded(q, k, v, -1e4 * before_start, Memory(blank, blank))[0]
    lag = torch.arange(7)[:, None] - torch.arange(7)
    bias = block.lag_bias[:, 0, 0, 0].T[:, lag.clamp(0, 2)].masked_fill((lag < 0) | (lag > 2), -math.inf)
    dense = torch.nn.functional.scaled_dot_product_attention(*(x[:, 0, 0].transpose(0, 1) for x in (q, k, v)), bias)
    torch.testing.assert_close(banded[:, 0, 0], dense.transpose(0, 1))


@pytest.mark.parametrize("causal", [True, False])
def test_only_the_published_form_sees_later_frames(causal):
    model, slots = random_model(causal=causal), torch.randn(1, 6, 3, 10, dtype=torch.double)
    active, actions = torch.ones(1, 6, 3, dtype=torch.bool), slots.new_zeros(1, 6, 3, 4)
    changed = torch.cat([slots[:, :5], slots[:, 5:] + 1], 1)
    first, second = (model(clip, active, actions)[0][:, :5] for clip in (slots, changed))
    assert torch.allclose(first, second) == causal


def test_the_published_rollout_forgets_what_leaves_its_window():
    model, (slots, active) = random_model(causal=False, window=3), random_clip(3)
    actions, driven = torch.randn(1, 2, 4, 4, dtype=torch.double), torch.ones(4, dtype=torch.bool)
    both = Rollout(model, slots, active, driven)(actions)[0]
    window, shown = torch.cat([slots[1:], both[:1]])[None], torch.cat([active[1:], active[-1:]])[None]
    taken = torch.cat([observed_actions(slots[None], active[None])[:, 1:], actions], 1)
    torch.testing.assert_close(both[1], model(window, shown, taken)[0][0, -1])


def test_an_absent_action_is_not_a_zero_action():
    model, (slots, active) = random_model(), random_clip(1)
    zero, absent = (model(slots[None], active[None], slots.new_full((1, 1, 4, 4), v))[0] for v in (0, math.nan))
    assert absent.isfinite().all()
    assert not torch.allclose(zero, absent)


def test_slots_are_interchangeable_and_inactive_ones_have_no_effect():
    model, (slots, active) = random_model(), random_clip(5)
    actions, order = torch.randn(1, 5, 4, 4, dtype=torch.double), [2, 0, 3, 1]
    expected = model(slots[None], active[None], actions)[0][0]
    scrambled = torch.where(active[..., None], slots, torch.randn_like(slots))
    result = model(scrambled[None, :, order], active[None, :, order], actions[:, :, order])[0][0]
    torch.testing.assert_close(result[active[:, order]], expected[:, order][active[:, order]])


def test_a_reach_beyond_the_training_length_is_refused():
    with pytest.raises(WorldModelError, match="exceeds the window"):
        DynamicsConfig(depth=4, band=4, window=14)


def test_rough_rollouts_stay_within_a_tenth_of_a_pixel(model, seen):
    rollout = Rollout(model.dynamics, seen.slots, seen.active, torch.ones(16, dtype=torch.bool))
    actions = 0.03 * torch.randn(400, 10, 16, 4, generator=torch.Generator().manual_seed(0))
    assert 64 * (rollout(actions, rough=True) - rollout(actions))[..., -4:-2].abs().mean() < 0.1
