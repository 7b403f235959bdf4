"""Model folders of format 1 open, and compute what they computed then."""

import format1
import numpy as np
import pytest
import torch

from worldmodel import Agent, Slots, WorldModel, WorldModelError
from worldmodel.folder import FORMAT, read_description, read_encoder
from worldmodel.perception.permanence import PermanenceConfig

MODELS = format1.RECORD["models"]
VIDEO_MODELS = ["video", "ode", "windowed", "published"]
AGENTS = ["fixed", "probed", "commands"]
FILES = [(kind, file) for kind, model in MODELS.items() for file in model["files"]]


def assert_as_recorded(values, kind, name):
    np.testing.assert_allclose(values, MODELS[kind]["answers"][name], atol=1e-4)


@pytest.mark.parametrize("kind", VIDEO_MODELS)
@torch.no_grad()
def test_dynamics_imagine_what_they_did(tmp_path, kind):
    model = WorldModel.load(format1.write_folder(tmp_path, kind), "cpu")
    vectors, actions = format1.slots_and_actions()
    future = model.imagine(Slots.from_vectors(vectors)[None], actions[None])
    assert_as_recorded(future.vectors[0, -1], kind, "imagined")


@pytest.mark.parametrize("kind", VIDEO_MODELS)
def test_an_encoder_keeps_its_fingerprint_and_so_its_slot_caches(tmp_path, kind):
    """The fingerprint is a hash of the settings and of every tensor, in order."""
    assert read_encoder(format1.write_folder(tmp_path, kind)).fingerprint() == MODELS[kind]["fingerprint"]


def test_the_bundled_encoder_keeps_its_fingerprint(model):
    assert model.encoder.fingerprint() == "b126364587ee7103"


def test_a_published_encoder_finds_the_slots_that_it_did(tmp_path):
    model = WorldModel.load(format1.write_folder(tmp_path, "published"), "cpu", permanence=PermanenceConfig(ten=False))
    assert_as_recorded(model.observe(format1.clip()).slots.vectors[-1], "published", "encoded")


@pytest.mark.parametrize("kind", AGENTS)
def test_an_agent_acts_and_foresees_as_it_did(tmp_path, kind):
    agent = Agent.load(format1.write_folder(tmp_path, kind), format1.ScriptedPlanner())
    for name, values in format1.act_on_the_clip(agent).items():
        assert_as_recorded(values, kind, name)
    assert_as_recorded(agent.foresight().trajectory.centres[-1], kind, "foreseen centres")


@pytest.mark.parametrize("kind", MODELS)
def test_reading_changes_nothing_and_saving_in_place_upgrades_the_folder(tmp_path, kind):
    def contents():
        return {file.name: file.read_bytes() for file in tmp_path.iterdir()}

    format1.write_folder(tmp_path, kind)
    before = contents()
    model = WorldModel.load(tmp_path, "cpu")
    assert contents() == before

    model.save(tmp_path, overwrite=True)
    assert read_description(tmp_path)["format"] == FORMAT
    assert "agent.safetensors" not in contents()
    upgraded = WorldModel.load(tmp_path, "cpu")
    assert upgraded.commands == ["worldmodel train all"]
    torch.testing.assert_close(upgraded.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("kind", "file"), FILES)
@pytest.mark.parametrize("half", ["first", "second"])
def test_a_half_zeroed_file_is_refused(tmp_path, kind, file, half):
    path = format1.write_folder(tmp_path, kind) / f"{file}.safetensors"
    content = np.fromfile(path, np.uint8)
    header_end = 8 + int(content[:8].view("<u8")[0])
    middle = (header_end + len(content)) // 2
    content[slice(header_end, middle) if half == "first" else slice(middle, None)] = 0
    content.tofile(path)
    with pytest.raises(WorldModelError, match=rf"{file}\.safetensors is damaged"):
        WorldModel.load(tmp_path)


@pytest.mark.parametrize(("kind", "file"), FILES)
def test_a_missing_file_is_named(tmp_path, kind, file):
    (format1.write_folder(tmp_path, kind) / f"{file}.safetensors").unlink()
    with pytest.raises(WorldModelError, match=rf"cannot read .*{file}\.safetensors"):
        WorldModel.load(tmp_path)
