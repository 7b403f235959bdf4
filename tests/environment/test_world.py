import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box
from gymnasium.wrappers import FrameStackObservation, GrayscaleObservation
from toy_envs import BLUE, RED, Dot, draw

from worldmodel import WorldModelError
from worldmodel.environment import World

GOAL, WRIST = draw((Dot.GOAL, 6, BLUE)), draw(((60, 60), 20, RED))
RIGHT = np.array([1, 0], np.float32)


@pytest.mark.parametrize(
    "convention",
    [
        lambda image, goal, solved: (image, {"goal": goal, "success": solved}),
        lambda image, goal, solved: (image, {"goal": goal.transpose(2, 0, 1) / 255, "success": np.array([solved])}),
        lambda image, goal, solved: ({"observation": image, "desired_goal": goal}, {"is_success": float(solved)}),
        lambda image, goal, solved: (
            image,
            {"success": solved} if solved else {"goal": np.ones(2), "goal_rendered": goal, "success": solved},
        ),
    ],
)
def test_the_goal_and_the_verdict_are_found(convention):
    world = World(Dot(convention, draw_start=lambda _: Dot.GOAL - [4, 0]))
    assert world.has_goal
    first, last = world.reset(1), world.step(RIGHT)
    assert (first.success, last.success) == (False, True)
    assert np.array_equal(first.goal, GOAL)
    assert np.array_equal(last.goal, GOAL)


def test_a_goal_that_is_no_image_is_named():
    world = World(Dot(lambda image, *_: ({"pixels": image, "desired_goal": np.ones(3)}, {})))
    assert (world.has_goal, world.unseen_goal) == (False, "desired_goal")


def test_a_goal_that_cannot_be_read_is_refused():
    with pytest.raises(WorldModelError, match=r"the goal image 'goal' .* scale is unknown"):
        World(Dot(lambda image, goal, _: (image, {"goal": goal / 50 - 2})))


@pytest.mark.parametrize("grey", [False, True])
def test_gymnasiums_frame_stack_gives_the_present_frame(grey):
    dot = Dot(lambda image, goal, _: (image, {"goal": goal}))
    dot.observation_space = Box(0, 255, GOAL.shape, np.uint8)
    world = World(FrameStackObservation(GrayscaleObservation(dot) if grey else dot, 3))
    for _ in range(3):
        view = world.step(RIGHT)
        assert np.array_equal(view.pixels.min(-1) < 100, dot.image().min(-1) < 100)
    assert np.array_equal(view.goal, GOAL)


class TwoCameras(Dot):
    render_mode = "rgb_array"

    def render(self):
        return 255 - self.image()


def test_of_several_cameras_the_user_picks_the_one_that_a_goal_belongs_to():
    env = TwoCameras(lambda image, goal, _: ({"front": image, "wrist": WRIST, "goal": goal}, {}))
    with pytest.raises(WorldModelError, match=r"several cameras \(front, wrist\)"):
        World(env)
    assert np.array_equal(World(env, "front").reset(3).pixels, env.image())
    assert np.array_equal(World(env, "render").reset(3).pixels, env.render())


def test_with_several_cameras_and_no_goal_the_rendering_is_used():
    env = TwoCameras(lambda image, *_: ({"front": image, "wrist": WRIST}, {}))
    assert np.array_equal(World(env).reset(3).pixels, env.render())


def test_a_reset_that_draws_from_the_global_generator_repeats_and_leaves_it_alone():
    np.random.seed(5)
    expected = np.random.random()
    np.random.seed(5)
    world = World(Dot(draw_start=lambda _: np.random.uniform(10, 80, 2)))
    first, other, again = (world.reset(seed).pixels for seed in (1, 2, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert np.random.random() == expected


def test_an_error_in_a_reset_keeps_its_cause():
    with pytest.raises(WorldModelError, match=r"cannot reset Dot-v0: KeyError: 'start' \(test_world.py, line \d+\)"):
        World(gymnasium.make("Dot-v0", draw_start=lambda _: {}["start"], disable_env_checker=True))
