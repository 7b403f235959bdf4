"""An agent's experience, from its own play or from a log: first a few episodes of images, then many as slots."""

from collections.abc import Iterator
from itertools import islice
from typing import Protocol

import numpy as np
import torch
from gymnasium.spaces import Box

from worldmodel.control.adapters import ActionAdapter, Trace
from worldmodel.control.play import RandomPolicy, play_policy
from worldmodel.data.episodes import Episode, Log
from worldmodel.environment import World, episode_seed, to_action, to_commands
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.tracker import Observation, Tracker
from worldmodel.slots import Slots
from worldmodel.training.config import PlayConfig

FIRST_PLAY = 40  # The index of the first episode of play. Those before it are the usual warm-up's.
WARM_UP_STEPS = 60
STEPS_PER_CHANNEL = 6  # A longer command needs longer episodes for its law to show.
GENTLEST = 0.3  # The least strength of the warm-up's random commands.
STRONG = 0.6  # That of the clips for distillation.
SEEDS_PER_RUN = 10**6


class Experience(Protocol):
    """Where an agent's episodes come from."""

    actions: Box
    bounds_declared: bool  # False if `actions` has only the extremes of a log's actions.

    def warm_up(self, count: int) -> Iterator[Episode]:
        """Yield up to this many episodes, with their frames. They are the same on every call."""

    def clip(self, number: int, length: int) -> Episode:
        """Return a short clip of this many frames, in which the body moves. Each number gives another."""

    def names(self, wanted: int) -> list[str]:
        """Name the episodes to train on. `wanted` is the number that the recipe asks for."""

    def trace(self, name: str, encoder: SlotEncoder, adapter: ActionAdapter) -> Trace:
        """Play or read one of those episodes, and return its slots and commands."""


def _plain_tracker(encoder: SlotEncoder) -> Tracker:
    """Dynamics learn from what shows, so nothing is held."""
    return Tracker(encoder, config=PermanenceConfig(ten=False))


@torch.no_grad()
def observe_episode(encoder: SlotEncoder, frames: np.ndarray) -> Observation:
    """Return the slots (T, K) of an episode's frames, on the CPU."""
    return _plain_tracker(encoder).observe(torch.tensor(frames)[None])[0]


def random_episode(world: World, seed: int, steps: int, gentlest: float = GENTLEST) -> Episode:
    """Play an episode of random commands, which needs no model."""
    policy = RandomPolicy(world.actions.low.size, np.random.default_rng(seed), gentlest)
    views = [world.reset(seed)]
    actions: list[np.ndarray] = []
    while len(actions) < steps and not views[-1].over:
        actions.append(to_action(policy(), world.actions))
        views.append(world.step(actions[-1]))
    return Episode(np.stack([view.pixels for view in views]), np.stack(actions))


class OwnPlay:
    """Episodes that the agent plays in an environment. Each `seed` has its own."""

    def __init__(self, world: World, config: PlayConfig, seed: int) -> None:
        self.world = world
        self.config = config
        self.actions = world.actions
        self.bounds_declared = True
        self.first_index = SEEDS_PER_RUN * seed

    def warm_up(self, count: int) -> Iterator[Episode]:
        """Random commands."""
        steps = max(WARM_UP_STEPS, STEPS_PER_CHANNEL * self.actions.low.size)
        for index in range(self.first_index, self.first_index + count):
            yield random_episode(self.world, episode_seed("train", index), steps)

    def clip(self, number: int, length: int) -> Episode:
        """The end of an episode of strong random commands, which may be up to three times as long."""
        seed = episode_seed("train", self.first_index + SEEDS_PER_RUN - 1 - number)
        steps = length - 1 + number % (2 * length)
        frames, actions = random_episode(self.world, seed, steps, gentlest=STRONG)
        return Episode(frames[-length:], actions[1 - length :])

    def names(self, wanted: int) -> list[str]:
        """An episode's name is its seed."""
        first = self.first_index + FIRST_PLAY
        return [str(episode_seed("train", index)) for index in range(first, first + (self.config.episodes or wanted))]

    @torch.no_grad()
    def play(
        self, seed: int, encoder: SlotEncoder, adapter: ActionAdapter
    ) -> Iterator[tuple[np.ndarray, Slots, np.ndarray]]:
        """Yield each image of an episode, its slots (K,) and the command chosen there. The last one is not sent."""
        tracker = _plain_tracker(encoder)
        view = self.world.reset(seed)
        policy = None
        for steps_left in range(self.config.steps, -1, -1):
            slots = tracker.observe(torch.tensor(view.pixels)[None, None]).slots[0, 0]
            policy = policy or play_policy(adapter, len(slots), np.random.default_rng([seed, 0]))
            command = policy(encoder.describe(slots))
            yield view.pixels, slots, command
            if view.over or not steps_left:
                return
            view = self.world.step(to_action(command, self.actions))

    def trace(self, name: str, encoder: SlotEncoder, adapter: ActionAdapter) -> Trace:
        """Play it. A body that pushes things seeks them out."""
        _, slots, commands = zip(*self.play(int(name), encoder, adapter), strict=True)
        return Trace(Slots.stack(slots), np.stack(commands[:-1]))


class LoggedPlay:
    """Episodes that were recorded earlier."""

    def __init__(self, log: Log) -> None:
        self.episodes, self.actions, self.bounds_declared = log

    def warm_up(self, count: int) -> Iterator[Episode]:
        """The beginnings of episodes from all over the log."""
        stride = max(1, len(self.episodes) // count)
        for read in islice(self.episodes.values(), 0, stride * count, stride):
            frames, actions = read()
            yield Episode(frames[: 2 * WARM_UP_STEPS + 1], actions[: 2 * WARM_UP_STEPS])

    def clip(self, number: int, length: int) -> Episode:
        """From each episode in turn, at a random time."""
        names = list(self.episodes)
        frames, actions = self.episodes[names[number % len(names)]]()
        first = np.random.default_rng(number).integers(max(1, len(frames) - length + 1))
        return Episode(frames[first : first + length], actions[first : first + length - 1])

    def names(self, wanted: int) -> list[str]:
        """All that the log has."""
        return list(self.episodes)

    def trace(self, name: str, encoder: SlotEncoder, adapter: ActionAdapter) -> Trace:
        """Read it."""
        frames, actions = self.episodes[name]()
        return Trace(observe_episode(encoder, frames).slots, to_commands(actions, self.actions))
