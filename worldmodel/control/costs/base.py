"""The interface of a cost. A cost says where things should be, and leaves how they get there to the dynamics model."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from worldmodel.registry import Part, Registry
from worldmodel.slots import Slots

EFFORT = 0.02  # The weight of an agent's actions, beside 1 for an object's distance from its target.


@dataclass(frozen=True)
class Task:
    """What one search is for. It has the M slots that take part.

    Attributes:
        start: (M,), the slots as they are.
        goal: (M,), as they should be. A slot with no target is as it is.
        has_target: (M,).
        whole_pose: The goal is an image, and so also asks for shapes. Otherwise it has centres only.
        driven: (M,), the slots whose motion the actions set.
        ids: (M,), each slot's number, which stays the same through an episode.
        straight: The driven slots need only head for their own targets, so the search starts from a straight line.
    """

    start: Slots
    goal: Slots
    has_target: Tensor
    whole_pose: bool
    driven: Tensor
    ids: Tensor
    straight: bool = False


class Cost(Part):
    """Ranks imagined trajectories. A subclass implements `forward`, with a gradient for gradient planners."""

    def initial_state(self) -> Any:
        """Return what `subgoal` remembers during an agent's episode."""
        return None

    def subgoal(self, task: Task, memory: Any) -> Task:
        """Return the task of the next search. This runs once per search, so work that `forward` reuses belongs here.

        Args:
            task: The whole task.
            memory: From `initial_state`, to be changed in place. It is None for a plan that is made only once.
        """
        return task

    def forward(self, trajectory: Slots, actions: Tensor, task: Any) -> Tensor:
        """Return the cost (N,) of each candidate.

        Args:
            trajectory: (N, H, M), the slots after each step.
            actions: (N, H, M, A) that lead there, with NaN for the slots that are not driven.
            task: From `subgoal`.
        """
        raise NotImplementedError


COSTS = Registry[Cost]("cost")


def late_steps_first(costs: Tensor) -> Tensor:
    """Average costs (N, H) over time. Later steps count for more, so that a plan may lose ground first."""
    weights = torch.arange(1, costs.shape[1] + 1, dtype=costs.dtype, device=costs.device)
    return costs @ weights / weights.sum()
