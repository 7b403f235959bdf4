"""Planning problems, caught as `plan` and the Push agent pose them."""

from dataclasses import dataclass, field

import gymnasium
import torch

from worldmodel import Agent, WorldModel
from worldmodel.control.horizon import ControlConfig
from worldmodel.control.open_loop import PlanConfig
from worldmodel.environment import episode_seed
from worldmodel.envs.scenes import generate
from worldmodel.planners import Planner, Problem, Solution


@dataclass
class Catcher:
    """A planner that keeps the problems which it hands on to another."""

    planner: Planner
    problems: list[Problem] = field(default_factory=list)

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        """As `Planner.solve`."""
        self.problems.append(problem)
        return self.planner.solve(problem, generator)


def stars(split: str, count: int) -> list[Problem]:
    """Return the first round of a star, in as many crowded scenes."""
    model = WorldModel.load(device="cpu")
    catcher = Catcher(PlanConfig().gradient)
    for seed in range(count):
        model.plan(generate("thrown", split, seed).frames, "star", catcher, config=PlanConfig(rounds=1))
    return catcher.problems


def pushes(split: str, count: int) -> list[Problem]:
    """Return one step, from 1 to 19, of each of as many episodes."""
    problems = []
    for index in range(count):
        catcher = Catcher(ControlConfig().icem)
        agent = Agent.load("push", catcher)
        with gymnasium.make("worldmodel/Push-v0", num_objects=3 + index % 3) as env:
            observation, _ = env.reset(seed=episode_seed(split, index))
            for _ in range(6 * (index % 4)):
                observation = env.step(agent.act(observation))[0]
            agent.act(observation)
        problems.append(catcher.problems[-1])
    return problems
