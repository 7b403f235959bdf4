"""Slot attention (iSEE, Eq. 1 and 3). A slot is appearance a and, with two streams, a position p.

    M_kn = (q_a(a_k) . k_a(h_n) + q_p(p_k) . k_p(c_n)) / sqrt(D)        A = softmax over slots of M

h is the appearance grid and c the position grid. Each stream has its own GRU, fed from its own grid. With
`position="moments"`, p is the mean of c under the attention, and its logit is a learned gain times p . c.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.layers import MLP_RATIO
from worldmodel.perception.encoders.published.parts import PartsConfig
from worldmodel.slots import POSE

ATTENTION_FLOOR = 1e-8  # A slot that wins no patch reads the mean of all.
RMS_EPSILON = 1e-6
FIXED_POINT_ITERATIONS = 200


class Corrected(NamedTuple):
    """What slot attention makes of one frame."""

    slots: Tensor  # (B, K, D)
    first: Tensor  # (B, K, N), the attention of the first iteration, which is that of the predicted slots
    last: Tensor  # (B, K, N), the attention of the last iteration


class Keyed(NamedTuple):
    """A frame, ready to be attended to. Both of ICC's streams use the same."""

    grid: Tensor  # (B, N, C), the appearance grid h
    values: Tensor  # (B, N, C + 4): h after its norm, and c
    keys: Tensor  # (B, N, D)


def patch_coordinates(count: int, device: torch.device) -> Tensor:
    """Return x, y (N, 2) of a square grid's patches as the paper has them: -1 and 1 at the outer patches' centres."""
    axis = torch.linspace(-1, 1, math.isqrt(count), device=device)
    return torch.cartesian_prod(axis, axis).flip(-1)


def fourier_code(points: Tensor) -> Tensor:
    """Return the position code c (..., 4) of points (..., 2): sin x, cos x, sin y, cos y, at the frequency pi / 2."""
    angles = points * math.pi / 2
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(-2)


class Stream(nn.Module):
    """The query, key and value maps and the GRU of one stream, of `width` values, on a grid of `inputs` values."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(inputs, width, bias=False)
        self.value = nn.Linear(inputs, width, bias=False)
        self.gru = nn.GRUCell(width, width)

    def update(self, state: Tensor, readout: Tensor) -> Tensor:
        """Return the next state (B, K, width), given the mean (B, K, inputs) of the grid under each attention."""
        return self.gru(self.value(readout).flatten(0, 1), state.flatten(0, 1)).view_as(state)


class Moments(nn.Module):
    """A position stream with nothing to learn but its gain, so that it means a position from the first step."""

    def __init__(self, slot_width: int) -> None:
        super().__init__()
        self.scale = math.sqrt(slot_width)  # It cancels the logits' 1 / sqrt(D).
        self.log_gain = nn.Parameter(torch.tensor(1.0))
        self.key = nn.Identity()

    def query(self, state: Tensor) -> Tensor:
        """Return the queries (B, K, 4) of positions (B, K, 4)."""
        return self.scale * self.log_gain.exp() * state

    def update(self, state: Tensor, readout: Tensor) -> Tensor:
        """Return the next state, which is the readout itself."""
        return readout


def _position_stream(kind: str, slot_width: int) -> Stream | Moments | None:
    if kind == "none":
        return None
    if kind == "moments":
        return Moments(slot_width)
    stream = Stream(POSE, POSE)
    for layer in (stream.query, stream.key, stream.value):
        nn.init.eye_(layer.weight)
    return stream


class Corrector(nn.Module):
    """Slot attention with one stream or two. `width` is the appearance's."""

    def __init__(self, width: int, parts: PartsConfig) -> None:
        super().__init__()
        self.width = width
        self.parts = parts
        slot_width = parts.slot_width(width)
        self.appearance = Stream(parts.grid_width, width)
        self.grid_norm = nn.LayerNorm(parts.grid_width)
        self.slot_norm = nn.LayerNorm(width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, MLP_RATIO * slot_width),
            nn.GELU() if parts.raw_state else nn.ReLU(),
            nn.Linear(MLP_RATIO * slot_width, width),
        )
        self.position = _position_stream(parts.position, slot_width)

    def keyed(self, grid: Tensor) -> Keyed:
        """Compute the keys and values of appearance grids (..., N, C), in 32 bits."""
        normalised = self.grid_norm(grid)
        code = fourier_code(patch_coordinates(grid.shape[-2], grid.device))
        per_patch = (*grid.shape[:-1], -1)
        keys = self.appearance.key(normalised).float()
        if self.position is not None:
            keys = torch.cat([keys, self.position.key(code).expand(per_patch)], -1)
        return Keyed(grid.float(), torch.cat([normalised, code.expand(per_patch)], -1).float(), keys)

    def forward(self, slots: Tensor, frame: Keyed, iterations: int) -> Corrected:
        """Correct predicted slots (B, K, D) by some iterations of attention to a frame."""
        attentions = []
        for _ in range(iterations):
            slots, attention = self._iterate(slots, frame)
            attentions.append(attention)
        return Corrected(slots, attentions[0], attentions[-1])

    def _iterate(self, slots: Tensor, frame: Keyed) -> tuple[Tensor, Tensor]:
        """Return the slots after one iteration, and its attention (B, K, N)."""
        appearance = slots[..., : self.width]
        position = slots[..., self.width :]

        # The slots compete for each patch.
        normalised = self.slot_norm(appearance)
        queries = self.appearance.query(normalised)
        if self.position is not None:
            position = F.rms_norm(position, [POSE], eps=RMS_EPSILON)
            queries = torch.cat([queries, self.position.query(position)], -1)
        attention = (queries @ frame.keys.mT / math.sqrt(slots.shape[-1])).softmax(1)

        # Each stream is updated from the mean of its own grid.
        readout = F.normalize(attention + ATTENTION_FLOOR, p=1, dim=-1) @ frame.values
        previous = appearance if self.parts.raw_state else normalised
        appearance = self.appearance.update(previous, readout[..., :-POSE])
        appearance = appearance + self.mlp(appearance)
        if self.position is None:
            return appearance, attention
        position = self.position.update(position, readout[..., -POSE:])
        return torch.cat([appearance, position], -1), attention

    @torch.no_grad()
    def fixed_points(self, count: int) -> Tensor:
        """Return P* (N, 4): for each of `count` patches, the position at which a slot settles that sees it alone."""
        code = fourier_code(patch_coordinates(count, self.grid_norm.weight.device))[None]
        positions = torch.zeros_like(code)
        if self.position is not None:
            for _ in range(FIXED_POINT_ITERATIONS):
                positions = self.position.update(positions, code)
        return positions[0]
