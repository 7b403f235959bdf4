"""Play: commands that know of no goal and no reward."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator

from worldmodel.control.adapters import ActionAdapter
from worldmodel.control.adapters.linear import LinearMotor
from worldmodel.slots import Slots

Policy = Callable[[Slots], np.ndarray]  # From a frame's slots (K,), with descriptors as appearance, to a command.
RETREAT = 0.3  # The chance that a stroke which begins beside an object heads anywhere.
WOBBLE = 0.15  # Of each step, as a share of the top speed.


class RandomPolicy:
    """Random commands from -1 to 1, whose strength and smoothness differ between episodes.

    Args:
        commands: The length of a command.
        rng: Its source of randomness.
        gentlest: The least strength that an episode may draw.
    """

    def __init__(self, commands: int, rng: Generator, gentlest: float = 0.05) -> None:
        self.rng = rng
        self.noise = rng.standard_normal(commands)
        self.strength = gentlest ** rng.random()
        self.memory = rng.choice([0, 0.5, 0.85])

    def __call__(self, slots: Slots | None = None) -> np.ndarray:
        """Return the next command, whatever is seen."""
        fresh = self.rng.standard_normal(len(self.noise))
        self.noise = self.memory * self.noise + (1 - self.memory**2) ** 0.5 * fresh
        return (self.strength * self.noise).clip(-1, 1).astype(np.float32)


class ContactPolicy:
    """Random strokes of the body at other objects, so that contact is frequent."""

    def __init__(self, motor: LinearMotor, rng: Generator) -> None:
        self.motor = motor
        self.rng = rng
        self.speed = float(motor.speed)
        self.random = RandomPolicy(motor.length, rng)
        self._velocity = np.zeros((1, 2))
        self._steps_left = 0

    def _begin_stroke(self, body: np.ndarray, others: Slots) -> None:
        """Head from the body's centres (M, 2) through a random point near an object, more often a near one."""
        rng = self.rng
        centres = others.centres.numpy()
        chances = (np.linalg.norm(centres - body[0], axis=1) + 0.05) ** -2.0
        chosen = rng.choice(len(others), p=chances / chances.sum())
        radius = others.radii.numpy()[chosen]
        heading = centres[chosen] + radius * rng.standard_normal(2) - body
        distance = np.linalg.norm(heading[0]) - 3 * radius
        if distance < 0 and rng.random() < RETREAT:
            heading = rng.standard_normal(body.shape)

        travelling = distance > self.speed
        pace = 1 if travelling else rng.uniform(0.2, 1)
        self._velocity = heading * pace * self.speed / np.abs(heading).max(1, keepdims=True)
        self._steps_left = max(1, int(distance / self.speed / 1.4)) if travelling else int(rng.integers(1, 5))

    def _command(self, slots: Slots) -> torch.Tensor:
        driven = self.motor.driven
        others = slots[1:][(slots.visible & ~driven)[1:]]
        if not len(others) or not driven.any():
            return torch.from_numpy(self.random())
        if not self._steps_left:
            self._begin_stroke(slots.centres[driven].numpy(), others)
        self._steps_left -= 1
        wobble = WOBBLE * self.speed * self.rng.standard_normal(self._velocity.shape)
        wanted = torch.from_numpy((self._velocity + wobble).clip(-self.speed, self.speed)).float()
        return self.motor.nearest_commands(wanted[None, None])[0][0, 0]

    def __call__(self, slots: Slots) -> np.ndarray:
        """Return the command for a frame's slots."""
        self.motor.observe(slots)
        command = self.motor.probe()
        if command is None:
            command = self._command(slots)
        self.motor.sent(command)
        return command.numpy()


def play_policy(adapter: ActionAdapter, slot_count: int, rng: Generator) -> Policy:
    """Return one episode's policy: strokes at objects if the body can push them, and otherwise random commands."""
    motor = adapter.motor(adapter.config.commands, slot_count)
    if adapter.config.pushes and isinstance(motor, LinearMotor):
        return ContactPolicy(motor, rng)
    return RandomPolicy(adapter.config.commands, rng)
