"""The published object-frame decoder (iSEE, A.1). It has no slot for the background, which several slots share.

    (mu_k, sigma_k) = head(p_k)    u_kn = (x_n - mu_k) / (5 sigma_k)    (f_kn, alpha_kn) = MLP(a_k + W gamma(u_kn))

The painter reads p only through mu and sigma. So those stand in for p in the slots that the rest of the package sees.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.decoder import ABSENT, Decoded, Painter
from worldmodel.perception.grid import as_image, coordinates
from worldmodel.perception.state import POSE, centres, extents

BANDS, REACH, SCALES = 8, 5, (0.01, 4.0)
LARGEST, WIDEST = 0.3, 0.45  # Of an object: its share of the image, and its standard deviation in half-widths.


def is_ground(shares: Tensor) -> Tensor:
    """The slots (..., K) whose masks (..., K, N) are too large or too spread out for an object's."""
    weights, points = F.normalize(shares, p=1, dim=-1), coordinates(math.isqrt(shares.shape[-1]), shares.device)
    spread = (weights @ points.square() - (weights @ points).square()).amax(-1).clamp(min=0).sqrt()
    return (shares.mean(-1) > LARGEST) | (spread > WIDEST)


class Decoder(Painter):
    def __init__(self, appearance_width: int, width: int, feature_width: int, side: int) -> None:
        super().__init__()
        self.side, self.shrink = side, 1 - 1 / side  # From the paper's coordinates to ours.
        self.head = nn.Sequential(nn.Linear(POSE, 64), nn.ReLU(), nn.Linear(64, POSE))
        for parameter in self.head[2].parameters():
            nn.init.zeros_(parameter)
        self.place = nn.Linear(2 + 4 * BANDS, appearance_width + POSE)
        layers = [nn.Linear(inputs, width) for inputs in (appearance_width + POSE, width, width)]
        self.mlp = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU(inplace=True))))
        self.alpha, self.features = nn.Linear(width, 1), nn.Linear(width, feature_width)

    def posed(self, slots: Tensor) -> Tensor:
        """The encoder's slots, with centre and log scale in place of p."""
        centre, scale = self.head(slots[..., -POSE:]).chunk(2, -1)
        scale = scale.clamp(*map(math.log, SCALES)) + math.log(self.shrink)
        return torch.cat([slots[..., :-POSE], centre.tanh() * self.shrink, scale], -1)

    def _paint(self, slots: Tensor, points: Tensor) -> Tensor:
        """Slots (..., 64) at points (..., N, 2) -> hidden values (..., N, W)."""
        u = (points - centres(slots)[..., None, :]) / (REACH * extents(slots)[..., None, :])
        angles = u[..., None] * math.pi * 2 ** torch.arange(BANDS, device=u.device)
        gamma = torch.cat([u, torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)], -1)
        return self.mlp(F.pad(slots[..., None, :-POSE], (0, POSE)) + self.place(gamma))

    def forward(self, slots: Tensor, active: Tensor, points: Tensor) -> Decoded:
        hidden = self._paint(slots, points[:, None])
        alpha = self.alpha(hidden)[..., 0].masked_fill(~_painting(active)[..., None], ABSENT)
        return Decoded(self.features((hidden * alpha.softmax(1)[..., None]).sum(1)), alpha)

    def silhouettes(self, slots: Tensor, active: Tensor, size: int) -> Tensor:
        """Painted on the patches, a frame at a time, and measured against the strongest slot of the ground."""
        points = coordinates(self.side, slots.device)
        frames = [self.alpha(self._paint(frame, points))[..., 0] for frame in slots.reshape(-1, *slots.shape[-2:])]
        shares = torch.stack(frames).masked_fill(~_painting(active).reshape(len(frames), -1, 1), ABSENT).softmax(1)
        ground = is_ground(F.one_hot(shares.argmax(1), shares.shape[1]).mT.float())
        alpha = (F.interpolate(as_image(shares), size, mode="bilinear") + 1e-20).log()
        floor = alpha.masked_fill(~ground[..., None, None], math.log(1e-20)).amax(1, keepdim=True)
        return (alpha - floor).view(*active.shape, size, size)


def _painting(active: Tensor) -> Tensor:
    """Slot 0 is the background elsewhere in the package. Here it is only a placeholder."""
    return active & (torch.arange(active.shape[-1], device=active.device) > 0)
