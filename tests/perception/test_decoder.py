"""The decoder that draws slots from their poses alone."""

import numpy as np
import pytest
import torch

from worldmodel import Slots
from worldmodel.perception.decoder import ShapeDecoder
from worldmodel.perception.shape import measure_masks
from worldmodel.slots import SHAPED_POSE, WHOLE_IMAGE

Y, X = np.mgrid[:128, :128]


def overlap(mask, other):
    return (mask & other).sum() / (mask | other).sum()


def ellipse_slots():
    """The background, and an ellipse at 95.5, 47.5 px whose half-axes are 24 and 8 px."""
    return Slots.from_vectors(torch.tensor([WHOLE_IMAGE, [0.5, -0.25, np.log(12 / 64), np.log(4 / 64)]]).float())


def test_a_position_stream_is_drawn_as_its_ellipse():
    truth = np.hypot((X - 95.5) / 24, (Y - 47.5) / 8) < 1
    assert overlap(ShapeDecoder().masks(ellipse_slots()).numpy() == 1, truth) > 0.99


def test_a_slot_that_is_out_of_sight_is_not_drawn():
    assert not ShapeDecoder().masks(ellipse_slots().replace(visible=torch.tensor([True, False]))).any()


@pytest.mark.parametrize("lobes", [2, 3, 4])
def test_shape_moments_bend_the_outline_towards_the_shape_that_was_measured(lobes):
    offsets = X - 60 + 1j * (Y - 70)
    truth = np.abs(offsets) < 25 * (1 + 0.15 * np.cos(lobes * (np.angle(offsets) - 0.4)))
    poses = measure_masks(np.zeros((128, 128, 3), np.uint8), truth.astype(np.uint8), 2).poses
    slots = Slots.from_vectors(torch.from_numpy(poses), pose_width=SHAPED_POSE)

    bent = ShapeDecoder().masks(slots).numpy() == 1
    disc = ShapeDecoder().masks(slots.replace(pose=slots.pose[:, -4:])).numpy() == 1
    assert overlap(disc, truth) < 0.85 < 0.93 < overlap(bent, truth)
