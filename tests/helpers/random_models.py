"""Small dynamics models with random weights, and random slots for them."""

import torch

from worldmodel import Slots
from worldmodel.dynamics import DynamicsConfig, build_dynamics
from worldmodel.slots import POSE


def scrambled(module, spread=0.1, seed=0):
    """Give every parameter a random value, so that heads which start at zero count too."""
    torch.manual_seed(seed)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=spread)
    return module.eval()


def random_dynamics(seed=0, spread=0.2, **settings):
    """By default, OCVP for slots of 10 values."""
    config = DynamicsConfig(**{"slot_width": 10, "width": 16, "hidden": 16} | settings)
    return scrambled(build_dynamics(config), spread, seed)


def random_history(length, count=4, batch=1, dtype=torch.float32):
    """Slots (B, T, K) of 10 values. The background always shows, and each object mostly does."""
    visible = torch.rand(batch, length, count) < 0.8
    visible[..., 0] = True
    return Slots.from_vectors(torch.randn(batch, length, count, 6 + POSE, dtype=dtype), visible)


def assert_same_slots(slots, expected, atol=1e-5):
    torch.testing.assert_close(slots.vectors, expected.vectors, atol=atol, rtol=0)
    assert torch.equal(slots.visible, expected.visible)
    assert torch.equal(slots.held, expected.held)
