"""The planners by name, each with its settings."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.planners import CEM, ICEM, MPPI, GradientDescent, Hybrid, NoFiniteCostError, Planner, Problem


@dataclass
class Planners:
    """The settings of each built-in planner."""

    gradient: GradientDescent = field(default_factory=GradientDescent)
    cem: CEM = field(default_factory=CEM)
    icem: ICEM = field(default_factory=lambda: ICEM(smoothness=0))  # A plan's terms are frequencies already.
    mppi: MPPI = field(default_factory=MPPI)
    hybrid: Hybrid = field(default_factory=Hybrid)

    def planner(self, choice: str | Planner) -> Planner:
        """Return the planner of this name. One that is given as an object is returned as it is."""
        if not isinstance(choice, str):
            return choice
        known = {name: value for name, value in vars(self).items() if hasattr(value, "solve")}
        if choice not in known:
            raise WorldModelError(f"unknown planner {choice!r}; use {', '.join(known)}")
        return known[choice]


def solve(planner: Planner, problem: Problem, generator: torch.Generator) -> Tensor:
    """Return the best candidate that a planner finds."""
    try:
        return planner.solve(problem, generator).actions
    except NoFiniteCostError as error:
        raise WorldModelError(f"{error}; the model's dynamics may be damaged") from error
