import json
import shutil
from pathlib import Path

import pytest
import torch

from worldmodel import Agent, WorldModel, WorldModelError
from worldmodel.folder import bundled, locate

FILES = ["perception", "dynamics", "walker", "adapter", "cost"]


@pytest.fixture
def folder(tmp_path):
    """A copy of an agent that has every part."""
    return shutil.copytree(bundled("reacher"), tmp_path / "model")


def with_one_bit_flipped(content):
    return content[:-4] + bytes([content[-4] ^ 1]) + content[-3:]


def half_zeroed(content):
    return content[: len(content) // 2].ljust(len(content), b"\0")


def cut_short(content):
    return content[:-1]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", [with_one_bit_flipped, half_zeroed, cut_short])
def test_a_damaged_file_is_refused(folder, name, damage):
    file = folder / f"{name}.safetensors"
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(WorldModelError, match=rf"{file.name} is damaged"):
        WorldModel.load(folder)


@pytest.mark.parametrize("name", FILES)
def test_a_missing_file_is_named(folder, name):
    (folder / f"{name}.safetensors").unlink()
    with pytest.raises(WorldModelError, match=rf"cannot read .*{name}\.safetensors"):
        WorldModel.load(folder)


def test_a_file_of_the_right_shapes_from_another_model_is_refused(folder):
    shutil.copy(bundled("push") / "walker.safetensors", folder)
    with pytest.raises(WorldModelError, match=r"walker\.safetensors is damaged or from another model"):
        WorldModel.load(folder)


def test_a_git_lfs_pointer_is_named(folder):
    (folder / "dynamics.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(WorldModelError, match="git lfs pull"):
        WorldModel.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda description: description.update(format=99), "newer worldmodel"),
        (lambda description: description.clear() or description.update(format=99), "newer worldmodel"),
        (lambda description: description.clear(), "not one of worldmodel's"),
        (lambda description: description.update(parts=[]), "not one of worldmodel's"),
        (lambda description: description.update(parts={}), "not one of worldmodel's"),
        (lambda description: description.update(commands=None), "not one of worldmodel's"),
        (lambda description: description["parts"].pop("dynamics"), "an agent needs"),
        (lambda description: description["parts"]["cost"].pop("sha256"), "cost of .* is damaged"),
        (lambda description: description["parts"]["cost"].update(kind="mine"), "no cost named mine"),
        (lambda description: description["parts"]["cost"]["config"].update(width=7), "has the shape"),
        (lambda description: description["parts"]["cost"]["config"].update(depth=7), "no setting depth.*newer"),
    ],
)
def test_a_description_that_does_not_fit_is_explained(folder, change, message):
    description = json.loads((folder / "model.json").read_text())
    change(description)
    (folder / "model.json").write_text(json.dumps(description))
    with pytest.raises(WorldModelError, match=message):
        WorldModel.load(folder)


def test_loading_leaves_the_callers_random_numbers_alone():
    before = torch.get_rng_state()
    WorldModel.load("push")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("name", ["ode", "default", "push"])
def test_a_local_folder_beats_a_bundled_name(folder, monkeypatch, name):
    monkeypatch.chdir(folder.parent)
    assert locate(name) == bundled(name)
    folder.rename(name)
    assert locate(name) == Path(name)
    assert WorldModel.load(name).commands == Agent.load("reacher").commands
    assert locate(None) == bundled("default")


def test_a_folder_that_holds_no_model_does_not_hide_a_bundled_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("push").mkdir()
    assert locate("push") == bundled("push")


def test_an_unfinished_model_is_not_passed_over_for_a_bundled_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("push/work").mkdir(parents=True)
    with pytest.raises(WorldModelError, match="interrupted"):
        locate("push")


def test_an_unknown_name_lists_the_bundled_ones():
    with pytest.raises(WorldModelError, match=r"no model at nowhere.*default, ode"):
        locate("nowhere")
