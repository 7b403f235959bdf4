"""The published decoders. None has a slot for the background, which several slots share.

    object frame (iSEE, A.1)    (mu_k, sigma_k) = head(p_k)    u_kn = (x_n - mu_k) / (5 sigma_k)
                                (f_kn, alpha_kn) = MLP(a_k + W gamma(u_kn))
    broadcast (SlotContrast)    (f_kn, alpha_kn) = MLP(s_k + e_n), with a learned e for each patch
    transformer (RandSF.Q)      each patch's query attends to the other patches and to the slots

The rest of the package sees slots that end in a centre and a log scale. Those are mu and sigma, through which alone the
painter reads p; or, for one vector per slot, the whole image's.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel import ranks
from worldmodel.perception.decoder import ABSENT, Decoded, Decoder
from worldmodel.perception.encoders.layers import Layer, Style, zeroed
from worldmodel.perception.encoders.published.parts import PartsConfig
from worldmodel.perception.maps import as_image, coordinates
from worldmodel.slots import POSE, WHOLE_IMAGE, centres, extents

BANDS, REACH, SCALES = 8, 5, (0.01, 4.0)
FIRST_SCALE = 0.14  # With `position="moments"`.
LARGEST, WIDEST = 0.3, 0.45  # Of an object: its share of the image, and its standard deviation in half-widths.
FEW_SHOWN = 24 / 256  # Half of the time, the transformer trains with this share of its queries shown.


def is_ground(shares: Tensor) -> Tensor:
    """The slots (..., K) whose masks (..., K, N) are too large or too spread out for an object's."""
    weights, points = F.normalize(shares, p=1, dim=-1), coordinates(math.isqrt(shares.shape[-1]), shares.device)
    spread = (weights @ points.square() - (weights @ points).square()).amax(-1).clamp(min=0).sqrt()
    return (shares.mean(-1) > LARGEST) | (spread > WIDEST)


def _waves(side: int, width: int) -> nn.Parameter:
    """A position embedding that starts smooth, so that what is learnt on one patch carries over to its neighbours."""
    return nn.Parameter((coordinates(side) @ (2.5 * torch.randn(2, width)) + math.tau * torch.rand(width)).sin())


def _at(table: Tensor, points: Tensor) -> Tensor:
    """A table with a row for each patch (N, W), read at image points (B, M, 2)."""
    where = points.reshape(1, 1, -1, 2).to(table)
    rows = F.grid_sample(as_image(table.T)[None], where, padding_mode="border", align_corners=False)
    return rows[0, :, 0].T.unflatten(0, points.shape[:-1])


class FixedDecoder(Decoder):
    """Slot 0 is the background elsewhere in the package. Here it is only a placeholder, and every other slot paints."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def posed(self, slots: Tensor) -> Tensor:
        return torch.cat([slots, slots.new_tensor(WHOLE_IMAGE).expand(*slots.shape[:-1], -1)], -1)

    def silhouettes(self, slots: Tensor, active: Tensor, size: int, shown: Tensor | None = None) -> Tensor:
        """Painted on the patches, a frame at a time, and measured against the strongest slot of the ground."""
        points, taking_part = coordinates(self.side, slots.device)[None], active.reshape(-1, 1, active.shape[-1])
        frames = zip(slots.reshape(-1, 1, *slots.shape[-2:]), taking_part, strict=True)
        shares = torch.cat([self(frame, on, points, shown).alpha for frame, on in frames]).softmax(1)
        ground = is_ground(F.one_hot(shares.argmax(1), shares.shape[1]).mT.float())
        alpha = (F.interpolate(as_image(shares), size, mode="bilinear") + 1e-20).log()
        floor = alpha.masked_fill(~ground[..., None, None], math.log(1e-20)).amax(1, keepdim=True)
        return (alpha - floor).view(*active.shape, size, size)

    @staticmethod
    def _numbered(alpha: Tensor, active: Tensor) -> Tensor:
        return F.pad(alpha.float().masked_fill(~active[:, 1:, None], ABSENT), (0, 0, 1, 0), value=ABSENT)


class MixtureDecoder(FixedDecoder):
    def __init__(self, inputs: int, width: int, depth: int, feature_width: int, side: int) -> None:
        super().__init__(side)
        layers = [nn.Linear(size, width) for size in (inputs, *[width] * (depth - 1))]
        self.mlp = nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU(inplace=True))))
        self.alpha, self.features = nn.Linear(width, 1), nn.Linear(width, feature_width)

    def _inputs(self, slots: Tensor, points: Tensor) -> Tensor:
        """Slots (B, K, D) at points (B, N, 2) -> the MLP's inputs (B, K, N, ...)."""
        raise NotImplementedError

    def forward(self, slots: Tensor, active: Tensor, points: Tensor, shown: Tensor | None = None) -> Decoded:
        hidden = self.mlp(self._inputs(slots[:, 1:], points))
        alpha = self._numbered(self.alpha(hidden)[..., 0], active)
        # The masks sum to one, so mixing before the last linear layer is exact and K times cheaper.
        mixed = (hidden * alpha.softmax(1)[:, 1:, :, None].to(hidden.dtype)).sum(1, dtype=hidden.dtype)
        return Decoded(self.features(mixed), alpha, mixed)


