import format1
import numpy as np
import pytest
import torch
from color_encoders import grey_table_encoder, pixel_centres
from random_models import assert_same_slots

from worldmodel import Slots, WorldModel
from worldmodel.inputs import as_clips


@pytest.fixture(params=["default", "published", "color"])
def any_model(request, model, tmp_path):
    if request.param == "published":
        return WorldModel.load(format1.write_folder(tmp_path, "published"), "cpu")
    return model if request.param == "default" else WorldModel(grey_table_encoder())


@pytest.fixture
def passing(discs):
    """One clip (1, 5, H, W, 3), in which a disc passes over another."""
    return as_clips(np.stack([discs([(112, 100), (72 + 20 * step, 100)]) for step in range(5)])[None])


@torch.no_grad()
def test_a_clip_in_pieces_gives_the_same_slots_and_another_image_does_not_disturb_it(any_model, passing, discs):
    whole = any_model.tracker().observe(passing)
    tracker = any_model.tracker()
    first = tracker.observe(passing[:, :2])
    tracker.elsewhere(torch.from_numpy(discs([(30, 30), (190, 190), (60, 160)])))
    second = tracker.observe(passing[:, 2:])
    assert_same_slots(Slots.cat([first.slots, second.slots], 1), whole.slots, atol=1e-3)


def test_a_covered_object_is_held_where_it_was_and_comes_back_to_its_slot(discs):
    path = [40, 60, 80, 112, 112, 150]
    frames = np.stack([discs([(112, 100), (x, 100)]) for x in path])
    seen = WorldModel(grey_table_encoder()).observe(frames)
    slot = int(seen.masks[0, 100, 112])
    assert seen.slots.held[:, slot].tolist() == [False, False, False, True, True, False]
    assert seen.is_object[:, slot].all()
    assert seen.masks[-1, 100, 112] == slot
    assert np.abs(pixel_centres(seen)[:, slot] - [112, 100]).max() < 1
