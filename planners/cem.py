"""The cross-entropy method (CEM), and iCEM (Pinneri et al., 2020): refit a diagonal Gaussian to the elites."""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldmodel.planners.sampling import Sampler


@dataclass
class CEM(Sampler):
    """The cross-entropy method. `Sampler` describes the other settings.

    Attributes:
        elites: How many of the best candidates the next Gaussian is fitted to.
    """

    elites: int = 8

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.elites <= self.samples:
            raise ValueError(f"CEM needs 1 <= elites <= samples, not {self}")

    def weights(self, costs: Tensor) -> Tensor:
        """Equal weights for the elites, and none for the rest."""
        is_elite = torch.arange(len(costs), device=costs.device) < self.elites
        return is_elite.to(costs.dtype) / self.elites


@dataclass
class ICEM(CEM):
    """CEM with coloured noise, elites that compete again, and fewer samples as it converges.

    Attributes:
        decay: The number of samples is divided by this in each iteration.
        kept: The share of the elites that compete again in the next iteration.
    """

    smoothness: float = 2.0
    decay: float = 1.25
    kept: float = 0.3

    def sample_count(self, iteration: int) -> int:
        """A number that decays from `samples` to twice the number of elites."""
        decayed = round(self.samples / self.decay**iteration)
        fewest = min(2 * self.elites, self.samples)
        return max(decayed, fewest)

    def kept_count(self) -> int:
        """The share `kept` of the elites."""
        return round(self.kept * self.elites)
