"""The published decoders. None has a slot for the background, which several slots share.

    object frame (iSEE, A.1)    (mu_k, sigma_k) = head(p_k)    u_kn = (x_n - mu_k) / (5 sigma_k)
                                (f_kn, alpha_kn) = MLP(a_k + W gamma(u_kn))
    broadcast (SlotContrast)    (f_kn, alpha_kn) = MLP(s_k + e_n), with a learned e for each patch
    transformer (RandSF.Q)      each patch's query attends to the other patches and to the slots

The rest of the package sees slots that end in a centre and a log scale. Those are mu and sigma, through which alone the
decoder reads p; or, for one vector per slot, the whole image's.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel import ranks
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.decoder import ABSENT, Decoded, FeatureDecoder
from worldmodel.perception.encoders.layers import Layer, Style, zeroed
from worldmodel.perception.encoders.published.parts import PartsConfig
from worldmodel.perception.maps import as_image, coordinates, interpolate
from worldmodel.slots import POSE, WHOLE_IMAGE, Slots, centres, extents

BANDS = 8  # The octaves of gamma.
REACH = 5  # u is 1 at this many sigmas from the centre.
LEAST_SCALE = 0.01
MOST_SCALE = 4.0
FIRST_SCALE = 0.14  # With `position="moments"`.
POSE_HEAD_WIDTH = 64
WAVE_FREQUENCY = 2.5  # The spread of a new position embedding's frequencies, in radians per half-width.
LARGEST = 0.3  # An object's share of the image, at most.
WIDEST = 0.45  # Its standard deviation in half-widths, at most.
FEW_SHOWN = 24 / 256  # Half of the time, the transformer trains with this share of its queries shown.
TINY = 1e-20


def is_background(masks: Tensor) -> Tensor:
    """Return the slots (..., K) whose masks (..., K, N) are too large or too spread out for an object's."""
    weights = F.normalize(masks, p=1, dim=-1)
    points = coordinates(math.isqrt(masks.shape[-1]), masks.device)
    variances = weights @ points.square() - (weights @ points).square()
    spread = variances.amax(-1).clamp(min=0).sqrt()
    return (masks.mean(-1) > LARGEST) | (spread > WIDEST)


def _position_embedding(side: int, width: int) -> nn.Parameter:
    """Return a table (N, width) that starts smooth, so that what is learnt on one patch helps its neighbours."""
    frequencies = WAVE_FREQUENCY * torch.randn(2, width)
    phases = math.tau * torch.rand(width)
    return nn.Parameter((coordinates(side) @ frequencies + phases).sin())


def _with_placeholder(alpha: Tensor, active: Tensor) -> Tensor:
    """Turn logits (B, K - 1, N) into (B, K, N), in which slot 0 and the slots that are not `active` never win."""
    alpha = alpha.float().masked_fill(~active[:, 1:, None], ABSENT)
    return F.pad(alpha, (0, 0, 1, 0), value=ABSENT)


class FixedDecoder(FeatureDecoder):
    """A decoder of a fixed number of slots, on a grid of `side` x `side` patches.

    Slot 0 is the background elsewhere in the package. Here it is only a placeholder, and every other slot is decoded.
    """

    independent = False

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def posed(self, slots: Tensor) -> Tensor:
        """Return the corrector's slots (..., D) as an appearance followed by a centre and a log scale."""
        whole_image = slots.new_tensor(WHOLE_IMAGE).expand(*slots.shape[:-1], -1)
        return torch.cat([slots, whole_image], -1)

    def silhouettes(self, slots: Slots, size: int = MASK_SIZE, shown: Tensor | None = None) -> Tensor:
        """Return alpha logits (..., K, size, size), measured against the strongest slot of the background.

        Args:
            slots: (..., K). They are decoded on the patches, a frame at a time.
            size: The side to which the masks are stretched.
            shown: (frames, N, F), the true features, for the decoder that reads them.
        """
        points = coordinates(self.side, slots.pose.device)[None]
        visible = slots.visible.reshape(-1, 1, slots.shape[-1])
        vectors = slots.vectors.reshape(*visible.shape, -1)
        features = [None] * len(visible) if shown is None else shown.split(1)
        frames = zip(vectors, visible, features, strict=True)
        masks = torch.cat([self(own, taking_part, points, true).alpha for own, taking_part, true in frames]).softmax(1)
        in_background = is_background(F.one_hot(masks.argmax(1), masks.shape[1]).mT.float())

        alpha = (F.interpolate(as_image(masks), size, mode="bilinear") + TINY).log()
        background = alpha.masked_fill(~in_background[..., None, None], math.log(TINY)).amax(1, keepdim=True)
        return (alpha - background).view(*slots.shape, size, size)


