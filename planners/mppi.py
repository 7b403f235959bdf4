"""Model-predictive path integral control (MPPI): every candidate counts, by the exponential of its cost.

w_i = softmax_i(-(c_i - min c) / (temperature * (median c - min c)))
"""

import math
from dataclasses import dataclass

from torch import Tensor

from worldmodel.planners.sampling import Sampler


@dataclass
class MPPI(Sampler):
    """Model-predictive path integral control. `Sampler` describes the other settings.

    Attributes:
        temperature: As a share of the gap between the best cost and the median, so that costs need no unit.
    """

    temperature: float = 0.15

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.temperature <= 0:
            raise ValueError(f"MPPI needs a temperature above 0, not {self.temperature}")

    def weights(self, costs: Tensor) -> Tensor:
        """The softmax of the scaled costs. An infinite cost gets no weight, unless all are infinite."""
        excess = (costs - costs[0]).nan_to_num(nan=0, posinf=math.inf)
        median_excess = excess[excess.isfinite()].median().clamp(min=1e-12)
        return (-excess / (self.temperature * median_excess)).softmax(0)
