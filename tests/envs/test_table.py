"""What is particular to Arrange and Push."""

import gymnasium
import numpy as np

from worldmodel.envs import layouts


def test_arranges_actuators_are_shuffled():
    first_entry_only = np.eye(8, dtype=np.float32)[0]
    moved_objects = set()
    with gymnasium.make("worldmodel/Arrange-v0", num_objects=4, size=64) as env:
        for seed in range(12):
            env.reset(seed=seed)
            before = env.unwrapped.positions.copy()
            env.step(first_entry_only)
            distances = np.linalg.norm(env.unwrapped.positions - before, axis=1)
            (moved,) = np.flatnonzero(distances > 0.01)
            moved_objects.add(moved)
    assert len(moved_objects) > 2


def test_pushs_goal_image_shows_the_star_and_no_pusher():
    with gymnasium.make("worldmodel/Push-v0", goal="star", size=128) as env:
        observation, _ = env.reset(seed=2)

    tips = 63.5 + layouts.shape("star", 5) * (1, -1) / layouts.PIXEL
    columns, rows = np.rint(tips).astype(int).T
    colourfulness = np.ptp(observation["goal"][rows, columns], axis=-1)
    assert colourfulness.min() > 80

    dark_pixels = {key: (image.max(-1) < 45).sum() for key, image in observation.items()}
    assert dark_pixels["goal"] < 10
    assert dark_pixels["pixels"] > 30