class MixtureDecoder(FixedDecoder):
    """Decodes each slot at each point with one MLP, and mixes the results by a softmax over the slots."""

    def __init__(self, inputs: int, width: int, depth: int, feature_width: int, side: int) -> None:
        super().__init__(side)
        self.mlp = nn.Sequential()
        for index in range(depth):
            self.mlp.append(nn.Linear(width if index else inputs, width))
            self.mlp.append(nn.ReLU(inplace=True))
        self.alpha = nn.Linear(width, 1)
        self.features = nn.Linear(width, feature_width)

    def _inputs(self, slots: Tensor, points: Tensor) -> Tensor:
        """Return the MLP's inputs (B, K, N, ...) for slots (B, K, D) at points (B, N, 2)."""
        raise NotImplementedError

    def forward(self, slots: Tensor, active: Tensor, points: Tensor, shown: Tensor | None = None) -> Decoded:
        """Decode the slots (B, K, A + 4) that are `active` (B, K) at points (B, N, 2). `shown` is not read."""
        hidden = self.mlp(self._inputs(slots[:, 1:], points))
        alpha = _with_placeholder(self.alpha(hidden)[..., 0], active)
        masks = alpha.softmax(1)[:, 1:, :, None].to(hidden.dtype)
        # The masks sum to one, so mixing before the last linear layer is exact and K times cheaper.
        mixed = (hidden * masks).sum(1, dtype=hidden.dtype)
        return Decoded(self.features(mixed), alpha, mixed)


class ObjectFrameDecoder(MixtureDecoder):
    """iSEE's decoder, which sees each point only relative to the slot's centre and scale."""

    def __init__(self, appearance_width: int, width: int, feature_width: int, side: int, parts: PartsConfig) -> None:
        super().__init__(appearance_width + POSE, width, parts.decoder_depth, feature_width, side)
        self.from_moments = parts.position == "moments"
        self.shrink = 1 - 1 / side  # From the paper's coordinates to ours.
        self.head = nn.Sequential(nn.Linear(POSE, POSE_HEAD_WIDTH), nn.ReLU(), zeroed(POSE_HEAD_WIDTH, POSE))
        self.place = nn.Linear(2 + 4 * BANDS, appearance_width + POSE)

    def posed(self, slots: Tensor) -> Tensor:
        """Return the corrector's slots (..., A + 4) with mu and log sigma in the place of the position stream."""
        position = slots[..., -POSE:]
        centre, log_scale = self.head(position).chunk(2, -1)
        if self.from_moments:  # Invert the Fourier code.
            sines = position[..., 0::2]
            cosines = position[..., 1::2] + 1e-4  # The angle of (0, 0) has no gradient.
            centre = sines.atan2(cosines) * 2 / math.pi
            log_scale = log_scale + math.log(FIRST_SCALE)
        else:
            centre = centre.tanh()
        log_scale = log_scale.clamp(math.log(LEAST_SCALE), math.log(MOST_SCALE))
        return torch.cat([slots[..., :-POSE], centre * self.shrink, log_scale + math.log(self.shrink)], -1)

    def _inputs(self, slots: Tensor, points: Tensor) -> Tensor:
        u = (points[:, None] - centres(slots)[:, :, None]) / (REACH * extents(slots)[:, :, None])
        angles = u[..., None] * (math.pi * 2 ** torch.arange(BANDS, device=u.device))
        waves = torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)
        gamma = torch.cat([u, waves], -1)
        appearance = F.pad(slots[:, :, None, :-POSE], (0, POSE))
        return appearance + self.place(gamma)


