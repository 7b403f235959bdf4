"""Under autocast, every objective that trains in mixed precision gives the terms and the gradient of 32 bits."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from rank_gradients import cases

from worldmodel.frames import MASK_SIZE, resize
from worldmodel.training.config import EncoderLoss, Schedule
from worldmodel.training.loop import fit
from worldmodel.training.objectives.foreground import ForegroundObjective
from worldmodel.training.objectives.isee import ISEEObjective

CPU = torch.device("cpu")


def step(objective, batch, mixed):
    """The terms and the flat gradient of one seeded step."""
    torch.manual_seed(0)
    objective.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        terms = objective(*batch)
    sum(terms.values()).backward()
    gradient = torch.cat([weight.grad.flatten() for weight in objective.parameters() if weight.grad is not None])
    return {name: term.item() for name, term in terms.items()}, gradient


def assert_same_in_mixed_precision(objective, batch, name="", gradient_error=0.03):
    """Each term is checked alone, so that a small one cannot hide in the sum."""
    exact_terms, exact_gradient = step(objective, batch, mixed=False)
    terms, gradient = step(objective, batch, mixed=True)
    assert terms == pytest.approx(exact_terms, rel=0.02, abs=3e-4), name
    assert (gradient - exact_gradient).norm() < gradient_error * exact_gradient.norm(), name


@pytest.fixture(scope="module")
def frames(model, tabletop):
    """Backbone features, pixels and owners of four frames. The true masks stand in for copy-paste's."""
    images = tabletop.frames[8:12]
    nearest = np.linspace(0, images.shape[1] - 1, MASK_SIZE).round().astype(int)
    owners = tabletop.masks[8:12][:, nearest][:, :, nearest]
    return (
        model.encoder.backbone()(torch.from_numpy(images)),
        torch.from_numpy(resize(images, MASK_SIZE)),
        torch.from_numpy(owners),
    )


@pytest.fixture
def encoder(model):
    """A trained encoder: its offsets and keys nearly agree within an object, which is where precision is lost."""
    return deepcopy(model.encoder).requires_grad_()


@pytest.fixture
def foreground(encoder, frames):
    features, pixels, owners = frames
    batch = [features[:1], pixels[:1], owners[:1], encoder.reducer(features[1:]), pixels[1:], owners[1:]]
    return ForegroundObjective(encoder.reducer, encoder.foreground).train(), batch


def test_the_encoders_and_the_dynamics_objectives():
    for name, objective, batch in cases():
        assert_same_in_mixed_precision(objective, batch, name)


def test_the_trained_encoders_objective(encoder, frames):
    features, pixels, _ = frames
    objective = ISEEObjective(encoder.slot_module, encoder.decoder, EncoderLoss(), features.shape[1])
    assert_same_in_mixed_precision(objective, [part[None] for part in encoder.clip_grid(features, pixels)])


def test_the_trained_foreground_networks_objective(foreground):
    # Its convolutions run in bfloat16, and at trained weights the gradient is small beside their rounding.
    assert_same_in_mixed_precision(*foreground, gradient_error=0.2)


@pytest.mark.parametrize(("precision", "dtype"), [("no", torch.float32), ("bf16", torch.bfloat16)])
@pytest.mark.parametrize("native", [False, True])
def test_the_foreground_network_trains_in_the_precision_that_is_set(
    foreground, precision, dtype, native, tmp_path, monkeypatch
):
    monkeypatch.setattr("worldmodel.perception.encoders.isee.foreground.native_bfloat16", lambda: native)
    objective, batch = foreground
    dtypes = []
    objective.figure.coarse.register_forward_hook(lambda module, inputs, output: dtypes.append(output.dtype))
    fit(objective, lambda rng, size: batch, Schedule(steps=1), tmp_path, 0, CPU, precision)
    assert dtypes[0] == dtype
