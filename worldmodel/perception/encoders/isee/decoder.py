"""The object-frame decoder (iSEE, A.1): slots -> masks and features.

    u_kn = (x_n - mu_k) / sigma_k     (f_kn, alpha_kn) = MLP(a_k, gamma(u_kn))     f_n = sum_k softmax(alpha_kn) f_kn

The MLP never sees an absolute position, so an object looks the same wherever it is put. The background's alpha is 0,
and an object's falls with |u|, so the background fills in behind an object that moves.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.decoder import ABSENT, Decoded, Decoder
from worldmodel.perception.maps import coordinates
from worldmodel.slots import POSE, centres, extents

CANVAS, CANVAS_REACH = 20, 4.0  # An object's alpha is drawn on this many points per side, out to this |u|.


class ISEEDecoder(Decoder):
    def __init__(self, appearance_width: int, width: int, feature_width: int) -> None:
        super().__init__()
        self.appearance, self.place = nn.Linear(appearance_width, width), nn.Linear(14, width)
        self.mlp = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.alpha, self.features = nn.Linear(width, 1), nn.Linear(width, feature_width)

    def _paint(self, slots: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        """Slots (M, 64) at points (M, N, 2) of their own frames -> hidden values (M, N, W) and alpha (M, N)."""
        near = u.clamp(-CANVAS_REACH, CANVAS_REACH)
        angles = torch.cat([0.5 * near, near, 2 * near], -1)
        gamma = torch.cat([0.5 * near, angles.sin(), angles.cos()], -1)
        hidden = self.mlp(self.appearance(slots[:, None, :-POSE]) + self.place(gamma))
        prior = 6 - 3 * (u.square().sum(-1) + 1e-3).sqrt()
        return hidden, prior + 4 * torch.tanh(self.alpha(hidden)[..., 0] / 4)

    def forward(self, slots: Tensor, active: Tensor, points: Tensor, shown: Tensor | None = None) -> Decoded:
        """Decode slots (B, K, 64), of which `active` (B, K) take part, at image points (B, N, 2).

        Only a transformer decoder reads `shown`, the true features there.
        """
        frame, slot = active.nonzero(as_tuple=True)
        chosen = slots[frame, slot]
        hidden, own = self._paint(chosen, (points[frame] - centres(chosen)[:, None]) / extents(chosen)[:, None])
        alpha = own.new_full((*active.shape, points.shape[1]), ABSENT).index_put(
            (frame, slot), own * (slot > 0)[:, None]
        )
        # The masks sum to one, so mixing before the last linear layer is exact and K times cheaper.
        painted = hidden * alpha.softmax(1)[frame, slot, :, None]
        mixed = painted.new_zeros(len(slots), *hidden.shape[1:]).index_add(0, frame, painted)
        return Decoded(self.features(mixed), alpha, mixed)

    def silhouettes(self, slots: Tensor, active: Tensor, size: int) -> Tensor:
        objects = active & (torch.arange(active.shape[-1], device=active.device) > 0)
        alpha = slots.new_full((*active.shape, size, size), ABSENT)
        alpha[..., 0, :, :] = 0
        if len(chosen := slots[objects]):
            points = CANVAS_REACH * coordinates(CANVAS, slots.device)
            canvas = self._paint(chosen, points.expand(len(chosen), -1, -1))[1]
            u = (coordinates(size, slots.device) - centres(chosen)[:, None]) / extents(chosen)[:, None]
            where = (u / CANVAS_REACH).unflatten(1, (size, size))
            drawn = F.grid_sample(canvas.view(-1, 1, CANVAS, CANVAS), where, padding_mode="border", align_corners=False)
            alpha[objects] = drawn[:, 0]
        return alpha
