"""Temporal evidence normalisation, TEN (iSEE, Eq. 4-6 and A.2): a slot's attention, against its own past, tells
whether its object is hidden. It has no parameters, and is off while an encoder trains.

    e = mean of the m largest A_n        e_loc = largest 3 x 3 mean of W_n A_n        each over its running maximum

A slot is held once e_loc falls below `hold`, unless e_loc is rising, and until e rises above `release`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.perception.maps import as_image, dilated, pooled

AVERAGE_RATE, GUARD_POWER, TINY = 0.5, 8, 1e-6


@dataclass
class EvidenceConfig:
    hold: float = 0.5  # tau
    release: float = 0.9  # rho
    fade: float = 0.2  # The paper has 0.
    top: int = 4  # m
    dilation: int = 9  # Of the window, in cells. The paper has 5, for objects that move half as far in a step.

    def __post_init__(self) -> None:
        if not (0 < self.hold < self.release <= 1 and 1 <= self.top <= 64 and self.dilation in range(1, 32, 2)):
            raise WorldModelError(f"TEN needs 0 < hold < release <= 1, a top to 64 and an odd dilation to 31: {self}")


class Evidence(NamedTuple):
    held: Tensor  # (B, K)
    ratios: Tensor  # (B, K, 2): global and local evidence, over their references
    references: Tensor  # (B, K, 2)
    average: Tensor  # (B, K), of the local evidence
    window: Tensor  # (B, K, N)

    @classmethod
    def empty(cls, attention: Tensor) -> "Evidence":
        """Before the first frame, for attention like this (B, K, N)."""
        zeros = torch.zeros_like(attention[..., :2])
        return cls(zeros[..., 0].bool(), zeros, zeros, zeros[..., 0], torch.ones_like(attention))


def measure(attention: Tensor, window: Tensor | float, top: int) -> Tensor:
    """Attention (B, K, N) -> global and local evidence (B, K, 2)."""
    blocks = pooled(F.avg_pool2d, attention * window, 3, count_include_pad=False)
    return torch.stack([attention.topk(top).values.mean(-1), blocks.amax(-1)], -1)


def _swept(window: Tensor, shift: Tensor) -> Tensor:
    """Windows (B, K, N) where they are and where a shift (B, K, 2), in image half-widths, takes them."""
    images = as_image(window)
    side = images.shape[-1]
    columns, rows = (torch.arange(side, device=shift.device) - (shift[..., None] * side / 2).round().long()).unbind(-2)
    index = rows.clamp(0, side - 1)[..., None] * side + columns.clamp(0, side - 1)[..., None, :]
    return torch.maximum(window, window.gather(-1, index.flatten(-2)))


def weigh(past: Evidence, attention: Tensor, shift: Tensor, config: EvidenceConfig) -> Evidence:
    """Decide who is held, from a frame's first attention (B, K, N) and each slot's expected motion (B, K, 2)."""
    now = measure(attention, _swept(past.window, shift), config.top)
    ratios, local = now / past.references.clamp(min=TINY), now[..., 1]
    rise = (local / (2 * past.average).clamp(min=TINY)).clamp(max=1) ** GUARD_POWER
    held = torch.where(
        past.held, ratios[..., 0] < config.release, (ratios[..., 1] < config.hold) & (rise < config.hold)
    )
    references, average = torch.maximum(past.references, now), past.average.lerp(local, AVERAGE_RATE)
    return Evidence(held & (past.references[..., 0] > 0), ratios, references, average, past.window)


def settle(evidence: Evidence, attention: Tensor, fresh: Tensor, alone: Tensor, config: EvidenceConfig) -> Evidence:
    """Take the windows from the frame's last attention. Slots marked `fresh` (B, K) start their history with it.

    A slot that is `alone` has no object in front of it, so less evidence means that it has shrunk: its references fade.
    """
    held, new = evidence.held & ~fresh, fresh[..., None]
    window = dilated(attention / attention.amax(-1, keepdim=True).clamp(min=TINY), config.dilation)
    first = measure(attention, 1, config.top)
    return Evidence(
        held,
        torch.where(new, (first > 0).to(first), evidence.ratios),
        torch.where(
            new,
            first,
            evidence.references.lerp(first.minimum(evidence.references), config.fade * alone[..., None].float()),
        ),
        torch.where(fresh, first[..., 1], evidence.average),
        torch.where(held[..., None], evidence.window, window),
    )
