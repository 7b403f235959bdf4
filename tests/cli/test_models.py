"""Which model the commands take, and what they do with an agent."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from clip_files import encode

from worldmodel import WorldModel
from worldmodel.cli import main
from worldmodel.environment.opening import AGENTS, open_world
from worldmodel.folder import bundled
from worldmodel.training.experience import random_episode


def agent_trained_with(flags):
    """A copy of the Arrange agent in the folder `mine`, whose command line had these flags."""
    file = shutil.copytree(bundled("arrange"), Path("mine")) / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"commands": [f"worldmodel train all {flags}"]}))


@pytest.fixture(scope="module")
def play():
    with open_world("worldmodel/Arrange-v0", {}) as world:
        return random_episode(world, 0, 13).frames


@pytest.mark.parametrize(("environment", "agent"), AGENTS.items())
def test_a_bundled_agent_forecasts_play_in_its_own_environment(run, environment, agent):
    if environment.startswith("gym_pusht"):
        pytest.importorskip("gym_pusht")
    result = run(f"predict --model {agent} --horizon 1")
    assert result["clip"] == f"{environment} 0"
    assert result["objects"] >= 1


def test_a_folder_gets_its_training_environment_and_the_config_repeats_the_run(run):
    agent_trained_with("--env worldmodel/Arrange-v0 --out a=b preset=tiny agent.size=224 num_objects=2")
    assert len(run("track --model mine")["slots"]) == 2
    first = run("plan --model mine --goal line num_objects=4")
    assert first["objects"] == 4
    assert first["error_after_px"] < 2 < first["error_before_px"]
    again = run("plan --model mine --goal line --config runs/plan/config.yaml --out again")
    assert again["error_after_px"] == first["error_after_px"]
    assert run("predict --model mine --env worldmodel/Arrange-v0")["objects"] == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--env beside_me:Task-v0", "`--env beside_me:Task-v0`, which may run code"),
        ("--env=beside_me:Task-v0", "may run code"),
        ("--env worldmodel/Arrange-v0 env.task=beside_me:Task", "may run code"),
        ("--data episodes", "give --env ID"),
        ("--env 'unclosed", "give --env ID"),
    ],
)
def test_a_model_folder_never_makes_us_import_a_module(refusal, flags, message):
    Path("beside_me.py").touch()
    agent_trained_with(flags)
    assert message in refusal("track --model mine")
    assert "beside_me" not in sys.modules


def test_an_agent_steps_on_every_frame_of_a_video_and_keeps_its_times(run, play):
    Path("fast.mkv").write_bytes(encode(play, "mkv", "ffv1", rate=50))
    run("track fast.mkv --model arrange")
    tracks = np.load("runs/track/tracks.npz")
    assert np.array_equal(tracks["centres"], WorldModel.load("arrange").track(play).centres)
    assert tracks["times"] == pytest.approx(np.arange(len(play)) / 50)
    run("predict --video fast.mkv --model arrange --horizon 2")
    assert np.load("runs/predict/predict.npz")["times"] == pytest.approx([0, 0.02, 0.04])


def test_eval_analyse_and_info_on_an_agent(run, refusal, capsys, play):
    assert "score it there with `worldmodel control`" in refusal("eval --model arrange")
    assert "encoder reads a backbone's features" in refusal("analyse --model arrange")
    np.savez("play.npz", frames=play, masks=WorldModel.load("arrange").track(play).masks)
    scores = run("eval --model arrange --data play.npz --planner gradient")["scores"]["play.npz"]
    assert list(scores) == ["discovery", "dynamics", "star_gradient"]

    capsys.readouterr()
    assert main(["info", "--model", "arrange"]) == 0
    assert json.loads(capsys.readouterr().out)["environment"] == "worldmodel/Arrange-v0"


@pytest.mark.parametrize("command", ["plan", "predict", "track --scene tabletop", "eval", "analyse"])
def test_a_model_without_an_encoder_says_what_it_needs(refusal, model, command):
    WorldModel(dynamics=model.dynamics).save("mine")
    assert "mine has no encoder, so it cannot read frames" in refusal(f"{command} --model mine")


def test_a_name_is_the_users_folder_but_a_default_is_the_bundled_model(run, refusal, model, discs):
    np.save("clip.npy", discs([(60, 60)])[None])
    for name in ("ode", "default"):
        WorldModel(dynamics=model.dynamics).save(name)
        assert f"{name} has no encoder" in refusal(f"predict --video clip.npy --model {name}")
    assert run("predict --video clip.npy --horizon 1")["steps"] == 1
    assert run("predict --video clip.npy --horizon 1 dynamics=ode --slow 2")["steps"] == 2
