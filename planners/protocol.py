"""What every planner takes (a `Problem`) and returns (a `Solution`)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

MAX_CANDIDATES = 100_000  # In one iteration.


class NoFiniteCostError(ValueError):
    """Every candidate that a planner tried had an infinite or NaN cost."""


def _colouring_matrix(length: int, smoothness: float) -> Tensor:
    """The matrix (length, length) that turns white noise into coloured noise of unit variance.

    Row f is the cosine of frequency f, scaled so that its power falls as 1 / f^smoothness.
    """
    times = torch.arange(length)
    frequencies = torch.arange(length)[:, None]
    cosines = torch.cos(math.pi * frequencies * (times + 0.5) / length)
    amplitudes = frequencies.clamp(min=1) ** (-smoothness / 2)
    waves = cosines * amplitudes
    return waves / waves.norm(dim=0)


@dataclass
class Problem:
    """Minimise `cost` over action sequences that lie between `low` and `high`.

    Attributes:
        cost: Maps candidates (N, *shape) to costs (N,), where `shape` is that of `start` and begins with time.
        low: The lower bounds. Like `high` and `scale`, they broadcast to `shape`.
        high: The upper bounds.
        start: The warm start. It is clamped to the bounds.
        scale: How far from the start it is worth looking, per coordinate.
    """

    cost: Callable[[Tensor], Tensor]
    low: Tensor
    high: Tensor
    start: Tensor
    scale: Tensor

    def __post_init__(self) -> None:
        if (self.low > self.high).any():
            raise ValueError("a lower bound lies above its upper bound")
        self.start = self.bounded(self.start)

    def bounded(self, actions: Tensor) -> Tensor:
        """Clamp actions (..., *shape) to the bounds."""
        return actions.clamp(self.low, self.high)

    def around(
        self,
        mean: Tensor,
        deviation: Tensor,
        count: int,
        generator: torch.Generator,
        smoothness: float = 0,
        mirrored: bool = False,
    ) -> Tensor:
        """Draw candidates from a diagonal Gaussian. They are the same on every device.

        Args:
            mean: The Gaussian's mean, (*shape).
            deviation: Its standard deviation, which broadcasts to `shape`.
            count: The number of candidates.
            generator: A random generator on the CPU.
            smoothness: The noise's power falls as 1 / frequency^smoothness along time. 0 gives white noise.
            mirrored: Whether to draw the noise in opposite (antithetic) pairs.

        Returns:
            (count, *shape) candidates within the bounds. The first is the mean itself.
        """
        noise = torch.randn(count, *mean.shape, generator=generator, dtype=mean.dtype)
        if smoothness:
            colouring = _colouring_matrix(len(mean), smoothness).to(noise)
            noise = (noise.movedim(1, -1) @ colouring).movedim(-1, 1)
        if mirrored:
            noise[2::2] = -noise[1:-1:2]
        noise[0] = 0
        return self.bounded(mean + deviation * noise.to(mean.device))


@dataclass
class Solution:
    """The best candidate seen so far. Every planner scores the warm start, so its solution is never worse than that."""

    actions: Tensor
    cost: float = math.inf

    def consider(self, candidates: Tensor, costs: Tensor) -> Tensor:
        """Keep the best of these candidates if it beats the best so far.

        Args:
            candidates: (N, *shape).
            costs: (N,).

        Returns:
            The costs (N,), detached, with infinity in place of NaN.
        """
        costs = costs.detach().nan_to_num(nan=math.inf, posinf=math.inf)
        lowest, index = costs.min(0)
        if lowest < self.cost:
            self.actions = candidates[index].detach().clone()
            self.cost = float(lowest)
        return costs

    def checked(self) -> "Solution":
        """Return this solution, or raise `NoFiniteCostError` if no candidate had a finite cost."""
        if math.isinf(self.cost):
            raise NoFiniteCostError("no candidate plan had a finite cost")
        return self


class Planner(Protocol):
    """An optimiser over action sequences."""

    def solve(self, problem: Problem, generator: torch.Generator) -> Solution:
        """Return the best actions found for `problem`, drawing any random numbers from `generator`."""
        ...


def along_line(origin: Tensor, direction: Tensor, step_sizes: Tensor) -> Tensor:
    """The points (N, *shape) at `origin + size * direction`, for each of `step_sizes` (N,)."""
    return origin + step_sizes.view(-1, *[1] * origin.ndim) * direction
