"""The cycle objectives, VideoSAUR's loss and the random choice of patches."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from small_encoders import ENCODERS, small

from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.transition import BACKWARD, FORWARD
from worldmodel.training.objectives.slot_losses import paired, similarity_targets


def clocks(perception):
    return [value for name, value in perception.named_parameters() if name.endswith((".table", ".direction"))]


@pytest.mark.parametrize("cycle", ["none", "icc", "ecc", "hungarian", "ncr"])
@pytest.mark.parametrize("encoder", ["compact", "compact-randsfq", "isee", "smoothsa"])
def test_only_a_cycle_objective_trains_the_backward_time_embedding(encoder, cycle):
    perception, objective, batch = small(f"encoder={encoder} cycle={cycle}")
    terms = objective(*batch)
    assert ("backward_reconstruction" in terms, "cycle" in terms) == (
        cycle in ("icc", "ncr"),
        cycle in ("ecc", "hungarian"),
    )
    sum(terms.values()).backward()
    assert all(weight.grad.isfinite().all() for weight in perception.parameters() if weight.grad is not None)
    used = sum(clock.grad.flatten(1).abs().sum(1) for clock in clocks(perception)) > 0
    assert used.tolist() == [True, cycle != "none"]


@pytest.mark.parametrize("encoder", ["isee", "slotcontrast"])
def test_icc_is_chained_to_the_forward_stream_but_sends_it_no_gradient(encoder):
    for cycle, chained in {"icc": True, "ncr": False}.items():
        perception, objective, batch = small(f"encoder={encoder} cycle={cycle} training.encoder_loss.patches=64")
        before = objective(*batch)["backward_reconstruction"]
        (gradient,) = torch.autograd.grad(before, clocks(perception))
        assert (bool(gradient[FORWARD].any()), bool(gradient[BACKWARD].any())) == (False, True)
        clocks(perception)[0].data[FORWARD].normal_(std=3)
        assert (abs(objective(*batch)["backward_reconstruction"] - before) > 2e-6) == chained


@pytest.mark.parametrize("encoder", [name for name in ENCODERS if name.endswith("randsfq")])
def test_inference_does_not_touch_the_backward_stream(encoder):
    perception, objective, batch = small(f"encoder={encoder}")
    expected = objective.eval().trajectory(*batch).slots
    for clock in clocks(perception):
        clock.data[BACKWARD] = torch.nan
    assert torch.equal(objective.trajectory(*batch).slots, expected)


def test_hungarian_ecc_forgives_a_change_of_order_and_plain_ecc_does_not():
    torch.manual_seed(0)
    slots, active, order = torch.randn(2, 4, 5, 8), torch.rand(2, 4, 5) < 0.7, [0, 3, 1, 4, 2]
    active[..., 0] = True
    forward, backward = Trajectory(slots, active, slots), Trajectory(slots[:, :-1, order], active[:, :-1, order], slots)
    ours, theirs = paired(forward, backward, match=True)
    assert torch.equal(ours, theirs)
    assert len(ours) == active[:, :-1, 1:].sum()
    assert not torch.allclose(*paired(forward, backward, match=False))


def test_similarity_targets_follow_videosaurs_equation():
    now, later = np.random.default_rng(0).normal(size=(2, 12, 5))
    cosines = now @ later.T / np.outer(np.linalg.norm(now, axis=1), np.linalg.norm(later, axis=1))
    expected = softmax(np.where(cosines >= 0, cosines / 0.25, -np.inf), 1)
    np.testing.assert_allclose(similarity_targets(torch.tensor(now), torch.tensor(later), 0.25), expected, atol=1e-6)


@pytest.mark.parametrize("encoder", ["compact", "videosaur"])
def test_an_untrained_similarity_head_scores_as_a_uniform_guess(encoder):
    _, objective, batch = small(f"encoder={encoder} training.encoder_loss.similarity=0.1")
    for weight in objective.similarity.parameters():
        torch.nn.init.zeros_(weight)
    terms = objective(*batch)
    assert [terms[name].item() for name in ("similarity", "backward_similarity")] == pytest.approx(
        [0.1 * np.log(64)] * 2
    )


@torch.no_grad()
def test_a_random_choice_of_patches_gives_the_full_loss_in_expectation():
    _, objective, (features,) = small("encoder=isee cycle=none training.encoder_loss.patches=64", frames=2)
    features *= torch.linspace(0, 4, 64)[:, None]
    full, objective.weights.patches = objective(features)["reconstruction"], 8
    draws = torch.stack([objective(features)["reconstruction"] for _ in range(150)])
    assert 0 < abs(draws.mean() - full) < 3 * draws.std() / 150**0.5 < 0.1 * full
