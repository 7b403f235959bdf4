from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from toy_envs import Dot

import worldmodel.envs  # noqa: F401
from worldmodel.environment.opening import open_world

CONTROL = "control --env Mine-v0 --model arrange --split tune"


@pytest.fixture
def register(monkeypatch):
    """Registers a function that makes an environment as Mine-v0."""
    return lambda make: monkeypatch.setitem(gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", make))


class Recast(gymnasium.Wrapper):
    """Arrange with one object, in another convention. It takes no `render_mode`."""

    def __init__(self, convention):
        super().__init__(gymnasium.make("worldmodel/Arrange-v0", num_objects=1, max_steps=40).unwrapped)
        self.convention = convention
        self.episode = None

    def reset(self, *, seed=None, options=None):
        self.episode = seed % 10
        seen, _ = self.env.reset(seed=seed)
        return self.convention(self, seen["pixels"], seen["goal"], False)

    def step(self, action):
        seen, *rest, info = self.env.step(action)
        observation, info = self.convention(self, seen["pixels"], seen["goal"], info["is_success"])
        return observation, *rest, info


def test_a_goal_in_info_is_reached_through_a_picked_camera(register, run, refusal):
    def convention(_, image, goal, solved):
        cameras = {"top": image.transpose(2, 0, 1) / 255, "wrist": image[::-1]}
        return cameras, {"goal": goal.transpose(2, 0, 1) / 255, "success": solved}

    register(lambda: Recast(convention))
    assert "several cameras (top, wrist)" in refusal(CONTROL)
    result = run(f"{CONTROL} --camera top")
    assert (result["goal_source"], result["success"]) == ("environment", 1)


@pytest.mark.parametrize("bad", [0, 1])
def test_a_goal_that_matches_nothing_loses_one_episode(register, run, capsys, bad):
    def convention(env, image, goal, solved):
        return image, {"goal": np.full_like(goal, 200) if env.episode == bad else goal, "success": solved}

    register(lambda: Recast(convention))
    result = run(f"{CONTROL} --episodes 2")
    assert (result["success"], list(result["errors"])) == (0.5, [str(bad)])
    assert f"episode {bad} counts as a failure: the" in capsys.readouterr().out
    assert Path("runs/control/control.mp4").exists()


def test_a_goal_from_play_is_not_passed_off_as_the_environments(register, run, capsys):
    register(lambda: Recast(lambda _, image, *__: ({"pixels": image, "desired_goal": np.ones(2)}, {"success": True})))
    result = run(f"{CONTROL} --steps 1")
    assert result["goal_source"] == "play"
    assert "success" not in result
    assert result["pixels_off_goal_before"] > 0
    assert "came from play, and are not the environment's own task: its 'desired_goal'" in capsys.readouterr().out


def test_an_environment_may_reject_the_render_mode(register):
    def make(render_mode=None):
        if render_mode is not None:
            raise ValueError(f"{render_mode} is not supported")
        return Dot()

    register(make)
    with open_world("Mine-v0", {}) as world:
        assert world.has_goal


def _missing_key(**_):
    return {}["robot"]


def _no_message(**_):
    raise NotImplementedError


def _chained(**_):
    raise RuntimeError("set-up failed") from OSError("no licence")


def _wrong_type():
    return len(3)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (_missing_key, "KeyError: 'robot' (test_control.py, line"),
        (_no_message, "NotImplementedError"),
        (_chained, "caused by OSError: no licence"),
        (_wrong_type, "TypeError: object of type 'int' has no len()"),
    ],
)
def test_an_error_on_making_an_environment_keeps_its_cause(register, refusal, make, cause):
    register(make)
    assert cause in refusal(CONTROL)
