"""Model-predictive path integral control: every candidate counts, by the exponential of its cost."""

from dataclasses import dataclass

from torch import Tensor

from worldmodel.planners.sampling import Sampler


@dataclass
class MPPI(Sampler):
    temperature: float = 0.15  # As a share of the gap between the best cost and the median, so costs need no unit.

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.temperature <= 0:
            raise ValueError(f"MPPI needs a temperature above 0, not {self.temperature}")

    def weights(self, costs: Tensor) -> Tensor:
        excess = (costs - costs[0]).nan_to_num(0, float("inf"))
        gap = excess[excess.isfinite()].median().clamp(min=1e-12)
        return (-excess / (self.temperature * gap)).softmax(0)
