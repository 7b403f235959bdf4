"""Plans in imagination."""

import numpy as np
import pytest
from scipy import ndimage

from worldmodel import WorldModelError
from worldmodel.envs.scenes import generate


def mask_centres(mask, ids):
    return np.array([ndimage.center_of_mass(mask == slot)[::-1] for slot in ids])


@pytest.mark.parametrize("planner", ["gradient", "cem"])
def test_the_objects_form_a_star(model, tabletop, seen, planner):
    plan = model.plan(seen, "star", planner)
    assert len(plan.object_ids) == tabletop.masks.max()
    error = np.linalg.norm(mask_centres(plan.masks[-1], plan.object_ids) - plan.targets, axis=1).mean()
    assert plan.outcome.error_before_px > 10
    assert plan.outcome.error_after_px == pytest.approx(error, abs=1e-3)
    assert error < 2.5
    assert all((plan.masks[-1] == slot).sum() > 0.7 * (plan.masks[0] == slot).sum() for slot in plan.object_ids)
    assert np.linalg.norm(plan.actions, axis=-1).max() <= model.dynamics.speed_limit * 1.0001
    assert np.array_equal(model.rollout(seen, plan.actions).masks, plan.masks)
    assert np.array_equal(model.plan(seen, "star", planner).actions, plan.actions)


@pytest.mark.parametrize("planner", ["gradient", "cem"])
def test_objects_that_swap_places_in_a_goal_image_go_around_each_other(model, discs, planner):
    frames = np.stack([discs([(50, 112), (174, 112)])] * 4)
    plan = model.plan(frames, discs([(174, 112), (50, 112)]), planner)
    assert np.abs(plan.targets - mask_centres(plan.masks[0], plan.object_ids)[::-1]).max() < 2
    assert (plan.straight_line.overlaps, plan.outcome.overlaps) == (1, 0)
    assert plan.outcome.error_after_px < 2.5


def test_with_fewer_points_than_objects_the_others_stay(model, discs):
    plan = model.plan(np.stack([discs([(50, 50), (174, 174)])] * 4), [[60, 20]])
    (other,) = set(np.unique(plan.masks[0])) - {0, *plan.object_ids}
    assert mask_centres(plan.masks[-1], plan.object_ids)[0] == pytest.approx([60, 20], abs=2)
    assert mask_centres(plan.masks[-1], [other])[0] == pytest.approx([99, 99], abs=2)


@pytest.mark.parametrize("kind", ["black", "grey", "noise", "scenery"])
def test_a_clip_with_no_object_is_refused(model, kind):
    frames = {
        "black": np.zeros((3, 64, 64, 3), np.uint8),
        "grey": np.full((3, 64, 64, 3), 128, np.uint8),
        "noise": np.random.default_rng(0).integers(256, size=(3, 128, 128, 3), dtype=np.uint8),
        "scenery": generate("scenery", "tune", 0, frames=3).frames,
    }[kind]
    with pytest.raises(WorldModelError, match="no object"):
        model.plan(frames)
