"""Other packages' planners behind our protocol. `make bench` installs them apart from the project's own packages.

They get our warm start and our scale: they search for z, and the plan is start + scale z, clamped to its bounds.
"""

import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from io import StringIO
from types import SimpleNamespace
from typing import Any

import numpy as np
import pytorch_mppi
import torch
from gymnasium.spaces import Box
from torch import Tensor

from worldmodel.planners import Problem, Solution

# Its solvers need only torch, but the package's own start-up imports a database and torchvision.
sys.modules["stable_worldmodel"] = module_from_spec(find_spec("stable_worldmodel"))  # type: ignore[arg-type]
solvers = import_module("stable_worldmodel.solver")


def _plans(problem: Problem, z: Tensor) -> Tensor:
    return problem.bounded(problem.start + problem.scale * z.reshape(-1, *problem.start.shape))


@dataclass
class StableWorldModel:
    """One of stable-worldmodel's solvers, by its class's name and its keyword arguments."""

    solver: str
    settings: dict[str, Any]
    iterations: int = 1

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        """As `Planner.solve`."""
        model = SimpleNamespace(get_cost=lambda _, z: problem.cost(_plans(problem, z))[None])
        solver = getattr(solvers, self.solver)(
            model, n_steps=self.iterations, seed=generator.initial_seed(), **self.settings
        )
        space = Box(-np.inf, np.inf, (1, problem.start[0].numel()))
        config = SimpleNamespace(horizon=len(problem.start), action_block=1)
        solver.configure(action_space=space, n_envs=1, config=config)
        with redirect_stdout(StringIO()):
            z = solver.solve({"nothing": torch.zeros(1)})["actions"].clone()
        return Solution(_plans(problem, z)[0])


@dataclass
class PyTorchMPPI:
    """The whole plan is its one step, so that it uses our batched rollout as the others do."""

    samples: int
    sigma: float
    temperature: float
    iterations: int = 1

    @torch.no_grad()
    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        """As `Planner.solve`."""
        torch.manual_seed(generator.initial_seed())
        size = problem.start.numel()
        controller = pytorch_mppi.MPPI(
            lambda state, _: state,
            lambda _, z: problem.cost(_plans(problem, z)),
            nx=1,
            noise_sigma=self.sigma**2 * torch.eye(size),
            num_samples=self.samples,
            horizon=1,
            lambda_=self.temperature,
            U_init=torch.zeros(1, size),
        )
        for _ in range(self.iterations):
            controller.command(torch.zeros(1), shift_nominal_trajectory=False)
        return Solution(_plans(problem, controller.get_action_sequence())[0])
