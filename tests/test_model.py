"""The bundled model through the Python API."""

import copy
import json
import shutil

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from worldmodel import WorldModel, WorldModelError
from worldmodel.folder import locate


def test_tracks_agree_with_the_true_masks(model, tabletop):
    objects = tabletop.masks > 0
    assert adjusted_rand_score(tabletop.masks[objects], model.track(tabletop.frames).masks[objects]) > 0.92


def test_a_forecast_carries_a_sliding_disc_onwards(model, discs):
    future = model.rollout(np.stack([discs([(40 + 5 * t, 112)]) for t in range(8)]), horizon=6)
    x, y = (future.centres[-1] - future.centres[0])[future.masks[0].max()]
    assert x == pytest.approx(6 * 5 * 128 / 224, rel=0.4)
    assert abs(y) < 4


def test_bad_arrays_are_refused(model, seen):
    with pytest.raises(WorldModelError, match="uint8"):
        model.track(np.zeros((2, 32, 32, 3)))
    with pytest.raises(WorldModelError, match=r"shape \(H, 16, 4\)"):
        model.rollout(seen, np.zeros((3, 2, 4)))


def test_damaged_and_newer_models_are_named(tmp_path):
    folder = shutil.copytree(locate("default"), tmp_path / "model")
    (folder / "dynamics.safetensors").write_bytes(b"half")
    with pytest.raises(WorldModelError, match=r"dynamics.safetensors is damaged"):
        WorldModel.load(folder)
    (folder / "model.json").write_text(json.dumps({"format": 99, "commands": []}))
    with pytest.raises(WorldModelError, match="newer"):
        WorldModel.load(folder)


def test_a_local_backbone_is_used_only_if_it_is_the_models_own(model, discs, tmp_path):
    frames = discs([(50, 50)])[None]
    vit = copy.deepcopy(model.encoder.backbone().vit)
    vit.save_pretrained(tmp_path / "copy")
    assert np.array_equal(WorldModel.load(backbone=tmp_path / "copy").track(frames).masks, model.track(frames).masks)
    vit.embeddings.register_tokens.mul_(1.1)
    vit.save_pretrained(tmp_path / "other")
    with pytest.raises(WorldModelError, match="not a copy"):
        WorldModel.load(backbone=tmp_path / "other").track(frames)
