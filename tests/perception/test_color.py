"""The colour encoder and its background model."""

import numpy as np
import torch
from color_encoders import grey_table_encoder, pixel_centres
from hypothesis import given
from hypothesis import strategies as st

from worldmodel import WorldModel
from worldmodel.perception.encoders.color.background import CONTRAST, BackgroundModel


def fitted_background(frames):
    background = BackgroundModel(64)
    background.fit(np.array(frames, np.uint8))
    return background


def test_the_background_follows_the_light_and_sees_past_a_resting_object():
    rng = np.random.default_rng(0)
    frames = []
    for index in range(60):
        frame = np.ones((64, 64, 3)) * rng.uniform(120, 250, 3)
        frame[:, :10] *= 0.5
        left = 30 if index % 5 else 45
        frame[20:28, left : left + 8] = (255, 0, 0)
        frames.append(frame.round())

    empty = np.full((64, 64, 3), (140, 240, 200), np.uint8)
    empty[:, :10] //= 2
    assert np.abs(fitted_background(frames).empty_scene(empty).astype(int) - empty).max() < CONTRAST / 2


def test_a_floor_of_two_equal_tones_is_all_background():
    """The median colour flips between the tones, whichever the object covers less of."""
    floor = np.full((64, 64, 3), 150, np.uint8)
    floor[:32] = 235
    frames = np.stack([floor] * 30)
    for index, frame in enumerate(frames):
        top = index % 6 * 10
        left = index // 6 * 12
        frame[top : top + 10, left : left + 12] = 0 if index % 3 else 255

    background = fitted_background(frames)
    assert all(np.array_equal(background.empty_scene(frame), floor) for frame in frames)


def encoded(images):
    """The slots (T, K) of one clip."""
    return WorldModel(grey_table_encoder()).encode(np.stack(images)[None])[0]


@given(seed=st.integers(0, 1000))
def test_slots_keep_their_objects_through_contact(discs, seed):
    middle = np.random.default_rng(seed).uniform(90, 130, 2)
    spreads = np.array([50, 35, 16.2, 16.2, 16.2, 40])  # At 16.2 the three discs touch.
    angles = 0.3 * np.arange(6)[:, None] + 2 * np.pi * np.arange(3) / 3
    truth = middle + spreads[:, None, None] * np.stack([np.cos(angles), np.sin(angles)], -1)

    slots = encoded([discs(centres) for centres in truth])
    assert slots.visible.sum(1).tolist() == [3] * 6
    found = pixel_centres(slots[:, slots.visible[0]])
    order = np.linalg.norm(truth[0, :, None] - found[0], axis=-1).argmin(1)
    assert np.abs(found[:, order] - truth).max() < 0.3


def test_objects_that_start_together_part_and_a_hidden_one_returns(discs):
    scenes = [[(60, 60), (87, 60)], [(50, 60), (100, 60)], [(50, 60)], [(50, 60), (180, 190)]]
    slots = encoded([discs(centres) for centres in scenes])
    assert slots.visible.sum(1).tolist() == [1, 2, 1, 2]
    assert torch.equal(slots.visible[3], slots.visible[1])
    assert torch.allclose(slots.appearance[3], slots.appearance[1], atol=0.01)
