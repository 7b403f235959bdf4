"""No run replaces a trained part of its folder, or leaves parts that do not belong together."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from small_training import QUICK, OneDisc, disc_clip, gliding

import worldmodel
from worldmodel import WorldModel, WorldModelError
from worldmodel.dynamics import DynamicsConfig, build_dynamics
from worldmodel.files import occupied
from worldmodel.folder import bundled, read_parts
from worldmodel.perception.permanence.walker import Walker, WalkerConfig

DYNAMICS = f"train dynamics --data clip.npy {' '.join(QUICK)}"


@pytest.fixture(autouse=True)
def _beside_a_clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("clip.npy", disc_clip(frames=8, pixels_per_frame=4))


def stored(folder):
    return {file.name: file.read_bytes() for file in Path(folder).glob("*.safetensors")}


def save(folder, seed, dynamics=True):
    torch.manual_seed(seed)
    WorldModel(
        OneDisc(), build_dynamics(DynamicsConfig(slot_width=6)) if dynamics else None, Walker(WalkerConfig(4))
    ).save(folder)


@pytest.mark.parametrize(
    ("held", "line"),
    [
        ("default", "train all"),
        ("default", "train encoder"),
        ("default", "train walker"),
        ("default", "train dynamics"),
        ("default", "train all --from mine --data clip.npy"),
        ("default", "train dynamics --model mine"),
        ("default", "train dynamics --model ode"),
        ("default", "train all --env Pendulum-v1"),
        ("default", "train walker --model push --env Pendulum-v1"),
        ("push", "train dynamics"),
        ("push", "train dynamics --model default"),
        ("push", "train encoder"),
        ("push", "train all --env Pendulum-v1"),
        ("push", "train walker --env Pendulum-v1"),
    ],
)
def test_a_trained_part_is_never_replaced(refusal, held, line):
    shutil.copytree(bundled(held), "mine")
    Path("mine/work").mkdir()
    assert "already holds a model" in refusal(f"{line} --out mine")
    assert stored("mine") == stored(bundled(held))
    assert not list(Path("mine/work").iterdir())


def test_another_models_encoder_does_not_replace_the_folders(run, refusal):
    save("mine", 0, dynamics=False)
    before = stored("mine")
    run("cache --data clip.npy --model default --out slots")
    assert "another encoder" in refusal("train dynamics preset=tiny --model default --data slots --out mine")
    assert "another encoder" in refusal("train dynamics preset=tiny --data slots --out mine")
    assert "another encoder" in refusal("train all preset=tiny --data slots --out mine")
    assert stored("mine") == before


def test_a_model_with_the_same_encoder_lends_only_what_the_folder_lacks(run):
    save("mine", 0, dynamics=False)
    save("other", 1)
    before = stored("mine")
    run(f"{DYNAMICS} --model other --out mine")
    assert stored("mine").items() > before.items()


def test_a_copied_part_is_trained_anew_only_while_its_original_exists(run, refusal):
    save("original", 0)
    for out in ("kept", "orphan"):
        shutil.copytree("original", out)
    run(f"{DYNAMICS} --model original --out kept")
    assert stored("kept")["dynamics.safetensors"] != stored("original")["dynamics.safetensors"]

    Path("orphan/work").mkdir()
    shutil.copy("kept/work/copied_from.json", "orphan/work")
    shutil.copytree("orphan", "later")
    run(f"{DYNAMICS} --out later")
    assert stored("later") == stored("kept")
    shutil.rmtree("original")
    assert "another dynamics" in refusal(f"{DYNAMICS} --out orphan")


@pytest.mark.parametrize("line", ["train encoder", "train all", "train walker --model default"])
def test_dynamics_of_unknown_slots_get_no_encoder(refusal, line):
    worldmodel.train(data=gliding(), out="mine", settings=QUICK)
    assert "slots of another encoder" in refusal(f"{line} --out mine")


def test_a_finished_run_may_be_repeated_but_does_not_undo_later_changes():
    model = worldmodel.train(data=gliding(), out="mine", settings=QUICK)
    before = stored("mine")
    worldmodel.train(data=gliding(), out="mine", settings=QUICK)
    assert stored("mine") == before
    with pytest.raises(WorldModelError, match="has changed"):
        worldmodel.train(data=gliding(seed=1), out="mine", settings=QUICK)

    model.dynamics.head.bias.data.fill_(1)
    model.save("mine", overwrite=True)
    with pytest.raises(WorldModelError, match="another dynamics"):
        worldmodel.train(data=gliding(), out="mine", settings=QUICK)
    assert read_parts("mine").dynamics.head.bias.eq(1).all()


@pytest.mark.parametrize("line", [f"{DYNAMICS} --model default", "train encoder", "convert isee_movi_c.safetensors"])
def test_weights_that_have_lost_their_description_are_not_overwritten(refusal, line):
    Path("mine").mkdir()
    Path("mine/perception.safetensors").write_text("a week of training")
    assert "would be overwritten" in refusal(f"{line} --out mine")
    assert stored("mine") == {"perception.safetensors": b"a week of training"}


def test_a_second_run_is_turned_away():
    with occupied(Path("mine")), pytest.raises(WorldModelError, match="another run is writing"):
        worldmodel.train(data=gliding(), out="mine", settings=QUICK)
