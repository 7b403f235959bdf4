"""Small environments that owe nothing to ours, as a user might write them."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

Y, X = np.mgrid[:96, :128]


class Puck(gymnasium.Env):
    """A blue hand that follows a target position, and a red puck that it can shove. It only renders."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, fault=None):
        self.render_mode, self.fault = render_mode, fault
        self.observation_space = Discrete(1)
        spaces = {"discrete": Discrete(3), "unbounded": Box(-np.inf, np.inf, (2,))}
        self.action_space = spaces.get(fault, Box(np.array([8.0, 8]), np.array([120.0, 88]), dtype=np.float64))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.puck, angle = self.np_random.uniform((44, 32), (84, 64)), self.np_random.uniform(0, 7)
        self.hand = self.puck + 22 * np.array([np.cos(angle), np.sin(angle)])
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        for _ in range(8):
            self.hand = self.hand + 0.05 * (action - self.hand)
            if (distance := np.linalg.norm(self.puck - self.hand)) < 12:
                self.puck = (self.hand + 12 * (self.puck - self.hand) / distance).clip(20, (108, 76))
        return 0, 0.0, False, False, {}

    def render(self):
        if self.fault == "blind":
            raise NotImplementedError
        if self.fault == "shaky":
            return self.np_random.integers(256, size=(96, 128, 3), dtype=np.uint8)
        image = np.where((X // 16 + Y // 16) % 2, 235, 190).astype(np.uint8)[..., None].repeat(3, -1)
        for (x, y), radius, colour in ((self.puck, 7, (200, 30, 30)), (self.hand, 5, (20, 60, 200))):
            image[np.hypot(X - x, Y - y) < radius] = colour
        return image[::-1]


gymnasium.register("Puck-v0", Puck, max_episode_steps=60)
