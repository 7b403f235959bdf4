"""What every slot encoder is."""

from typing import NamedTuple

from torch import Tensor


class Trajectory(NamedTuple):
    """One stream's pass over clips, in the clips' order, whichever encoder made it."""

    slots: Tensor  # (B, T, K, D)
    active: Tensor  # (B, T, K)
    attention: Tensor  # (B, T, K, N)
