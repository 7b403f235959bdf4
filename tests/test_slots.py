import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from random_models import assert_same_slots, random_history

from worldmodel import Slots, WorldModelError
from worldmodel.slots import SHAPED_POSE, from_pixels, to_pixels


@pytest.fixture
def slots():
    torch.manual_seed(0)
    return random_history(length=3, count=4, batch=2)


@pytest.mark.parametrize("index", [1, (slice(None), -1), (..., slice(1, None)), (None,), (0, 0, [2, 1]), (..., 0)])
def test_indexing_applies_to_the_leading_axes(slots, index):
    numbers = torch.arange(24).view(2, 3, 4)[index]
    chosen = slots[index]
    assert chosen.shape == numbers.shape
    assert torch.equal(chosen.vectors, slots.vectors.flatten(0, 2)[numbers])
    assert torch.equal(chosen.visible, slots.visible.flatten()[numbers])


@pytest.mark.parametrize("dim", [0, 1, 2, -1, -2])
def test_joining_applies_to_the_leading_axes(slots, dim):
    for join, join_tensors in ((Slots.cat, torch.cat), (Slots.stack, torch.stack)):
        joined = join([slots, slots], dim)
        assert torch.equal(joined.visible, join_tensors([slots.visible] * 2, dim))
        assert torch.equal(joined.pose[..., 1], join_tensors([slots.pose[..., 1]] * 2, dim))


def test_the_pose_ends_in_the_centre_and_the_log_extents():
    plain = Slots.from_vectors(torch.tensor([[9, 0.1, 0.2, math.log(0.3), math.log(0.4)]]))
    assert plain.appearance.tolist() == [[9]]
    assert plain.centres[0].tolist() == pytest.approx([0.1, 0.2])
    assert plain.radii.tolist() == pytest.approx([0.5])
    assert not plain.has_shape
    assert not plain.moments.any()

    shaped = Slots.from_vectors(torch.arange(21.0)[None], pose_width=SHAPED_POSE + 1)
    assert shaped.orientation.tolist() == [1]
    assert shaped.moments.tolist() == [list(range(3, 17))]
    assert shaped.centres.tolist() == [[17, 18]]


def test_new_centres_change_nothing_else_and_repeat_a_batch_of_one(slots):
    moved = slots[:1].with_centres(torch.ones(5, 3, 4, 2))
    assert moved.shape == (5, 3, 4)
    assert (moved.centres == 1).all()
    assert_same_slots(moved[-1].with_centres(slots[0].centres), slots[0], atol=0)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Slots.from_vectors(torch.zeros(4, 3)),
        lambda: Slots.from_vectors(torch.zeros(4, 8), pose_width=6),
        lambda: Slots.from_vectors(torch.zeros(4, 8), torch.ones(4)),
        lambda: Slots.from_vectors(torch.zeros(4, 8), torch.ones(3, dtype=torch.bool)),
    ],
)
def test_tensors_that_do_not_fit_together_are_refused(build):
    with pytest.raises(WorldModelError):
        build()


@given(width=st.integers(1, 4000), height=st.integers(1, 4000))
def test_coordinates_run_between_the_images_edges(width, height):
    corners = torch.tensor([[-1.0, -1], [1, 1]])
    pixels = to_pixels(corners, width, height)
    assert pixels.tolist() == [[-0.5, -0.5], [width - 0.5, height - 0.5]]
    torch.testing.assert_close(from_pixels(pixels, width, height), corners)
