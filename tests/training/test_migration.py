"""Work folders of format 1, which these tests lay out by hand."""

import hashlib
import re

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from small_training import QUICK, gliding

import worldmodel
from worldmodel.control.adapters import FixedAdapter
from worldmodel.control.adapters.base import AdapterConfig
from worldmodel.data.store import Store
from worldmodel.perception.encoders.color.encoder import ColorConfig, ColorEncoder
from worldmodel.slots import Slots
from worldmodel.training import loop, migration
from worldmodel.training.checkpoint import Checkpoint


@pytest.mark.parametrize("kind", [[], ["dynamics.continuous=true"]])
def test_an_interrupted_checkpoint_resumes_to_the_weights_of_an_unbroken_run(tmp_path, monkeypatch, kind):
    def train(out):
        return worldmodel.train(data=gliding(), out=tmp_path / out, settings=QUICK + kind).state_dict()

    def save_and_stop(*arguments, save=Checkpoint.save):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SAVE_EVERY", 1)
        patch.setattr(Checkpoint, "save", save_and_stop)
        train("cut")
    file = tmp_path / "cut/work/dynamics/checkpoint.safetensors"
    flat = {
        re.sub(r"(transformer|tokenizer|action_encoder)\.", "", name).replace("appearance_head", "look"): value.clone()
        for name, value in load_file(file).items()
    }
    assert (flat["step"], "model/dynamics.mean" in flat) == (1, True)
    save_file(flat, file)
    torch.testing.assert_close(train("cut"), train("whole"), rtol=0, atol=0)


def test_an_agents_checkpoint_keeps_the_speed_limit_that_it_lacked():
    stored = {"dynamics.unit": 1, "dynamics.embed.0.bias": 2, "dynamics.contact.head.bias": 3}
    expected = {
        "dynamics.speed_limit": 4,
        "dynamics.contact.unit": 1,
        "dynamics.tokenizer.embed.0.bias": 2,
        "dynamics.contact.head.bias": 3,
    }
    assert migration.checkpoint_weights(stored, dict.fromkeys(expected, 4)) == expected


def test_an_agents_cache_is_recognised_by_its_scene_and_body(tmp_path):
    torch.manual_seed(0)
    encoder = ColorEncoder(ColorConfig(32, 3))
    adapter = FixedAdapter(AdapterConfig(2))
    for buffer in (*encoder.buffers(), *adapter.buffers()):
        buffer.uniform_(0.1, 1)
    background = encoder.background
    rounded_speed = adapter.speed.nextafter(torch.tensor(9.0))
    body = [adapter.low, adapter.high, adapter.law, adapter.descriptor / 4, encoder.prior, rounded_speed, adapter.reach]
    buffers = [background.offset, background.slope, background.usual_foreground, *body]
    mark = hashlib.sha256(b"".join(buffer.numpy().tobytes() for buffer in buffers)).hexdigest()[:16]

    assert migration.stored_mark(tmp_path, encoder, adapter) is None
    Store.create(tmp_path, "play", scene=mark)
    assert migration.stored_mark(tmp_path, encoder, adapter) == mark
    adapter.speed.mul_(1.001)
    assert migration.stored_mark(tmp_path, encoder, adapter) is None


def test_play_gains_a_background_slot_and_todays_pose(tmp_path):
    rng = np.random.default_rng(0)
    old = {
        "slots": rng.random((5, 2, 20), np.float32),
        "active": rng.random((5, 2)) < 0.5,
        "commands": rng.random((4, 2)),
    }
    play = Store.create(tmp_path, "play")
    for field, array in old.items():
        np.save(tmp_path / f"7.{field}.npy", array)
    migration.upgrade_play(play)

    appearance, pose, visible = (torch.tensor(play.read("7", field)) for field in ("appearance", "pose", "visible"))
    objects = Slots(appearance, pose, visible, visible)[:, 1:]
    found = torch.cat([objects.appearance, objects.moments, objects.centres, objects.radii.log()[..., None]], -1)
    np.testing.assert_allclose(found, old["slots"], atol=1e-6)
    assert np.array_equal(objects.visible, old["active"])
    assert not visible[:, 0].any()
    assert np.array_equal(play.read("7", "commands"), old["commands"])
