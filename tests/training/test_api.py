"""`worldmodel.train`, on slots and on an encoder from outside the package."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from small_training import QUICK, OneDisc, disc_clip, gliding
from toy_envs import Dot

import worldmodel
from worldmodel import Agent, Slots, WorldModel, WorldModelError
from worldmodel.settings import load_settings


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_dynamics_learn_from_any_slots_and_then_plan():
    losses = {}
    schedule = ["training.dynamics.steps=120", "training.dynamics.batch=16", "training.dynamics.learning_rate=0.01"]
    settings = ["preset=tiny", "dynamics.depth=1", *schedule]
    worldmodel.train("dynamics", data=gliding(clips=16), out="mine", settings=settings, on_losses=losses.update)
    assert set(losses) == {"appearance", "centre", "extent"}

    model = WorldModel.load("mine")
    assert model.dynamics.speed_limit.item() == pytest.approx(0.02, rel=1e-3)
    plan = model.plan(gliding(clips=16)[0], "line")
    assert plan.object_ids.tolist() == [1, 2]
    assert plan.outcome.error_after_px < plan.outcome.error_before_px / 5


def test_a_batch_a_list_and_a_written_cache_train_the_same_dynamics(run):
    slots = gliding()
    Path("cache").mkdir()
    Path("cache/store.json").write_text('{"format": 1, "kind": "slots"}')
    for index in range(len(slots)):
        np.save(f"cache/{index}.slots.npy", slots.vectors[index].numpy())
        np.save(f"cache/{index}.active.npy", slots.visible[index].numpy())

    worldmodel.train("dynamics", data=slots, out="batch", settings=QUICK)
    worldmodel.train(
        "dynamics", data=(slots[row] for row in range(len(slots))), out="list", settings=load_settings(QUICK)
    )
    run(f"train dynamics --data cache --out command {' '.join(QUICK)}")
    assert len({Path(out, "dynamics.safetensors").read_bytes() for out in ("batch", "list", "command")}) == 1


def test_clips_may_differ_in_their_number_of_slots_and_leave_inactive_ones_undefined():
    full, other = gliding()[0], gliding()[1]
    absent = other.replace(visible=other.visible & torch.tensor([True, True, False]))
    undefined = absent.replace(pose=absent.pose.masked_fill(~absent.visible[..., None], torch.nan))
    for out, second in {"fewer": other[:, :2], "undefined": undefined}.items():
        model = worldmodel.train(data=[full, second], out=out, settings=QUICK)
        assert model.dynamics.speed_limit.item() == pytest.approx(0.02, rel=1e-3)


@pytest.mark.parametrize("fps", [3, 12, 25])
def test_slots_at_any_rate_teach_their_true_speed(fps):
    model = worldmodel.train("dynamics", data=gliding(frames=14), fps=fps, out="mine", settings=QUICK)
    assert model.dynamics.speed_limit.item() == pytest.approx(0.02 * fps / 12, rel=1e-3)


def test_your_own_encoder_gets_dynamics_from_clips_at_their_true_speed():
    np.save("clip.npy", disc_clip(frames=8, pixels_per_frame=4))
    model = worldmodel.train(data="clip.npy", fps=4, encoder=OneDisc(), out="mine", settings=QUICK)
    assert isinstance(model.encoder, OneDisc)
    assert model.dynamics.speed_limit.item() == pytest.approx(4 * 4 / 12 * 2 / 64, rel=1e-3)
    assert model.rollout(np.load("clip.npy"), horizon=2).masks.shape == (3, 128, 128)


def test_your_own_encoder_and_environment_give_an_agent():
    env = Dot(convention=lambda image, goal, solved: (image, {}))
    overrides = [
        "agent.play.episodes=4",
        *(f"agent.{kind}.schedule.steps=2" for kind in ("moves", "pushes", "commands")),
    ]
    agent = worldmodel.train(env=env, encoder=OneDisc(), out="mine", settings=[*overrides, "agent.waypoints.steps=2"])
    assert isinstance(agent, Agent)
    assert (type(agent.encoder), agent.adapter.action, agent.walker) == (OneDisc, "centre", None)
    assert "agent.play.episodes=4" in json.loads(Path("mine/model.json").read_text())["commands"][0]


class Unregistered(OneDisc):
    pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"stage": "decoder"}, "not decoder"),
        ({"data": "clips", "env": "Pendulum-v1"}, "not both"),
        ({"encoder": OneDisc(), "model": "default"}, "not both"),
        ({"encoder": Unregistered()}, "must be registered"),
        ({"encoder": torch.nn.Identity()}, "must be a `SlotEncoder`"),
        ({"env": object()}, "must be a Gymnasium environment"),
        ({"settings": "preset=tiny"}, "or a list"),
        ({"settings": {"preset": "tiny"}}, "or a list"),
        ({"stage": "walker", "data": gliding()}, "only the dynamics"),
        ({"data": np.zeros((2, 9, 3, 8))}, "not ndarray"),
        ({"data": gliding()[0, 0]}, r"not the shape \(3,\)"),
        ({"data": gliding(frames=3)}, "at least 6 frames"),
        ({"data": gliding(), "split": "train"}, "applies to clips"),
        ({"data": gliding(), "model": "default"}, "which encoder made them"),
        ({"data": [gliding(), Slots.from_vectors(torch.zeros(9, 3, 5))]}, "differ in width"),
        ({"data": Slots.from_vectors(torch.full((9, 3, 5), torch.nan))}, "not finite"),
        ({"data": gliding(), "settings": ["dynamics.action=centre", "dynamics.rigid=true"]}, "are an agent's"),
        ({"stage": "dynamics", "model": "push"}, "is an agent"),
        ({"data": "clips", "start": "push"}, "is an agent"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    Path("clips").mkdir()
    with pytest.raises(WorldModelError, match=message):
        worldmodel.train(**{"out": "mine", "settings": QUICK} | arguments)
    assert not Path("mine/model.json").exists()
