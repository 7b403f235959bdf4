import json
import shutil
import tracemalloc
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import toy_envs
from minari.data_collector import EpisodeBuffer
from PIL import Image

import worldmodel.envs  # noqa: F401
from worldmodel import Agent, WorldModel, WorldModelError
from worldmodel.cli import main
from worldmodel.control.horizon import ControlConfig
from worldmodel.data.episodes import read_log
from worldmodel.data.readers import find_clips

PUCK = "--env toy_envs:Puck-v0"
SMALL = "agent.size=128 agent.pushes.dynamics.contact_width=48 agent.walker.steps=3"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line, out="out"):
    assert main([*line.split(), "--out", str(out)]) == 0
    return json.loads(Path(out, "result.json").read_text())


def play(env, agent, seed, steps):
    """The actions taken, and the last `info`."""
    observation, actions = env.reset(seed=seed)[0], []
    agent.reset()
    for _ in range(steps):
        actions.append(agent.act(observation))
        assert actions[-1] in env.action_space
        observation, _, terminated, _, info = env.step(actions[-1])
        if terminated:
            break
    return np.array(actions), info


def test_push_needs_its_learned_dynamics():
    with gymnasium.make("worldmodel/Push-v0", num_objects=2) as env:
        assert play(env, Agent.load("push"), 2 * 10**9, 100)[1]["is_success"]
        blind = Agent.load("push", config=ControlConfig(learned_dynamics=False))
        assert not play(env, blind, 2 * 10**9, 100)[1]["is_success"]


@pytest.mark.parametrize("count", [1, 3, 7])
def test_arrange_takes_any_number_of_objects(count):
    with gymnasium.make("worldmodel/Arrange-v0", num_objects=count) as env:
        assert play(env, Agent.load("arrange"), 2 * 10**9, 100)[1]["is_success"]


@pytest.mark.parametrize("planner", ["gradient", "cem", "icem", "mppi", "hybrid"])
def test_every_planner_acts_within_bounds_and_repeats_itself(planner):
    with gymnasium.make("worldmodel/Push-v0") as env:
        agent = Agent.load("push", planner)
        first, second = (play(env, agent, 1, 4)[0] for _ in range(2))
    assert np.array_equal(first, second)
    assert np.abs(first).max() > 0.3


def test_memory_does_not_grow_with_the_episode():
    with gymnasium.make("worldmodel/Push-v0") as env:
        agent, observation, sizes = Agent.load("push", config=ControlConfig(horizon=1)), env.reset(seed=0)[0], []
        tracemalloc.start()
        for _ in range(90):
            observation = env.step(agent.act(observation))[0]
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert max(sizes[-10:]) - max(sizes[20:30]) < 60 * 5000  # One frame's mask is 50,000 bytes.


def test_control_records_a_star():
    result = run("control --env worldmodel/Arrange-v0 --goal star --split tune --episodes 2 --gif num_objects=4")
    assert (result["success"], result["scores"]["random"]["success"]["mean"]) == (1, 0)
    assert "num_objects: 4" in Path("out/config.yaml").read_text()
    pages = list(next(find_clips("out/control.mp4")).frames())
    assert len(pages) == result["per_episode"][-1]["steps"] + 11
    assert Image.open("out/control.gif").size == pages[0].shape[1::-1]


def test_a_goal_image_is_followed_but_not_called_a_success():
    with gymnasium.make("worldmodel/Arrange-v0", size=300) as env:
        Image.fromarray(env.reset(seed=0)[0]["goal"]).save("goal.jpg", quality=90)
    result = run("control --env worldmodel/Arrange-v0 --goal goal.jpg stop_at_goal=false --steps 30")
    assert "success" not in result
    assert result["pixels_off_goal"] < 0.4 * result["pixels_off_goal_before"]


@pytest.mark.parametrize("name", ["Reacher-v5", "gym_pusht/PushT-v0"])
def test_bundled_agents_reach_goals_from_play(name):
    result = run(f"control --env {name} --split tune --seed 9")
    assert (result["success"], result["scores"]["random"]["success"]["mean"]) == (1, 0)


