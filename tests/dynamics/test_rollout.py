import pytest
import torch
from random_models import assert_same_slots, random_dynamics, random_history

from worldmodel import Slots, WorldModelError
from worldmodel.dynamics.rollout import Imagination

KINDS = {"ocvp": {}, "windowed": {"causal": False}, "ode": {"continuous": True}, "contact": {"contact_width": 8}}


@pytest.mark.parametrize("kind", KINDS)
def test_candidates_that_share_a_history_do_not_affect_each_other(kind):
    imagination = Imagination(random_dynamics(spread=0.1, **KINDS[kind]), random_history(4))
    actions = 0.1 * torch.randn(3, 4, 4, 4)
    assert_same_slots(imagination(actions), Slots.cat([imagination(own) for own in actions.split(1)]), atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_a_slot_that_never_shows_stays_as_it_is(kind):
    history = random_history(4)
    history.visible[..., 2] = False
    future = Imagination(random_dynamics(**KINDS[kind]), history)(torch.randn(2, 3, 4, 4))
    assert (future.vectors[:, :, 2] == history.vectors[0, -1, 2]).all()
    assert not future.visible[:, :, 2].any()


def test_a_rollout_that_would_not_fit_in_memory_is_refused():
    actions = torch.zeros(1, 1, 4, 4).expand(10**6, 200, -1, -1)
    with pytest.raises(WorldModelError, match="would need 96 GB"):
        Imagination(random_dynamics(), random_history(2))(actions)


@torch.no_grad()
def test_rough_rollouts_stay_within_a_tenth_of_a_pixel(model, seen):
    imagination = Imagination(model.dynamics, seen.slots[None])
    actions = 0.03 * torch.randn(400, 10, seen.slots.shape[-1], 4, generator=torch.Generator().manual_seed(0))
    errors = imagination(actions, rough=True).centres - imagination(actions).centres
    assert 64 * errors.abs().mean() < 0.1
