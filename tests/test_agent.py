"""The bundled agents through the Python API."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
import torch
from playing import TEST_SEED, play, succeeds

import worldmodel.envs  # noqa: F401
from worldmodel import Agent, Slots, WorldModel, WorldModelError
from worldmodel.control.horizon import ControlConfig
from worldmodel.envs.layouts import VIEW
from worldmodel.slots import SHAPED_POSE


def succeeds_in_100_steps(env, agent):
    return succeeds(env, agent.act, steps=100)


def test_push_needs_its_learned_dynamics():
    with gymnasium.make("worldmodel/Push-v0", num_objects=2) as env:
        assert succeeds_in_100_steps(env, Agent.load("push"))
        assert not succeeds_in_100_steps(env, Agent.load("push", config=ControlConfig(learned_dynamics=False)))


@pytest.mark.parametrize("count", [1, 3, 7])
def test_arrange_takes_any_number_of_objects(count):
    with gymnasium.make("worldmodel/Arrange-v0", num_objects=count) as env:
        assert succeeds_in_100_steps(env, Agent.load("arrange"))


@pytest.mark.parametrize("planner", ["gradient", "cem", "icem", "mppi", "hybrid"])
def test_every_planner_acts_within_bounds_and_repeats_itself(planner):
    agent = Agent.load("push", planner)
    with gymnasium.make("worldmodel/Push-v0") as env:
        first, _ = play(env, agent.act, seed=1, steps=4)
        agent.reset()
        second, _ = play(env, agent.act, seed=1, steps=4)
    assert np.array_equal(first, second)
    assert np.abs(first).max() > 0.3


def test_memory_does_not_grow_with_the_episode():
    agent = Agent.load("push", config=ControlConfig(horizon=1))
    sizes = []
    with gymnasium.make("worldmodel/Push-v0") as env:
        observation, _ = env.reset(seed=0)
        tracemalloc.start()
        for _ in range(90):
            observation = env.step(agent.act(observation))[0]
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert max(sizes[-10:]) - max(sizes[20:30]) < 60 * 5000  # One frame's mask is 50,000 bytes.


def test_misuse_is_explained():
    with pytest.raises(WorldModelError, match="is a video model"):
        Agent.load("default")
    agent = Agent.load("push")
    with gymnasium.make("worldmodel/Push-v0") as env:
        image = env.reset(seed=0)[0]["pixels"]
    with pytest.raises(WorldModelError, match="needs a goal"):
        agent.act(image)
    with pytest.raises(WorldModelError, match="image"):
        agent.act({"pixels": np.zeros(7), "goal": image})
    with pytest.raises(WorldModelError, match="shows none of the objects"):
        agent.act({"pixels": image, "goal": agent.encoder.background.empty_scene(image)})


# An agent as a world model.

ENVIRONMENTS = {"push": "worldmodel/Push-v0", "arrange": "worldmodel/Arrange-v0", "reacher": "Reacher-v5"}
PAST = 8  # Steps of each recording that are the history.


def record(name, commands, **settings):
    """Return the frames of an episode, and the simulator's true positions (T, M, 2) of whatever moves."""
    frames = []
    positions = []
    with gymnasium.make(ENVIRONMENTS[name], render_mode="rgb_array", **settings) as env:
        env.reset(seed=0)
        env.render()  # This aims Reacher's camera.
        env.reset(seed=TEST_SEED)
        for command in [None, *commands]:
            if command is not None:
                env.step(command.astype(np.float32))
            frames.append(env.render())
            positions.append(np.array(getattr(env.unwrapped, "positions", np.nan)))
    return np.stack(frames), np.stack(positions)


@pytest.fixture(scope="module", params=ENVIRONMENTS)
def recording(request):
    """An agent, and an episode of random commands that ends in four steady ones."""
    name = request.param
    rng = np.random.default_rng(0)
    length = 4 if name == "arrange" else 2
    commands = 0.5 * np.vstack([rng.uniform(-1, 1, (PAST, length)), np.ones((4, length))])
    settings = {"width": 224, "height": 224} if name == "reacher" else {"num_objects": 2}
    return name, WorldModel.load(name), commands, *record(name, commands, **settings)


@torch.no_grad()
def test_imagined_motor_commands_do_what_the_environment_does(recording):
    name, agent, commands, frames, positions = recording
    slots = agent.encode(frames[None])
    history = slots[:, : PAST + 1]
    shows = slots.visible[0, PAST] & slots.visible[0, -1]

    def imagined_end(future_commands):
        return agent.imagine(history, future_commands[None], past_actions=commands[None, :PAST]).centres[0, -1, shows]

    seen_end = slots.centres[0, -1, shows]
    travel = (seen_end - slots.centres[0, PAST, shows]).norm(dim=-1).max()
    assert (imagined_end(commands[PAST:]) - seen_end).norm(dim=-1).max() < 0.2 * travel
    assert (imagined_end(-commands[PAST:]) - seen_end).norm(dim=-1).max() > 0.5 * travel
    if name != "reacher":
        on_the_table = imagined_end(commands[PAST:]).numpy() * [VIEW, -VIEW]
        misses = np.linalg.norm(on_the_table[:, None] - positions[-1], axis=-1).min(0)
        assert misses.max() < 0.2 * VIEW * travel


def test_an_agent_tracks_forecasts_and_plans(recording):
    name, agent, _, frames, _ = recording
    tracks = agent.track(frames, fps=30)
    assert tracks.masks.shape == frames.shape[:3]
    assert tracks.is_object[-1].sum() == {"push": 3, "arrange": 2, "reacher": 2}[name]

    future = agent.rollout(frames[:PAST], horizon=3)
    assert future.masks.shape == (4, 128, 128)
    assert set(np.unique(future.masks[-1])) == {0, *np.flatnonzero(tracks.is_object[PAST - 1])}

    plan = agent.plan(frames[:PAST], frames[-1] if name == "reacher" else "line")
    assert len(plan.object_ids) == 2  # A pusher is not one of the things to arrange.
    assert plan.outcome.error_after_px < min(2.5, plan.outcome.error_before_px / 2)


@pytest.mark.parametrize(
    ("name", "actions", "past_actions", "message"),
    [
        ("push", (4, 2), None, r"\(B, H, A\)"),
        ("push", (1, 4, 3), None, "length 2, not 3"),
        ("push", (1, 0, 2), None, "1 to 200 steps"),
        ("push", (1, 4, 2), (1, 3, 2), r"past_actions must have the shape \(1, 2, 2\)"),
        ("arrange", (1, 4, 4), None, "needs `past_actions`"),
        ("arrange", (1, 4, 4), (1, 2, 4), "all 4 of their channels"),
    ],
)
def test_commands_that_do_not_fit_are_refused(name, actions, past_actions, message):
    history = Slots.from_vectors(torch.zeros(1, 3, 13, 3 + SHAPED_POSE), pose_width=SHAPED_POSE)
    with pytest.raises(WorldModelError, match=message):
        Agent.load(name).imagine(history, torch.ones(actions), past_actions=past_actions and torch.ones(past_actions))
