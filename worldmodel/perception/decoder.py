"""The object-frame decoder (iSEE, A.1): slots -> masks and features.

    u_kn = (x_n - mu_k) / sigma_k     (f_kn, alpha_kn) = MLP(a_k, gamma(u_kn))     f_n = sum_k softmax(alpha_kn) f_kn

The MLP never sees an absolute position, so an object looks the same wherever it is put. The background's alpha is 0,
and an object's falls with |u|, so the background fills in behind an object that moves.
"""

from typing import NamedTuple

from torch import Tensor, nn

ABSENT = -1e4


class Decoded(NamedTuple):
    features: Tensor  # (B, N, D)
    alpha: Tensor  # (B, K, N) logits
    hidden: Tensor  # (B, N, W), of which the features are a linear map


class Decoder(nn.Module):
    """What planning needs of a decoder."""

    def silhouettes(self, slots: Tensor, active: Tensor, size: int) -> Tensor:
        """Alpha logits (..., K, size, size). Above 0 is where an object would show if it were alone."""
        raise NotImplementedError

    @staticmethod
    def winners(silhouettes: Tensor) -> Tensor:
        return silhouettes.max(-3).indices

    def masks(self, slots: Tensor, active: Tensor, size: int) -> Tensor:
        """The winning slot (..., size, size) of each pixel."""
        return self.winners(self.silhouettes(slots, active, size))
