"""Small environments that owe nothing to ours, as a user might write them."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

Y, X = np.mgrid[:96, :128]
CHEQUERS = np.where((X // 16 + Y // 16) % 2, 235, 190).astype(np.uint8)[..., None].repeat(3, -1)
RED, BLUE = (200, 30, 30), (20, 60, 200)


def draw(*discs):
    """An image of discs, each given as its x, y centre, its radius and its colour."""
    image = CHEQUERS.copy()
    for (x, y), radius, colour in discs:
        image[np.hypot(X - x, Y - y) < radius] = colour
    return image


class Puck(gymnasium.Env):
    """A blue hand that follows a target position, and a red puck that it can shove. It only renders."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, fault=None):
        self.render_mode = render_mode
        self.fault = fault
        self.observation_space = Discrete(1)
        positions = Box(np.array([8.0, 8]), np.array([120.0, 88]), dtype=np.float64)
        self.action_space = {"discrete": Discrete(3), "unbounded": Box(-np.inf, np.inf, (2,))}.get(fault, positions)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.puck = self.np_random.uniform((44, 32), (84, 64))
        angle = self.np_random.uniform(0, 7)
        self.hand = self.puck + 22 * np.array([np.cos(angle), np.sin(angle)])
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        for _ in range(8):
            self.hand = self.hand + 0.05 * (action - self.hand)
            distance = np.linalg.norm(self.puck - self.hand)
            if distance < 12:
                self.puck = (self.hand + 12 * (self.puck - self.hand) / distance).clip(20, (108, 76))
        return 0, 0.0, False, False, {}

    def render(self):
        if self.fault == "blind":
            raise NotImplementedError
        if self.fault == "shaky":
            return self.np_random.integers(256, size=(96, 128, 3), dtype=np.uint8)
        return draw((self.puck, 7, RED), (self.hand, 5, BLUE))[::-1]


def plain_convention(image, goal, solved):
    return {"pixels": image, "goal": goal}, {"is_success": solved}


class Dot(gymnasium.Env):
    """A dot that moves up to `speed` pixels a step towards a goal. It takes no `render_mode`, and has no time limit.

    `convention` turns the image, the goal image and the verdict into an observation and an `info`. `draw_start` turns
    the seeded generator into the dot's place.
    """

    GOAL = np.array([110.0, 48])

    def __init__(self, convention=plain_convention, speed=4.0, draw_start=lambda rng: rng.uniform(10, 40, 2)):
        self.convention = convention
        self.speed = speed
        self.draw_start = draw_start
        self.observation_space = Discrete(1)
        self.action_space = Box(-1, 1, (2,))

    def image(self):
        return draw((self.place, 6, BLUE))

    def _show(self):
        self.solved = bool(np.linalg.norm(self.place - self.GOAL) < 2)
        return self.convention(self.image(), draw((self.GOAL, 6, BLUE)), self.solved)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.draw_start(self.np_random)
        return self._show()

    def step(self, action):
        self.place = self.place + self.speed * action
        observation, info = self._show()
        return observation, 0.0, self.solved, False, info


gymnasium.register("Puck-v0", Puck, max_episode_steps=60)
gymnasium.register("Dot-v0", Dot)
