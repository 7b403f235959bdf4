import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from worldmodel.envs.scenes import film
from worldmodel.evaluation.identity import hota, occluded_objects
from worldmodel.evaluation.occlusions import Occlusion, Target, box, choose, find_occlusions
from worldmodel.evaluation.permanence import INCLUSIVE, hits, occlusion_scores
from worldmodel.evaluation.probe import within_object_r2
from worldmodel.evaluation.segmentation import box_overlap


def target(shown, speed=0, labels=0):
    """A square of 10 x 10 that moves to the right."""
    boxes = np.array([0.0, 0, 9, 9]) + speed * np.arange(len(shown))[:, None] * [1, 0, 1, 0]
    return Target(np.array(shown), np.full(len(shown), 100), boxes, np.zeros(len(shown), int) + labels)


def square(left, value=1):
    image = np.zeros((10, 40), np.uint8)
    image[:, left : left + 10] = value
    return image


def test_an_occlusion_is_bounded_by_the_frames_that_show_half_the_target():
    shown = [100, 100, 60, 30, *[0] * 6, 10, 49, 50, 100]
    assert find_occlusions(target(shown, speed=3), clip=7) == [Occlusion(7, 4, 10, 2, 12, 15.0, 0)]
    assert find_occlusions(target([100, *shown]), every=2)[0][3:5] == (2, 14)


@pytest.mark.parametrize(
    "shown", [[100] * 3 + [0] * 4 + [100] * 3, [19, 100, 100] + [0] * 9 + [100] * 3, [100] * 3 + [0] * 9 + [100] * 2]
)
def test_short_or_unflanked_occlusions_are_not_scored(shown):
    assert find_occlusions(target(shown)) == []


def test_all_moving_occlusions_are_scored_and_fifty_still_ones_in_proportion():
    still = [Occlusion(clip, 0, 6 if clip < 40 else 60, 0, 0, 9.9, 0) for clip in range(200)]
    chosen = choose(still + [Occlusion(clip, 100, 110, 0, 0, 10.0, 0) for clip in range(70)])
    assert np.unique([one.length for one in chosen], return_counts=True)[1].tolist() == [10, 70, 40]


@given(st.lists(st.integers(0, 12), min_size=8, max_size=8))
def test_box_overlap_equals_counted_pixels(numbers):
    masks = np.zeros((2, 26, 26), bool)
    for mask, (x, y, width, height) in zip(masks, np.reshape(numbers, (2, 4)), strict=True):
        mask[y : y + height + 1, x : x + width + 1] = True
    assert box_overlap(*(box(mask) + INCLUSIVE for mask in masks)) == pytest.approx(
        masks.all(0).sum() / masks.any(0).sum()
    )


def test_map_counts_the_thresholds_passed():
    # Shifts of 5, 7 and 9 give IoUs of 1/3, 3/17 and 1/19.
    centres = np.array([[4.5 + shift, 4.5] for shift in (0, 5, 7, 9)])
    assert hits(square(20) > 0, centres, np.array([[0, 0, 9, 9]])).tolist() == [1, 1, 0.4, 0]


@pytest.mark.parametrize(("before", "after", "same"), [(2, 2, True), (2, 1, False), (0, 0, False)])
def test_an_occlusions_scores(before, after, same):
    truth = target([100] * 3 + [0] * 6 + [100] * 3, speed=2, labels=np.repeat([0, 2], 6))
    (occlusion,) = find_occlusions(truth)
    centres = np.tile((truth.boxes[:, None, :2] + truth.boxes[:, None, 2:]) / 2, (1, 3, 1))
    centres[8] += 50
    ends = {2: (square(4, before), square(4) > 0), 9: (square(18, after), square(18) > 0)}
    scores, found = occlusion_scores(occlusion, truth, ends, centres), before > 0
    assert scores["same"] == scores["same_under_1s"] == same
    assert [scores[f"map{label}"] for label in ("", "_occluded", "_carried")] == pytest.approx(
        found * np.array([500 / 6, 100, 200 / 3])
    )
    assert scores["frozen_map"] == pytest.approx(found * 100 * (1 + 1 + 0.6 + 0.2) / 6)


def test_hota_of_perfect_switched_and_missed_tracks():
    truth = np.stack([square(0)] * 8)
    halves = np.repeat([1, 0], 4)[:, None, None].astype(np.uint8)
    assert hota(truth, 3 * truth + square(20, 2), [1]) == pytest.approx({"hota": 100, "deta": 100, "assa": 100})
    assert hota(truth, truth + halves, [1]) == pytest.approx({"hota": 100 * 0.5**0.5, "deta": 100, "assa": 50})
    assert hota(truth, truth * halves, [1]) == pytest.approx({"hota": 50, "deta": 50, "assa": 50})


def test_an_occluded_object_must_show_again():
    frames = [square(0) * one + square(20, 2) * two for one, two in zip([1, 0, 0, 0, 1], [1, 0, 0, 0, 0], strict=True)]
    assert (occluded_objects(np.stack(frames), 3), occluded_objects(np.stack(frames), 4)) == ([1], [])


def test_the_probe_credits_motion_and_not_identity():
    rng = np.random.default_rng(0)
    centres = rng.normal(0, 30, (40, 1, 2)) + rng.normal(0, 1, (40, 50, 2))
    for codes, expected in (
        (centres @ rng.normal(size=(2, 3)), 1),
        (centres + rng.normal(0, 1, centres.shape), 0.5),
        (centres.mean(1, keepdims=True) + rng.normal(0, 1, centres.shape), 0),
    ):
        paths = list(zip(codes, centres, strict=True))
        assert within_object_r2(paths[:20], paths[20:]) == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize("family", ["cones", "cones-moving"])
def test_a_films_truth_agrees_with_its_script_and_its_pictures(family):
    scene = film(family, "tune", 0)
    truth, frames = scene.truth(), scene.frames(every=30)
    visible = truth.masks == 1
    assert truth.masks.shape == (300, 240, 320)
    assert 5 <= truth.masks.max() <= 10
    assert not (visible & ~truth.amodal).any()
    assert truth.contained.any() and not visible[truth.contained].any()
    red, green, blue = frames[visible[::30]].mean(0)
    assert red > green > 1.5 * blue
    resting = (np.diff(scene.script.places[:, 0], axis=0) == 0).all(-1)
    assert (truth.amodal[1:] == truth.amodal[:-1])[resting].all() == (family == "cones")