class BroadcastDecoder(MixtureDecoder):
    """SlotContrast's decoder, which adds a learned embedding of each patch to each slot."""

    def __init__(self, slot_width: int, width: int, feature_width: int, side: int, parts: PartsConfig) -> None:
        super().__init__(slot_width, width, parts.decoder_depth, feature_width, side)
        self.places = _position_embedding(side, slot_width)

    def _inputs(self, slots: Tensor, points: Tensor) -> Tensor:
        return slots[:, :, None, :-POSE] + interpolate(self.places, points)[:, None]


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs, bias=False), nn.LayerNorm(outputs))


class TransformerDecoder(FixedDecoder):
    """RandSF.Q's decoder. Its masks are the last layer's attention to the slots."""

    def __init__(self, slot_width: int, feature_width: int, side: int, parts: PartsConfig) -> None:
        super().__init__(side)
        self.from_features = _projection(feature_width, feature_width)
        self.from_slots = _projection(slot_width, feature_width)
        self.blank = nn.Parameter(torch.randn(feature_width) / feature_width**0.5)  # The mask token.
        self.places = _position_embedding(side, feature_width)
        self.input_norm = nn.LayerNorm(feature_width, bias=False) if parts.decoder_input_norm else nn.Identity()
        self.layers = nn.ModuleList(
            Layer(feature_width, Style(("own", "cross"), raw_input=parts.decoder_input_norm and index == 0))
            for index in range(parts.decoder_depth)
        )

    def forward(self, slots: Tensor, active: Tensor, points: Tensor, shown: Tensor | None = None) -> Decoded:
        """Decode slots (B, K, A + 4) at points (B, N, 2). Only those that are `active` (B, K) get a mask.

        `shown` (B, N, F) holds the features at the points. Imagined slots have none, and every query is then masked.
        """
        queries = self.blank if shown is None else self.from_features(shown)
        if shown is not None and self.training:
            queries = self._randomly_masked(queries)
        tokens = self.input_norm(queries + interpolate(self.places, points))
        memory = self.from_slots(slots[:, 1:, :-POSE])
        for layer in self.layers:
            tokens, attention = layer(tokens, memory)
        alpha = (attention.mean(1).mT + TINY).log()
        return Decoded(tokens, _with_placeholder(alpha, active), tokens)

    def _randomly_masked(self, queries: Tensor) -> Tensor:
        """Replace some queries (B, N, F) by the mask token: half of the time a uniform share, and otherwise most."""
        batch, count, _ = queries.shape
        coin, uniform_share = ranks.uniform(batch, 2, 1, device=queries.device).split(1, 1)
        share = uniform_share.where(coin < 0.5, FEW_SHOWN)
        kept = ranks.uniform(batch, count, 1, device=queries.device) < share
        return queries.where(kept, self.blank)


def build_decoder(
    slot_width: int, width: int, feature_width: int, side: int, parts: PartsConfig
) -> MixtureDecoder | TransformerDecoder:
    """Build the decoder that `parts` names.

    Args:
        slot_width: Of the appearance.
        width: Of a mixture decoder's MLP.
        feature_width: Of what is reconstructed.
        side: Of the grid of patches.
        parts: Its kind and depth.
    """
    if parts.decoder == "transformer":
        return TransformerDecoder(slot_width, feature_width, side, parts)
    kind = ObjectFrameDecoder if parts.decoder == "object_frame" else BroadcastDecoder
    return kind(slot_width, width, feature_width, side, parts)
