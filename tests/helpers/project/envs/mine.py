"""An environment that only this project has."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box


class Task(gymnasium.Env):
    """It shows the last action as a shade of grey."""

    def __init__(self):
        self.observation_space = Box(0, 255, (32, 32, 3), np.uint8)
        self.action_space = Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros((32, 32, 3), np.uint8), {}

    def step(self, action):
        return np.full((32, 32, 3), int(100 + 100 * action[0]), np.uint8), 0.0, False, False, {}


gymnasium.register("Task-v0", Task, max_episode_steps=5)
