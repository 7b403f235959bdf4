"""Running the bundled agents, and training new ones, from the command line."""

import shutil
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import toy_envs
from minari.data_collector import EpisodeBuffer
from PIL import Image

import worldmodel.envs  # noqa: F401
from worldmodel import Agent, WorldModelError, find_clips
from worldmodel.cli import main
from worldmodel.control.adapters import FixedAdapter
from worldmodel.data.episodes import read_log
from worldmodel.perception.encoders.embodied.encoder import EmbodiedEncoder

PUCK = "--env toy_envs:Puck-v0"
SMALL = "encoder=color agent.size=128 agent.pushes.dynamics.contact_width=48 agent.walker.steps=3 agent.trial=0"


def weights(folder, but=()):
    """The contents of a model folder's files of weights."""
    return {file.stem: file.read_bytes() for file in Path(folder).glob("*.safetensors") if file.stem not in but}


def test_control_records_a_star(run):
    result = run("control --env worldmodel/Arrange-v0 --goal star --split tune --episodes 2 --gif num_objects=4")
    assert result["success"] == 1
    assert result["scores"]["random"]["success"]["mean"] == 0
    assert "num_objects: 4" in Path("runs/control/config.yaml").read_text()
    pages = list(next(find_clips("runs/control/control.mp4")).frames())
    assert len(pages) == result["per_episode"][-1]["steps"] + 11
    assert Image.open("runs/control/control.gif").size == pages[0].shape[1::-1]


def test_a_goal_image_is_followed_but_not_called_a_success(run):
    with gymnasium.make("worldmodel/Arrange-v0", size=300) as env:
        Image.fromarray(env.reset(seed=0)[0]["goal"]).save("goal.jpg", quality=90)
    result = run("control --env worldmodel/Arrange-v0 --goal goal.jpg stop_at_goal=false --steps 30")
    assert "success" not in result
    assert result["pixels_off_goal"] < 0.4 * result["pixels_off_goal_before"]


@pytest.mark.parametrize("name", ["Reacher-v5", "gym_pusht/PushT-v0"])
def test_bundled_agents_reach_goals_from_play(run, name):
    result = run(f"control --env {name} --split tune --seed 9")
    assert result["success"] == 1
    assert result["scores"]["random"]["success"]["mean"] == 0


def miss_after_pushing(agent, seed):
    """Ask for the puck to move towards the hand, which must therefore go round it."""
    env = toy_envs.Puck("rgb_array")
    env.reset(seed=seed)
    wanted = env.puck + 20 * (env.hand - env.puck) / 22
    env.puck = wanted
    env.hand = np.array([10.0, 10])
    agent.reset(goal=env.render())

    env.reset(seed=seed)
    for _ in range(30):
        env.step(agent.act(env.render()).astype(np.float64))
    return np.linalg.norm(env.puck - wanted)


def test_an_agent_learns_to_push_in_a_users_environment(run):
    train = f"train all {PUCK} {SMALL} agent.play.episodes=60 agent.pushes.schedule.steps=400 --out puck"
    run(train)
    trained = weights("puck")
    min(Path("puck/work/play").glob("*.pose.npy")).unlink()
    run(train)
    assert weights("puck") == trained
    assert "pixels_off_goal" in run(f"control {PUCK} --model puck --steps 2")

    agent = Agent.load("puck")
    assert max(miss_after_pushing(agent, seed) for seed in range(2)) < 5


def test_an_untrained_agent_is_reported_as_failed_with_what_was_found(run, capsys):
    result = run("train all --env worldmodel/Push-v0 preset=tiny encoder=color size=96 max_steps=12 agent.size=96")
    assert result["trial"]["failed"]
    assert (result["trial"]["agent"], result["trial"]["random"]) == (0, 0)
    printed = capsys.readouterr().out
    assert "agent.body.pushes=" in printed
    assert "FAILED" in printed
    assert Image.open("runs/train/work/masks.png").width > 0


def test_an_agent_trains_on_the_isee_encoder_by_default_and_resumes(run):
    train = "train all --env worldmodel/Push-v0 preset=tiny max_steps=15 agent.warm_up=4 agent.trial=0"
    run(train)
    trained = weights("runs/train")
    assert isinstance(Agent.load("runs/train").encoder, EmbodiedEncoder)
    assert Image.open("runs/train/work/labels.png").height == 2 * 224

    min(Path("runs/train/work/play").glob("*.pose.npy")).unlink()
    run(train)
    assert weights("runs/train") == trained


