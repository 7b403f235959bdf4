"""Play: commands that know of no goal and no reward."""

import numpy as np
import torch
from numpy.random import Generator

from worldmodel.control.body import Body
from worldmodel.control.motor import Motor
from worldmodel.perception.shape import PLACE, SIZE, Sight


class RandomPolicy:
    """Random commands from -1 to 1, whose strength and smoothness differ between episodes."""

    def __init__(self, commands: int, rng: Generator, gentlest: float = 0.05) -> None:
        self.rng, self.noise = rng, rng.standard_normal(commands)
        self.strength, self.memory = gentlest ** rng.random(), rng.choice([0, 0.5, 0.85])

    def __call__(self) -> np.ndarray:
        self.noise = self.memory * self.noise + (1 - self.memory**2) ** 0.5 * self.rng.standard_normal(len(self.noise))
        return (self.strength * self.noise).clip(-1, 1).astype(np.float32)


class Play:
    """Babbles or, with a body that can move other things, makes random strokes at them, so that contact is frequent."""

    def __init__(self, body: Body, rng: Generator) -> None:
        self.body, self.rng = body, rng
        self.motor, self.babble = Motor(body, body.config.commands), RandomPolicy(body.config.commands, rng)
        self._velocity, self._left = np.zeros((1, 2)), 0

    def _stroke(self, sight: Sight, others: np.ndarray) -> None:
        """Head through a random point near an object, a near one more often, or now and then anywhere."""
        rng, speed, own = self.rng, float(self.body.speed), sight.slots[self.motor.driven, PLACE]
        chances = (np.linalg.norm(sight.slots[others, PLACE] - own[0], axis=1) + 0.05) ** -2.0
        target = sight.slots[rng.choice(others, p=chances / chances.sum())]
        radius = np.exp(target[SIZE])
        heading = target[PLACE] + radius * rng.standard_normal(2) - own
        away = np.linalg.norm(heading[0]) - 3 * radius
        if away < 0 and rng.random() < 0.3:
            heading = rng.standard_normal(own.shape)
        pace = 1 if away > speed else rng.uniform(0.2, 1)
        self._velocity = heading * pace * speed / np.abs(heading).max(1, keepdims=True)
        self._left = max(1, int(away / speed / 1.4)) if away > speed else int(rng.integers(1, 5))

    def __call__(self, sight: Sight) -> np.ndarray:
        if not self.body.config.pushes:
            return self.babble()
        self.motor.observe(sight)
        others = np.setdiff1d(np.flatnonzero(sight.active), self.motor.driven)
        if (command := self.motor.probe()) is None:
            if len(others) and len(self.motor.driven):
                if not self._left:
                    self._stroke(sight, others)
                self._left, speed = self._left - 1, float(self.body.speed)
                wanted = (self._velocity + 0.15 * speed * self.rng.standard_normal(self._velocity.shape)).clip(
                    -speed, speed
                )
                command = self.motor.realise(torch.from_numpy(wanted).float()[None, None])[0][0, 0]
            else:
                command = torch.from_numpy(self.babble())
        self.motor.sent(command)
        return command.numpy()
