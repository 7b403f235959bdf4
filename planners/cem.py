"""The cross-entropy method, and iCEM (Pinneri et al., 2020): refit a diagonal Gaussian to the elites."""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldmodel.planners.sampling import Sampler


@dataclass
class CEM(Sampler):
    elites: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.elites <= self.samples:
            raise ValueError(f"CEM needs 1 <= elites <= samples, not {self}")

    def weights(self, costs: Tensor) -> Tensor:
        return (torch.arange(len(costs), device=costs.device) < self.elites).to(costs.dtype) / self.elites


@dataclass
class ICEM(CEM):
    """CEM with smooth noise, elites that stay in the running, and fewer samples as it closes in."""

    smoothness: float = 2.0
    decay: float = 1.25
    kept: float = 0.3  # The share of the elites.

    def budget(self, iteration: int) -> tuple[int, int]:
        least = min(2 * self.elites, self.samples)
        return max(round(self.samples / self.decay**iteration), least), round(self.kept * self.elites)