def test_the_tabletop_agent_makes_a_star_and_its_folder_plans(run):
    assert run("control --env worldmodel/Tabletop-v0 --goal star --split tune num_objects=3")["success"] == 1
    result = run("plan --model tabletop --goal star")
    assert result["error_after_px"] < 0.2 * result["error_before_px"]


def test_control_says_when_the_view_is_not_understood(refusal):
    assert "not be one that it understands" in refusal(
        "control --env Reacher-v5 --model tabletop --goal star --steps 5"
    )


def test_an_agent_says_when_it_cannot_find_its_body_or_has_no_slot_to_spare():
    agent = Agent.load("tabletop")
    agent.reset("star")
    agent.act(np.full((224, 224, 3), 150, np.uint8))
    assert "seldom found its body" in " ".join(agent.concerns())

    agent = Agent.load("push")
    agent.encoder.config.slots = 4
    with gymnasium.make("worldmodel/Push-v0", num_objects=5) as env:
        agent.reset()
        agent.act(env.reset(seed=0)[0])
    assert "slots were full" in " ".join(agent.concerns())


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episodes")
    assert main([*f"collect {PUCK} --episodes 12 {SMALL} --out".split(), str(folder)]) == 0
    return folder


def write_minari_dataset(name, files):
    buffers = []
    for episode in map(np.load, files):
        steps = len(episode["actions"])
        buffer = EpisodeBuffer(
            observations={"top": episode["frames"]},
            actions=episode["actions"],
            rewards=[0.0] * steps,
            terminations=[False] * steps,
            truncations=[False] * steps,
        )
        buffers.append(buffer)
    images = gymnasium.spaces.Dict({"top": gymnasium.spaces.Box(0, 255, (96, 128, 3), np.uint8)})
    minari.create_dataset_from_buffers(
        name, buffers, action_space=toy_envs.Puck().action_space, observation_space=images, jpeg_encoding=False
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_files_and_minari_train_the_same_agent(run, logged, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    write_minari_dataset("puck-v0", sorted(logged.glob("*.npz")))
    for out, data in (("a", logged), ("b", "minari/puck-v0")):
        run(f"train all --data {data} {SMALL} agent.pushes.schedule.steps=5 --out {out}")
    assert weights("a", but=["walker"]) == weights("b", but=["walker"])

    adapter = Agent.load("a").adapter
    assert isinstance(adapter, FixedAdapter)
    assert adapter.config.pushes
    assert adapter.high.tolist() == [120, 88]


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        (np.zeros((7, 2)), "51 frames and 7 actions"),
        (np.full((50, 2), np.nan), "finite numbers"),
        (np.zeros((50, 3)), "must have the length 2"),
        (None, "no array named 'actions'"),
    ],
)
def test_a_bad_episode_is_named(logged, tmp_path, actions, message):
    good = shutil.copy(min(logged.glob("*.npz")), tmp_path / "a.npz")
    arrays = {**np.load(good), "actions": actions}
    np.savez(tmp_path / "b.npz", **{name: array for name, array in arrays.items() if array is not None})
    with pytest.raises(WorldModelError, match=message) as error:
        for read in read_log(tmp_path).episodes.values():
            read()
    assert "b.npz" in str(error.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"train all {PUCK} fault=discrete", "needs a Box of real numbers"),
        (f"train all {PUCK} fault=unbounded", "finite bounds"),
        (f"train all {PUCK} fault=blind", "cannot render"),
        (f"train all {PUCK} render_mode=null", "neither observes nor renders"),
        (f"train all {PUCK} fault=shaky agent.size=32 encoder=color", "fixed camera"),
        ("train all encoder=color", "is for agents"),
        (f"train encoder {PUCK}", "use `train all`"),
        ("train all --env Nowhere-v0", "cannot make the environment Nowhere-v0"),
        ("control --env worldmodel/Push-v0 num_object=3", "num_object"),
        ("control --env worldmodel/Push-v0 --goal heart", "unknown goal"),
        ("control --env worldmodel/Push-v0 --planner magic", "unknown planner"),
        ("control --env worldmodel/Push-v0 --model default", "not an agent"),
        ("control --env worldmodel/Arrange-v0 --model push", "actions of length 2, not 6"),
        ("control --env Reacher-v5 --model push", "does not show the scene"),
        (f"control {PUCK}", "no agent is bundled"),
    ],
)
def test_errors_come_in_one_line_before_anything_is_written(refusal, line, message):
    assert message in refusal(line)
    assert not any(path.is_file() for path in Path().rglob("*"))