class ObjectFrameDecoder(MixtureDecoder):
    def __init__(self, appearance_width: int, width: int, feature_width: int, side: int, parts: PartsConfig) -> None:
        super().__init__(appearance_width + POSE, width, parts.decoder_depth, feature_width, side)
        self.moments, self.shrink = parts.position == "moments", 1 - 1 / side  # From the paper's coordinates to ours.
        self.head = nn.Sequential(nn.Linear(POSE, 64), nn.ReLU(), zeroed(64, POSE))
        self.place = nn.Linear(2 + 4 * BANDS, appearance_width + POSE)

    def posed(self, slots: Tensor) -> Tensor:
        place = slots[..., -POSE:]
        centre, scale = self.head(place).chunk(2, -1)
        centre = place[..., 0::2].atan2(place[..., 1::2] + 1e-4) * 2 / math.pi if self.moments else centre.tanh()
        scale = (scale + self.moments * math.log(FIRST_SCALE)).clamp(*map(math.log, SCALES))
        return torch.cat([slots[..., :-POSE], centre * self.shrink, scale + math.log(self.shrink)], -1)

    def _inputs(self, slots: Tensor, points: Tensor) -> Tensor:
        u = (points[:, None] - centres(slots)[:, :, None]) / (REACH * extents(slots)[:, :, None])
        angles = u[..., None] * (math.pi * 2 ** torch.arange(BANDS, device=u.device))
        gamma = torch.cat([u, torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)], -1)
        return F.pad(slots[:, :, None, :-POSE], (0, POSE)) + self.place(gamma)


class BroadcastDecoder(MixtureDecoder):
    def __init__(self, slot_width: int, width: int, feature_width: int, side: int, parts: PartsConfig) -> None:
        super().__init__(slot_width, width, parts.decoder_depth, feature_width, side)
        self.places = _waves(side, slot_width)

    def _inputs(self, slots: Tensor, points: Tensor) -> Tensor:
        return slots[:, :, None, :-POSE] + _at(self.places, points)[:, None]


class TransformerDecoder(FixedDecoder):
    """Its masks are the last layer's attention to the slots. Imagined slots have no features to show it."""

    def __init__(self, slot_width: int, feature_width: int, side: int, parts: PartsConfig) -> None:
        super().__init__(side)
        self.from_features, self.from_slots = (
            nn.Sequential(nn.Linear(size, feature_width, bias=False), nn.LayerNorm(feature_width))
            for size in (feature_width, slot_width)
        )
        self.blank = nn.Parameter(torch.randn(feature_width) / feature_width**0.5)
        self.places = _waves(side, feature_width)
        self.layers = nn.ModuleList(Layer(feature_width, Style(("own", "cross"))) for _ in range(parts.decoder_depth))

    def forward(self, slots: Tensor, active: Tensor, points: Tensor, shown: Tensor | None = None) -> Decoded:
        """`shown` (B, N, F) holds the features at the points. In training, a random part of them is hidden."""
        tokens = self.blank if shown is None else self.from_features(shown)
        if shown is not None and self.training:
            often, share = ranks.uniform(len(shown), 2, 1, device=shown.device).split(1, 1)
            kept = ranks.uniform(*shown.shape[:2], 1, device=shown.device) < share.where(often < 0.5, FEW_SHOWN)
            tokens = tokens.where(kept, self.blank)
        tokens, memory = tokens + _at(self.places, points), self.from_slots(slots[:, 1:, :-POSE])
        for layer in self.layers:
            tokens, weights = layer(tokens, memory)
        return Decoded(tokens, self._numbered((weights.mean(1).mT + 1e-20).log(), active), tokens)


def build_decoder(
    slot_width: int, width: int, feature_width: int, side: int, parts: PartsConfig
) -> MixtureDecoder | TransformerDecoder:
    if parts.decoder == "transformer":
        return TransformerDecoder(slot_width, feature_width, side, parts)
    kind = ObjectFrameDecoder if parts.decoder == "object_frame" else BroadcastDecoder
    return kind(slot_width, width, feature_width, side, parts)
