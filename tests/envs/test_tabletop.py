"""What is particular to Tabletop. `test_rearrangement.py` covers what it shares with Push."""

import itertools

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_pusher import TASKS, ScriptedPusher, succeeds

from worldmodel.envs.tabletop import arm, objects
from worldmodel.envs.tabletop.camera import Sensor

REST = np.zeros(2, np.float32)


def make(**arguments):
    return gymnasium.make("worldmodel/Tabletop-v0", **{"size": 64, "render_mode": "rgb_array", **arguments})


@pytest.mark.parametrize("task", TASKS)
def test_a_scripted_pusher_succeeds_within_the_budget_and_a_random_one_does_not(task):
    with make(**TASKS[task]) as env:
        for seed in range(2):
            env.reset(seed=seed)
            assert succeeds(env, ScriptedPusher(env).act)
        env.reset(seed=0)
        env.action_space.seed(0)
        assert not succeeds(env, env.action_space.sample)


def test_the_camera_is_oblique_differs_between_episodes_and_sees_every_corner():
    tilts = set()
    with make(num_objects=4) as env:
        table = env.unwrapped
        for seed in range(12):
            env.reset(seed=seed)
            backwards = table._data.cam_xmat[0].reshape(3, 3)[:, 2]
            tilts.add(np.degrees(np.arccos(backwards[2])))

            table.positions[:] = list(itertools.product([-5, 5], repeat=2))
            table.pusher_position[:] = 0
            masks = table.object_masks()
            assert {1, 2, 3, 4} <= set(np.unique(masks[1:-1, 1:-1]))
    assert len(tilts) == 12
    assert 30 <= min(tilts) < max(tilts) <= 50


def test_look_alikes_and_no_others_may_take_each_others_goals():
    outcomes = set()
    with make(num_objects=2) as env:
        table = env.unwrapped
        for seed in range(12):
            env.reset(seed=seed)
            model = table._model
            first_geom, second_geom = model.body_geomadr[1:3]
            share_a_skin = model.geom_matid[first_geom] == model.geom_matid[second_geom]

            table.positions[:] = table.targets[::-1]
            table.pusher_position[:] = 6
            *_, info = env.step(REST)
            assert info["is_success"] == share_a_skin
            outcomes.add(info["is_success"])
    assert outcomes == {True, False}


def test_the_goal_image_shows_the_objects_at_their_targets_and_no_arm():
    with make(size=128) as env:
        observation, _ = env.reset(seed=0)
        table = env.unwrapped
        table.positions[:] = table.targets
        masks = table.object_masks()
        difference = np.abs(env.render().astype(int) - observation["goal"]).mean(-1)
    is_arm = masks == 4
    is_object = (masks > 0) & ~is_arm
    assert np.median(difference[is_object]) < 10
    assert np.median(difference[is_arm]) > 25


@pytest.mark.parametrize("seed", range(3))
def test_the_roof_hides_the_middle_of_the_table_but_not_the_starts(seed):
    with make(num_objects=1, occluder=True, size=128) as env:
        env.reset(seed=seed)
        table = env.unwrapped
        table.pusher_position[:] = 6

        def visible_pixels(y):
            table.positions[:] = (-2, y)
            return (table.object_masks() == 1).sum()

        assert visible_pixels(0) == 0
        assert min(visible_pixels(-2.1), visible_pixels(2.1)) > 0.7 * visible_pixels(4)


def test_the_arm_hides_an_object_that_it_passes_over():
    with make(num_objects=1, size=128) as env:
        env.reset(seed=0)
        table = env.unwrapped
        table.positions[:] = 0

        def visible_pixels(rod_y):
            table.pusher_position[:] = (-3, rod_y)
            return (table.object_masks() == 1).sum()

        sweep = [visible_pixels(rod_y) for rod_y in np.linspace(-4, 4, 33)]
    assert min(sweep) < 0.5 * max(sweep)


def test_a_still_scene_has_fresh_noise_and_drifting_light():
    with make() as env:
        env.reset(seed=0)
        frames = np.stack([env.step(REST)[0]["pixels"] for _ in range(60)]).astype(float)
        assert np.array_equal(env.render(), frames[-1])
    assert np.diff(frames, axis=0).std() > 2
    brightness = frames.mean((1, 2, 3))
    assert np.ptp(brightness) > 3
    assert np.abs(np.diff(brightness)).max() < 1.5


def test_sensor_noise_is_centred_and_independent_between_exposures():
    sensor = Sensor(np.random.default_rng(0), size=64)
    grey = np.full((64, 64, 3), 128, np.uint8)
    images = np.stack([sensor.capture(grey, exposure) for exposure in range(50)]).astype(float)
    mean_image = images.mean(0)
    noise = images - mean_image
    assert 2 <= noise.std() <= 5
    assert abs(np.corrcoef(noise[0].ravel(), noise[1].ravel())[0, 1]) < 0.06
    assert mean_image.mean(-1).max() == pytest.approx(128, abs=1.5)


def test_gravity_brings_a_lifted_object_down_and_friction_stops_a_sliding_one():
    with make(num_objects=1) as env:
        env.reset(seed=0)
        data = env.unwrapped._data
        resting_height = data.qpos[2]
        data.qpos[:3] = (0, 0, resting_height + 1)
        data.qvel[0] = 3
        env.unwrapped.pusher_position[:] = 6
        for _ in range(5):
            env.step(REST)
        assert data.qpos[2] == pytest.approx(resting_height, abs=0.01)
        assert np.abs(data.qvel[:3]).max() < 0.01


@given(seed=st.integers(0, 10**6))
def test_objects_are_one_width_across_on_average(seed):
    parts = objects.random_shape(np.random.default_rng(seed))
    outline = np.concatenate([part.vertices[:, :2] for part in parts])
    angles = np.linspace(0, np.pi, 180, endpoint=False)
    widths = np.ptp(outline @ [np.cos(angles), np.sin(angles)], axis=0)
    assert widths.mean() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("rod", [(-6.3, -6.3), (6.3, -6.3), (0, 6.3), (1, 2)])
def test_the_arms_links_reach_the_rod_everywhere(rod):
    elbow = arm.elbow_position(np.array(rod))
    assert np.linalg.norm([elbow - arm.SHOULDER, elbow - rod], axis=1) == pytest.approx(arm.LINK_LENGTH)
