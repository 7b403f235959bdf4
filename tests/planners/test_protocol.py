import pytest
import torch
from planning_problems import bowl, seeded


def draw_noise(smoothness=0, mirrored=False, count=4000):
    """Unit noise (count, 12, 2), far from any bound."""
    problem = bowl(torch.zeros(12, 2), low=-100.0, high=100.0)
    return problem.around(problem.start, problem.scale, count, seeded(), smoothness, mirrored)


def correlation_between_steps(noise):
    return (noise[:, 1:] * noise[:, :-1]).mean()


def test_white_noise_is_uncorrelated_in_time():
    assert abs(correlation_between_steps(draw_noise())) < 0.03


def test_smooth_noise_keeps_its_variance_and_is_correlated_only_in_time():
    noise = draw_noise(smoothness=2)
    assert torch.allclose(noise.std(0), torch.ones(12, 2), atol=0.06)
    assert correlation_between_steps(noise) > 0.8
    assert abs((noise[..., 0] * noise[..., 1]).mean()) < 0.05


def test_mirrored_samples_are_the_mean_and_opposite_pairs():
    mean, first, second = draw_noise(mirrored=True, count=3)
    assert not mean.any()
    assert first.any()
    assert torch.equal(first, -second)


def test_swapped_bounds_are_refused():
    with pytest.raises(ValueError, match="lower bound"):
        bowl(torch.zeros(1, 1), low=1.0, high=-1.0)
