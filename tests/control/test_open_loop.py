"""Plans in imagination."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.datasets import load_sample_image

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


@pytest.mark.parametrize("planner", ["gradient", "cem"])
def test_a_plan_goes_round_a_hidden_object(model, discs, planner):
    """The second disc, in the middle of the first one's way, is out of sight on the last frames."""
    seen = model.observe(np.stack([discs([(40, 112), (112, 115)])] * 4))
    hidden = int(seen.masks[-1, 66, 64])
    held = torch.zeros_like(seen.slots.held)
    held[2:, hidden] = True
    history = seen.slots.replace(visible=seen.slots.visible & ~held, held=held)

    plan = model.plan(history, [[105, 64]], planner)
    assert hidden not in plan.object_ids
    assert (plan.straight_line.overlaps, plan.outcome.overlaps) == (1, 0)
    path = plan.future.centres[:, plan.object_ids[0]]
    assert np.linalg.norm(path - [64, 65.5], axis=1).min() > 14  # Each disc's radius is 8 px.
    assert plan.outcome.error_after_px < 2.5


@pytest.mark.parametrize("photograph", ["china.jpg", "flower.jpg"])
def test_a_photograph_of_something_else_is_refused_as_a_goal(model, seen, photograph):
    with pytest.raises(WorldModelError, match="another scene"):
        model.plan(seen, load_sample_image(photograph))


def test_another_frame_of_the_scene_is_taken_as_a_goal(model, tabletop, seen):
    dimmed = (0.85 * tabletop.frames[0]).astype(np.uint8)
    plan = model.plan(seen, dimmed)
    truth = mask_centres(tabletop.masks[0], np.unique(tabletop.masks[0])[1:]) * 128 / 224
    assert np.linalg.norm(plan.targets[:, None] - truth, axis=-1).min(1).max() < 3
