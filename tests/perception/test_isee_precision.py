"""The default encoder's small differences of large terms, against float64, with and without autocast."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_t

from worldmodel.perception.encoders.isee.color_model import color_likelihood, updated_color_model
from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.grid import log_colour, make_grid
from worldmodel.perception.encoders.isee.offsets import consensus, offset_affinity
from worldmodel.perception.encoders.isee.refine import refine
from worldmodel.slots import extents


@pytest.fixture(params=[None, torch.bfloat16, torch.float16], autouse=True)
def precision(request):
    torch.manual_seed(0)
    with torch.autocast("cpu", request.param, enabled=request.param is not None):
        yield


@pytest.fixture
def corner():
    """The grid, pixels, regions and offsets of a small square far from the centre, where moments nearly cancel."""
    regions = torch.zeros(1, 128, 128, dtype=torch.long)
    regions[0, 116:124, 116:124] = 1
    pixels = (torch.tensor([230, 200, 40]) + 20 * torch.randn(1, 128, 128, 3)).clamp(0, 255)
    offsets = torch.zeros(1, 128, 128, 9)
    return make_grid(torch.zeros(1, 256, 1), pixels, regions, offsets), pixels, regions, offsets


def test_the_offset_affinity_follows_its_equation():
    offsets = torch.cat([0.9 + 0.05 * torch.randn(50, 2), -3.5 + 0.1 * torch.randn(50, 7)], -1)
    exact = offsets.double().numpy()
    variances = np.add.outer(np.exp(2 * exact[:, 2]), np.exp(2 * exact[:, 2]))
    centres = cdist(exact[:, :2], exact[:, :2], "sqeuclidean")
    embeddings = cdist(exact[:, 2:], exact[:, 2:], "sqeuclidean")
    affinity = offset_affinity(offsets, offsets)
    np.testing.assert_allclose(affinity, 6 - 4 * np.log1p(4 * centres / variances + 2 * embeddings), atol=0.02)


def test_identical_offsets_have_the_highest_affinity_even_if_they_come_in_16_bits():
    offsets = torch.cat([2 * torch.rand(50, 2) - 1, -3.5 + torch.rand(50, 7)], -1).bfloat16()
    np.testing.assert_allclose(offset_affinity(offsets, offsets).diagonal(), 6, atol=0.02)


def test_the_consensus_of_a_slot_that_straddles_two_objects_is_the_larger_ones_offsets():
    offsets = F.pad(torch.tensor([[0.61, 0.83, -3.5]] * 7 + [[0.91, 0.83, -3.5]] * 3), (0, 6))
    np.testing.assert_allclose(consensus(torch.ones(1, 10), offsets)[0], offsets[0], atol=5e-4)


def test_a_small_objects_extent_is_exact_from_attention_and_from_its_mask(corner):
    grid, pixels, regions, offsets = corner
    attention = torch.stack([1 - grid.mass, grid.mass], 1)
    _, from_attention = Corrector.read(attention, grid.colour, grid)
    _, from_mask = refine(attention[0], grid._make(part[0] for part in grid), pixels[0], regions[0], offsets[0])
    expected = np.sqrt(np.var(np.arange(8) / 64) + 1e-4)
    np.testing.assert_allclose(extents(torch.stack([from_attention[0, 1], from_mask[1]])), expected, rtol=1e-3)


def test_the_colour_likelihood_is_a_students_t_density_up_to_a_constant(corner):
    cells, _ = corner[0].on_foreground()
    color_model = updated_color_model(torch.zeros(1, 1, 4, 4), torch.ones_like(cells.mass[:, None]), cells)
    colours = log_colour(cells.colour[0]).double().numpy()
    covariance = np.cov(colours.T, bias=True) + 0.05**2 * np.eye(3) + 0.15**2
    density = multivariate_t(colours.mean(0), covariance, df=4)
    score_at_mean = -0.5 * np.linalg.slogdet(covariance)[1] - 2

    redder = cells._replace(cells=cells.cells + F.pad(torch.tensor([0.8, 0, 0]), (5, 9)))
    fall = density.logpdf(colours.mean(0)) - density.logpdf(log_colour(redder.colour[0]).numpy())
    np.testing.assert_allclose(color_likelihood(color_model, redder)[0, 0], score_at_mean - fall, atol=0.02)
