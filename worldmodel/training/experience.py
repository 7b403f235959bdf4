"""An agent's experience, from its own play or from a log: first a few episodes of images, then many as slots."""

from collections.abc import Iterator
from itertools import islice
from typing import Protocol

import numpy as np
from gymnasium.spaces import Box

from worldmodel.control.agent_model import AgentModel
from worldmodel.control.body import Trace
from worldmodel.control.play import Play, RandomPolicy
from worldmodel.data.episodes import Episode, Log
from worldmodel.environment import World, episode_seed, to_action, to_commands
from worldmodel.perception.shape import Sight
from worldmodel.training.config import PlayConfig

FIRST_EPISODES, FIRST_STEPS = 40, 60  # What the backdrop and the body are learnt from.


class Experience(Protocol):
    actions: Box

    def first(self) -> Iterator[Episode]: ...

    def names(self, wanted: int) -> list[str]: ...

    def trace(self, name: str, model: AgentModel) -> Trace: ...


def as_trace(sights: list[Sight], commands: np.ndarray) -> Trace:
    return Trace(np.stack([sight.slots for sight in sights]), np.stack([sight.active for sight in sights]), commands)


def played(
    world: World, model: AgentModel, seed: int, steps: int, attempt: int = 0
) -> Iterator[tuple[np.ndarray, Sight, np.ndarray]]:
    """An episode of play: each image, its slots and the command chosen there. The last command is not sent."""
    encoder = model.encoder()
    view, play = world.reset(seed), Play(model.body, np.random.default_rng([seed, attempt]))
    for left in range(steps, -1, -1):
        sight = encoder.step(model.fitted(view.pixels))
        command = play(sight)
        yield view.pixels, sight, command
        if view.over or not left:
            return
        view = world.step(to_action(command, world.actions))


def babbled(world: World, seed: int, steps: int) -> Episode:
    """An episode of random commands, which needs no model."""
    babble = RandomPolicy(world.actions.low.size, np.random.default_rng(seed), gentlest=0.3)
    views = [world.reset(seed)]
    actions: list[np.ndarray] = []
    while len(actions) < steps and not views[-1].over:
        actions.append(to_action(babble(), world.actions))
        views.append(world.step(actions[-1]))
    return Episode(np.stack([view.pixels for view in views]), np.stack(actions))


class OwnPlay:
    def __init__(self, world: World, config: PlayConfig, seed: int) -> None:
        self.world, self.config, self.actions = world, config, world.actions
        self.start = 10**6 * seed

    def first(self) -> Iterator[Episode]:
        steps = max(FIRST_STEPS, 6 * self.actions.low.size)
        return (babbled(self.world, episode_seed("train", self.start + n), steps) for n in range(FIRST_EPISODES))

    def names(self, wanted: int) -> list[str]:
        seeds = range(self.start + FIRST_EPISODES, self.start + FIRST_EPISODES + (self.config.episodes or wanted))
        return [str(episode_seed("train", seed)) for seed in seeds]

    def trace(self, name: str, model: AgentModel) -> Trace:
        _, sights, commands = zip(*played(self.world, model, int(name), self.config.steps), strict=True)
        return as_trace(list(sights), np.stack(commands[:-1]))


class LoggedPlay:
    def __init__(self, log: Log) -> None:
        self.episodes, self.actions = log

    def first(self) -> Iterator[Episode]:
        spread = islice(self.episodes.values(), 0, None, max(1, len(self.episodes) // FIRST_EPISODES))
        for read in islice(spread, FIRST_EPISODES):
            frames, actions = read()
            yield Episode(frames[: 2 * FIRST_STEPS + 1], actions[: 2 * FIRST_STEPS])

    def names(self, wanted: int) -> list[str]:
        return list(self.episodes)

    def trace(self, name: str, model: AgentModel) -> Trace:
        (frames, actions), encoder = self.episodes[name](), model.encoder()
        return as_trace([encoder.step(model.fitted(frame)) for frame in frames], to_commands(actions, self.actions))
