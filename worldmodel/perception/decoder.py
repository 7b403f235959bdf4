"""The interface of a decoder, which draws slots as masks, and a decoder that needs no training."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.frames import MASK_SIZE
from worldmodel.perception.maps import coordinates
from worldmodel.perception.shape import OUTLINE, as_complex
from worldmodel.slots import Slots, object_slots

ABSENT = -1e4  # The logit of a slot that takes no part.
SHARPNESS = 6  # The fall of `ShapeDecoder`'s logit from an object's centre to its outline.


class Decoder(nn.Module):
    """Draws slots (..., K). A subclass implements `silhouettes`.

    Attributes:
        independent: Whether an object's silhouette is the same whatever the other slots are.
    """

    independent = True

    def silhouettes(self, slots: Slots, size: int = MASK_SIZE) -> Tensor:
        """Return logits (..., K, size, size). They are above 0 where an object would show if it were alone."""
        raise NotImplementedError

    def masks(self, slots: Slots, size: int = MASK_SIZE) -> Tensor:
        """Return the winning slot (..., size, size) of each pixel."""
        return winners(self.silhouettes(slots, size))

    def patch_features(self, slots: Slots, side: int) -> Tensor:
        """Return a feature for each patch (T, side x side, F) of slots (T, K). By default, its slot's appearance."""
        return self.silhouettes(slots, side).softmax(1).flatten(2).mT @ slots.appearance


def winners(silhouettes: Tensor) -> Tensor:
    """Return the slot (..., S, S) that has the highest of the logits (..., K, S, S) at each pixel."""
    return silhouettes.max(-3).indices


class ShapeDecoder(Decoder):
    """Draws an ellipse of each slot's extents, and bends its outline by the shape moments if the pose has any.

    An outline r(t) = R (1 + e cos m (t - a)) has the moment 2^(m/2) e exp(i m a) of order m, for small e.
    """

    def silhouettes(self, slots: Slots, size: int = MASK_SIZE) -> Tensor:
        """The logit falls linearly from the centre, and is 0 on the outline."""
        points = coordinates(size, slots.pose.device)
        offsets = (points - slots.centres[..., None, :]) / (2 * slots.extents[..., None, :])  # The ellipse is at 1.
        distances = (offsets.square().sum(-1) + 1e-6).sqrt()
        if slots.has_shape:
            distances = distances / _outline(slots.moments, as_complex(offsets)[..., 0] / distances)

        objects = object_slots(slots.shape[-1], points.device)
        logits = (SHARPNESS * (1 - distances)).masked_fill(~slots.visible[..., None], ABSENT)
        return (logits * objects[:, None]).unflatten(-1, (size, size))


def _outline(moments: Tensor, directions: Tensor) -> Tensor:
    """The outline's distance (..., N) in complex unit directions (..., N), where a disc's is 1."""
    bulge = torch.zeros_like(directions.real)
    power = torch.zeros_like(bulge[..., :1])
    unturn = directions.conj()
    for order, moment in enumerate(as_complex(moments)[..., 1:OUTLINE].split(1, -1), 2):
        unturn = unturn * directions.conj()
        amplitude = moment / 2 ** (order / 2)
        bulge = bulge + (amplitude * unturn).real
        power = power + amplitude.real.square() + amplitude.imag.square()
    return F.softplus(1 + bulge, beta=10) / (1 + 2.5 * power).sqrt()  # The r.m.s. radius stays as it is.


class Decoded(NamedTuple):
    """What a `FeatureDecoder` gives at N points of each of B frames."""

    features: Tensor  # (B, N, D)
    alpha: Tensor  # (B, K, N) logits
    hidden: Tensor  # (B, N, W), of which the features are a linear map


class FeatureDecoder(Decoder):
    """A decoder that is trained to reconstruct the backbone's features.

    Its `forward` takes slot vectors (B, K, D), which of them take part (B, K) and points (B, N, 2).
    """

    def patch_features(self, slots: Slots, side: int) -> Tensor:
        """The reconstructed features, a frame at a time."""
        points = coordinates(side, slots.pose.device)[None]
        frames = zip(slots.vectors.split(1), slots.visible.split(1), strict=True)
        return torch.cat([self(vectors, visible, points).features for vectors, visible in frames])
