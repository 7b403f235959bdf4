import os
import shutil
from itertools import count

import format1
import pytest
import torch
from random_models import random_dynamics

from worldmodel import WorldModel, WorldModelError
from worldmodel.dynamics import DYNAMICS, Dynamics, DynamicsConfig
from worldmodel.folder import BUNDLED, bundled, read_description


def same_weights(model, other):
    ours = model.state_dict()
    theirs = other.state_dict()
    return list(ours) == list(theirs) and all(torch.equal(ours[name], theirs[name]) for name in ours)


@pytest.mark.parametrize("name", sorted(folder.name for folder in BUNDLED.iterdir()))
def test_a_bundled_model_is_saved_and_loaded_unchanged(tmp_path, name):
    model = WorldModel.load(name, "cpu")
    assert isinstance(model, torch.nn.Module)
    model.save(tmp_path / "a new" / "folder")
    loaded = WorldModel.load(tmp_path / "a new" / "folder", "cpu")

    assert type(loaded) is type(model)
    assert same_weights(loaded, model)
    assert loaded.commands == model.commands
    assert [part and part.config for part in loaded.parts()] == [part and part.config for part in model.parts()]
    assert not any(module.training for module in loaded.modules())


def test_a_model_is_replaced_only_when_asked_and_other_files_stay(tmp_path):
    WorldModel.load("push").save(tmp_path)
    (tmp_path / "notes.safetensors").write_text("mine")
    smaller = WorldModel(dynamics=random_dynamics())
    with pytest.raises(WorldModelError, match="already holds a model"):
        smaller.save(tmp_path)

    smaller.save(tmp_path, overwrite=True)
    assert {file.name for file in tmp_path.iterdir()} == {"model.json", "dynamics.safetensors", "notes.safetensors"}


def test_a_users_file_with_the_name_of_a_part_is_not_overwritten(tmp_path):
    (tmp_path / "dynamics.safetensors").write_text("mine")
    with pytest.raises(WorldModelError, match=r"dynamics\.safetensors"):
        WorldModel(dynamics=random_dynamics()).save(tmp_path)
    assert (tmp_path / "dynamics.safetensors").read_text() == "mine"


def test_a_model_with_no_parts_is_not_saved(tmp_path):
    with pytest.raises(WorldModelError, match="nothing to save"):
        WorldModel().save(tmp_path)


@DYNAMICS.register("takes-no-config")
class TakesNoConfig(Dynamics):
    def __init__(self):
        super().__init__()


@DYNAMICS.register("sized-by-hand")
class SizedByHand(Dynamics):
    def __init__(self, config=None, width=2):
        super().__init__(config)
        self.layer = torch.nn.Linear(width, width)


@pytest.mark.parametrize("dynamics", [TakesNoConfig(), SizedByHand(width=3), SizedByHand(DynamicsConfig())])
def test_a_part_that_could_not_be_read_back_is_not_saved(tmp_path, dynamics):
    with pytest.raises(WorldModelError, match="could not be read back"):
        WorldModel(dynamics=dynamics).save(tmp_path)
    assert not any(tmp_path.iterdir())


def save_until(step, model, folder):
    """Save, but stop at the `step`-th renaming or removal of a file. Returns whether the save was complete."""
    steps = count()

    def interruptible(operation):
        def guarded(*arguments):
            if next(steps) >= step:
                raise KeyboardInterrupt
            return operation(*arguments)

        return guarded

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", interruptible(os.replace))
        patch.setattr(os, "unlink", interruptible(os.unlink))
        try:
            model.save(folder, overwrite=True)
        except KeyboardInterrupt:
            return False
    return True


@pytest.mark.parametrize("stored_format", [1, 2])
def test_a_write_that_stops_at_any_point_leaves_a_whole_model(tmp_path, stored_format):
    original = format1.write_folder(tmp_path / "original", "fixed")
    earlier = WorldModel.load(original)
    if stored_format == 2:
        earlier.save(original, overwrite=True)
    later = WorldModel.load(bundled("arrange"))
    third = WorldModel(dynamics=random_dynamics())

    outcomes = []
    for step in count():
        folder = shutil.copytree(original, tmp_path / str(step))
        complete = save_until(step, later, folder)
        found = WorldModel.load(folder)
        outcomes.append(same_weights(found, later))
        assert outcomes[-1] or same_weights(found, earlier)

        save_until(2, third, folder)  # It has staged its tensors, and not yet its description.
        survivor = WorldModel.load(folder, "cpu")
        assert same_weights(survivor, found) or same_weights(survivor, third)
        if complete:
            break
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {False, True}
    assert read_description(folder)["format"] == 2
