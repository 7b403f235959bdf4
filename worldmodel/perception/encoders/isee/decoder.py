"""The object-frame decoder (iSEE, A.1): slots -> masks and features.

    u_kn = (x_n - mu_k) / sigma_k     (f_kn, alpha_kn) = MLP(a_k, gamma(u_kn))     f_n = sum_k softmax(alpha_kn) f_kn

The MLP never sees an absolute position, so an object looks the same wherever it is put. The background's alpha is 0,
and an object's falls with |u|, so the background fills in behind an object that moves.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.frames import MASK_SIZE
from worldmodel.perception.decoder import ABSENT, Decoded, FeatureDecoder
from worldmodel.perception.maps import coordinates
from worldmodel.slots import POSE, Slots, centres, extents, object_slots

CANVAS = 20  # An object's alpha is drawn on this many points per side,
CANVAS_REACH = 4.0  # out to this |u|.
FOURIER_WIDTH = 14  # Of gamma.


class ISEEDecoder(FeatureDecoder):
    """The decoder of the default encoder. `width` is that of its MLP."""

    def __init__(self, appearance_width: int, width: int, feature_width: int) -> None:
        super().__init__()
        self.appearance = nn.Linear(appearance_width, width)
        self.place = nn.Linear(FOURIER_WIDTH, width)
        self.mlp = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.alpha = nn.Linear(width, 1)
        self.features = nn.Linear(width, feature_width)

    def _evaluate(self, vectors: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        """Slots (M, D) at points (M, N, 2) of their own frames -> hidden values (M, N, W) and alpha (M, N)."""
        near = u.clamp(-CANVAS_REACH, CANVAS_REACH)
        angles = torch.cat([0.5 * near, near, 2 * near], -1)
        gamma = torch.cat([0.5 * near, angles.sin(), angles.cos()], -1)
        hidden = self.mlp(self.appearance(vectors[:, None, :-POSE]) + self.place(gamma))

        ellipse = 6 - 3 * (u.square().sum(-1) + 1e-3).sqrt()
        correction = 4 * torch.tanh(self.alpha(hidden)[..., 0] / 4)
        return hidden, ellipse + correction

    def forward(self, slots: Tensor, active: Tensor, points: Tensor, shown: Tensor | None = None) -> Decoded:
        """Reconstruct features.

        Args:
            slots: (B, K, D) vectors.
            active: (B, K), the slots that take part.
            points: (B, N, 2) in the image.
            shown: The true features there, which only a transformer decoder reads.
        """
        frame, slot = active.nonzero(as_tuple=True)
        vectors = slots[frame, slot]
        hidden, own_alpha = self._evaluate(vectors, _object_frame(points[frame], vectors))
        alpha = own_alpha.new_full((*active.shape, points.shape[1]), ABSENT)
        alpha = alpha.index_put((frame, slot), own_alpha * (slot > 0)[:, None])

        # The masks sum to one, so mixing before the last linear layer is exact and K times cheaper.
        weighted = hidden * alpha.softmax(1)[frame, slot, :, None]
        mixed = weighted.new_zeros(len(slots), *hidden.shape[1:]).index_add(0, frame, weighted)
        return Decoded(self.features(mixed), alpha, mixed)

    def silhouettes(self, slots: Slots, size: int = MASK_SIZE) -> Tensor:
        """Each object is evaluated on a small canvas in its own frame, and then resampled into the image."""
        device = slots.pose.device
        alpha = slots.pose.new_full((*slots.shape, size, size), ABSENT)
        alpha[..., 0, :, :] = 0
        objects = slots.visible & object_slots(slots.shape[-1], device)
        vectors = slots.vectors[objects]
        if not len(vectors):
            return alpha

        canvas_points = CANVAS_REACH * coordinates(CANVAS, device).expand(len(vectors), -1, -1)
        canvas = self._evaluate(vectors, canvas_points)[1].view(-1, 1, CANVAS, CANVAS)
        on_canvas = (_object_frame(coordinates(size, device), vectors) / CANVAS_REACH).unflatten(1, (size, size))
        alpha[objects] = F.grid_sample(canvas, on_canvas, padding_mode="border", align_corners=False)[:, 0]
        return alpha


def _object_frame(points: Tensor, vectors: Tensor) -> Tensor:
    """Image points (..., N, 2) as u (M, N, 2), in the frames of slots (M, D)."""
    return (points - centres(vectors)[:, None]) / extents(vectors)[:, None]
