from itertools import permutations

import numpy as np
import pytest
from color_encoders import grey_table_encoder
from hypothesis import given
from hypothesis import strategies as st

from worldmodel import WorldModel
from worldmodel.control.goals import to_input
from worldmodel.control.matching import match_goal, objects_in_goal, pair_with_points
from worldmodel.inputs import as_clips


@given(seed=st.integers(0, 1000), count=st.integers(1, 5))
def test_the_pairing_with_points_is_the_best_of_all_orders(seed, count):
    centres, points = np.random.default_rng(seed).uniform(0, 128, (2, count, 2))
    rows, columns = pair_with_points(centres, points)
    best = min(np.square(centres - points[list(order)]).sum() for order in permutations(range(count)))
    assert np.square(centres[rows] - points[columns]).sum() == pytest.approx(best)


def matched(image, goal):
    """The slots that a goal image gives a target, and their targets in the image's pixels."""
    encoder = grey_table_encoder()
    tracker = WorldModel(encoder).tracker()
    seen = tracker.observe(as_clips(image[None, None]))[0, 0]

    def look(other):
        shown = objects_in_goal(tracker, seen, other)
        return encoder.describe(shown.slots[shown.is_object])

    ids = seen.is_object.nonzero()[:, 0]
    targets = match_goal(goal, encoder.describe(seen.slots[ids]), ids, (224, 224), look)
    return targets.ids.tolist(), to_input(targets.points.numpy(), (224, 224))


def test_goal_objects_are_matched_by_appearance_even_where_they_touch(discs):
    ids, points = matched(discs([(40, 40), (120, 40), (190, 40)]), discs([(150, 150), (122, 150)]))
    assert ids == [1, 2]
    assert np.allclose(points, [(150, 150), (122, 150)], atol=0.3)


def test_look_alikes_take_the_nearest_goals(discs):
    def twins(first, second):
        return np.where(np.arange(224)[:, None] < 112, discs([first]), discs([second]))

    _, points = matched(twins((40, 40), (180, 60)), twins((60, 190), (170, 150)))
    assert np.allclose(points, [(60, 190), (170, 150)], atol=0.3)