def test_an_agent_learns_to_push_in_a_users_environment():
    train = f"train all {PUCK} {SMALL} agent.play.episodes=60 agent.pushes.schedule.steps=400"
    run(train, "puck")
    weights = Path("puck/agent.safetensors").read_bytes()
    next(Path("puck/work/play").glob("*.slots.npy")).unlink()
    run(train, "puck")
    assert Path("puck/agent.safetensors").read_bytes() == weights
    assert "pixels_off_goal" in run(f"control {PUCK} --model puck --steps 2")

    env, agent = toy_envs.Puck("rgb_array"), Agent.load("puck")
    for seed in range(2):
        env.reset(seed=seed)
        env.puck = wanted = env.puck + 20 * (env.hand - env.puck) / 22  # Towards the hand, which must go round it.
        env.hand = np.array([10.0, 10])
        agent.reset(goal=env.render())
        env.reset(seed=seed)
        for _ in range(30):
            env.step(agent.act(env.render()).astype(np.float64))
        assert np.linalg.norm(env.puck - wanted) < 5


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episodes")
    run(f"collect {PUCK} --episodes 12 {SMALL}", folder)
    return folder


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_files_and_minari_train_the_same_agent(logged, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    buffers = []
    for episode in map(np.load, sorted(logged.glob("*.npz"))):
        never = [False] * len(episode["actions"])
        buffers.append(
            EpisodeBuffer(
                None, None, None, {"top": episode["frames"]}, episode["actions"], [0.0] * len(never), never, never
            )
        )
    images = gymnasium.spaces.Dict({"top": gymnasium.spaces.Box(0, 255, (96, 128, 3), np.uint8)})
    minari.create_dataset_from_buffers(
        "puck-v0", buffers, action_space=toy_envs.Puck().action_space, observation_space=images, jpeg_encoding=False
    )
    for out, data in (("a", logged), ("b", "minari/puck-v0")):
        run(f"train all --data {data} {SMALL} agent.pushes.schedule.steps=5", out)
    assert Path("a/agent.safetensors").read_bytes() == Path("b/agent.safetensors").read_bytes()
    body = Agent.load("a").model.body
    assert (body.config.kind, body.config.pushes, body.high.tolist()) == ("fixed", True, [120, 88])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"actions": np.zeros((7, 2))}, "51 frames and 7 actions"),
        ({"actions": np.full((50, 2), np.nan)}, "finite numbers"),
        ({"actions": np.zeros((50, 3))}, "must have the length 2"),
        ({"actions": None}, "no array named 'actions'"),
    ],
)
def test_a_bad_episode_is_named(logged, change, message):
    shutil.copy(first := min(logged.glob("*.npz")), "a.npz")
    np.savez("b.npz", **{key: value for key, value in {**np.load(first), **change}.items() if value is not None})
    with pytest.raises(WorldModelError, match=message) as error:
        [read() for read in read_log(Path()).episodes.values()]
    assert "b.npz" in str(error.value)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"train all {PUCK} fault=discrete", "needs a Box of real numbers"),
        (f"train all {PUCK} fault=unbounded", "finite bounds"),
        (f"train all {PUCK} fault=blind", "cannot render"),
        (f"train all {PUCK} render_mode=null", "neither observes nor renders"),
        (f"train all {PUCK} fault=shaky agent.size=32", "fixed camera"),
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
def test_errors_come_in_one_line_before_anything_is_written(line, message, capsys):
    assert main(line.split()) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert not any(path.is_file() for path in Path().rglob("*"))


def test_api_misuse_is_explained():
    with pytest.raises(WorldModelError, match="is an agent"):
        WorldModel.load("push")
    with gymnasium.make("worldmodel/Push-v0") as env:
        agent, image = Agent.load("push"), env.reset(seed=0)[0]["pixels"]
    with pytest.raises(WorldModelError, match="needs a goal"):
        agent.act(image)
    with pytest.raises(WorldModelError, match="uint8 RGB"):
        agent.act({"pixels": image / 255, "goal": image})
    with pytest.raises(WorldModelError, match="shows none of the objects"):
        agent.act({"pixels": image, "goal": agent.model.backdrop.plate(image)})
