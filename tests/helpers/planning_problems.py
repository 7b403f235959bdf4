"""Small problems with known optima, for the planners' tests."""

from dataclasses import replace

import torch

from worldmodel.planners import Problem


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def bowl(target, low=-1.0, high=1.0, start=None):
    """Minimise the squared distance to `target` (T, A)."""
    return Problem(
        cost=lambda actions: (actions - target).square().sum((1, 2)),
        low=torch.tensor(low),
        high=torch.tensor(high),
        start=torch.zeros_like(target) if start is None else start,
        scale=torch.tensor(1.0),
    )


def recorded(problem):
    """The same problem, and a list that receives every batch of candidates that is scored."""
    batches = []

    def cost(actions):
        batches.append(actions.detach())
        return problem.cost(actions)

    return replace(problem, cost=cost), batches
