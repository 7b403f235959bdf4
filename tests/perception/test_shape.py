import cv2
import numpy as np
import pytest
import torch
from color_encoders import pixel_centres
from hypothesis import given
from hypothesis import strategies as st

from worldmodel import Slots
from worldmodel.perception.shape import best_rotation, measure_masks, rotate_moments
from worldmodel.slots import SHAPED_POSE

TEE = np.array([-30 - 20j, 30 - 20j, 30 - 5j, 8 - 5j, 8 + 40j, -8 + 40j, -8 - 5j, -30 - 5j])


def regular_polygon(sides):
    return 30 * np.exp(2j * np.pi * np.arange(sides) / sides)


def measured(corners):
    """The slot of a polygon whose corners are given as complex numbers, in pixels."""
    mask = np.zeros((224, 224), np.uint8)
    sixteenths = (16 * np.stack([corners.real, corners.imag], -1)).round().astype(np.int32)
    cv2.fillPoly(mask, [sixteenths], 1, shift=4)
    poses = measure_masks(np.zeros((224, 224, 3), np.uint8), mask, 2).poses
    return Slots.from_vectors(torch.from_numpy(poses[1]), pose_width=SHAPED_POSE)


def test_a_disc_has_its_centre_half_its_radius_as_extents_and_no_moments():
    disc = measured(regular_polygon(60) + 70 + 120j)
    assert pixel_centres(disc) == pytest.approx([70, 120], abs=0.1)
    assert (112 * disc.extents).tolist() == pytest.approx([15, 15], abs=0.4)
    assert disc.moments.abs().max() < 0.02


@given(angle=st.floats(-3, 3))
def test_the_moments_give_a_shapes_angle(angle):
    upright = measured(TEE + 112 + 112j)
    tilted = measured(TEE * np.exp(1j * angle) + 90 + 120j)
    found, clarity = best_rotation(upright, tilted)
    assert found == pytest.approx(angle, abs=0.04)
    assert clarity == 1
    assert torch.allclose(rotate_moments(upright.moments, torch.tensor(angle)), tilted.moments, atol=0.07)


def test_a_square_turns_the_short_way():
    square = regular_polygon(4)
    found, _ = best_rotation(measured(square + 99 + 99j), measured(square * np.exp(1.4j) + 99 + 99j))
    assert found == pytest.approx(1.4 - np.pi / 2, abs=0.04)


def test_a_disc_has_no_angle():
    disc = regular_polygon(60)
    _, clarity = best_rotation(measured(disc + 99 + 99j), measured(disc + 70.3 + 80.6j))
    assert clarity == 0
