"""The bundled model through the Python API."""

import copy
import json
import shutil

import numpy as np
import pytest
import torch
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

from worldmodel import WorldModel, WorldModelError
from worldmodel.control.crowding import make_room
from worldmodel.envs.scenes import generate
from worldmodel.folder import locate


def mask_centres(mask, ids):
    return np.array([ndimage.center_of_mass(mask == slot)[::-1] for slot in ids])


def test_tracks_agree_with_the_true_masks(model, tabletop):
    objects = tabletop.masks > 0
    assert adjusted_rand_score(tabletop.masks[objects], model.track(tabletop.frames).masks[objects]) > 0.92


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
    frames, goal = np.stack([discs([(50, 112), (174, 112)])] * 4), discs([(174, 112), (50, 112)])
    plan = model.plan(frames, goal, planner)
    assert np.abs(plan.targets - mask_centres(plan.masks[0], plan.object_ids)[::-1]).max() < 2
    assert (plan.straight_line.overlaps, plan.outcome.overlaps) == (1, 0)
    assert plan.outcome.error_after_px < 2.5


def test_with_fewer_points_than_objects_the_others_stay(model, discs):
    plan = model.plan(np.stack([discs([(50, 50), (174, 174)])] * 4), [[60, 20]])
    (other,) = set(np.unique(plan.masks[0])) - {0, *plan.object_ids}
    assert mask_centres(plan.masks[-1], plan.object_ids)[0] == pytest.approx([60, 20], abs=2)
    assert mask_centres(plan.masks[-1], [other])[0] == pytest.approx([99, 99], abs=2)


def test_a_forecast_carries_a_sliding_disc_onwards(model, discs):
    future = model.rollout(np.stack([discs([(40 + 5 * t, 112)]) for t in range(8)]), horizon=6)
    x, y = (future.centres[-1] - future.centres[0])[future.masks[0].max()]
    assert x == pytest.approx(6 * 5 * 128 / 224, rel=0.4)
    assert abs(y) < 4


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


def test_bad_arrays_are_refused(model, seen):
    with pytest.raises(WorldModelError, match="uint8"):
        model.track(np.zeros((2, 32, 32, 3)))
    with pytest.raises(WorldModelError, match=r"shape \(H, 16, 4\)"):
        model.rollout(seen, np.zeros((3, 2, 4)))


def test_damaged_and_newer_models_are_named(tmp_path):
    folder = shutil.copytree(locate("default"), tmp_path / "model")
    (folder / "dynamics.safetensors").write_bytes(b"half")
    with pytest.raises(WorldModelError, match=r"dynamics of .* is damaged"):
        WorldModel.load(folder)
    (folder / "model.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(WorldModelError, match="newer"):
        WorldModel.load(folder)


def test_a_local_backbone_is_used_only_if_it_is_the_models_own(model, discs, tmp_path):
    frames, vit = discs([(50, 50)])[None], copy.deepcopy(model.backbone.vit)
    vit.save_pretrained(tmp_path / "copy")
    assert np.array_equal(WorldModel.load(backbone=tmp_path / "copy").track(frames).masks, model.track(frames).masks)
    vit.embeddings.register_tokens.mul_(1.1)
    vit.save_pretrained(tmp_path / "other")
    with pytest.raises(WorldModelError, match="not a copy"):
        WorldModel.load(backbone=tmp_path / "other").track(frames)


def test_targets_are_traded_only_to_keep_an_object_in_view(model, seen):
    slots, ids = seen.slots[-1].clone(), (seen.is_object[-1] & seen.active[-1]).nonzero()[:3, 0]
    active = torch.isin(torch.arange(len(slots)), ids) | (torch.arange(len(slots)) == 0)
    slots[ids, -4:] = torch.tensor([[-0.5, -0.5, -1.7, -1.7], [0.5, -0.5, -1.7, -1.7], [0, 0.6, -3.2, -3.2]])
    roomy = torch.tensor([[30.0, 30], [98, 30], [64, 100]])
    assert torch.equal(make_room(model.decoder, slots, active, ids, roomy), roomy)
    tight = torch.tensor([[50.0, 40], [72, 40], [64, 100]])
    traded = make_room(model.decoder, slots, active, ids, tight)
    assert sorted(traded.tolist()) == sorted(tight.tolist())
    assert [64, 100] in traded[:2].tolist()
