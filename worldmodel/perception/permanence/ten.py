"""Temporal evidence normalisation, TEN (iSEE, Eq. 4-6 and A.2).

A slot's attention A, measured against its own past, tells whether its object is hidden. TEN has no parameters, and is
off while an encoder trains.

    e     = mean of the m largest A_n                  global evidence
    e_loc = largest 3 x 3 mean of W_n A_n              local evidence, inside the slot's window W
    r_t   = max(r_{t-1}, e_t)                          a reference for each

A hold starts once e_loc / r_loc falls below tau, unless e_loc is rising. It ends once e / r reaches rho.

A step takes a `TENState` and returns the next. It comes in two halves, since an encoder may need to know who is held
before it finishes a frame: `decide` reads the frame's first attention iteration, and `commit` its last.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.errors import WorldModelError
from worldmodel.perception.maps import as_image, dilated, pooled

GLOBAL, LOCAL = 0, 1  # The two kinds of evidence, along the last axis.
BLOCK = 3  # The side of the blocks that local evidence averages over.
AVERAGE_RATE = 0.5  # Of the running average of local evidence.
GUARD_GAIN = 2  # kappa: local evidence is rising when it nears this multiple of its running average.
GUARD_POWER = 8
DILATION = 9  # Of the window, in cells. The paper has 5, for objects that move half as far in a step.
TINY = 1e-6


@dataclass
class EvidenceConfig:
    """TEN's thresholds and sizes."""

    hold: float = 0.5  # tau
    release: float = 0.9  # rho
    fade: float = 0.2  # The rate at which an unoccluded slot's references fall to its evidence. The paper has 0.
    top: int = 4  # m
    dilation: int | None = None  # Of the window, in cells. None takes the encoder's own: 9, or 5 for a converted one.

    def __post_init__(self) -> None:
        is_odd = self.dilation is None or self.dilation in range(1, 32, 2)
        if not (0 < self.hold < self.release <= 1 and 1 <= self.top <= 64 and is_odd):
            raise WorldModelError(f"TEN needs 0 < hold < release <= 1, a top to 64 and an odd dilation to 31: {self}")


class TENState(NamedTuple):
    """All that TEN carries from one frame to the next."""

    held: Tensor  # (B, K) bool, u
    ratios: Tensor  # (B, K, 2): global and local evidence, over their references
    references: Tensor  # (B, K, 2), r
    average: Tensor  # (B, K), the running average of local evidence
    window: Tensor  # (B, K, N), W: round the slot's attention on the last frame on which it was not held

    @classmethod
    def initial(cls, attention: Tensor) -> "TENState":
        """Return the state before the first frame, for attention of this shape (B, K, N)."""
        zeros = torch.zeros_like(attention[..., :2])
        return cls(
            held=zeros[..., 0].bool(),
            ratios=zeros,
            references=zeros,
            average=zeros[..., 0],
            window=torch.ones_like(attention),
        )


def measure(attention: Tensor, window: Tensor | float, top: int) -> Tensor:
    """Compute global and local evidence (B, K, 2) from attention (B, K, N), a window over it, and m."""
    global_evidence = attention.topk(top).values.mean(-1)
    block_means = pooled(F.avg_pool2d, attention * window, BLOCK, count_include_pad=False)
    return torch.stack([global_evidence, block_means.amax(-1)], -1)


def _swept(window: Tensor, shift: Tensor) -> Tensor:
    """Join each window (B, K, N) with its copy moved by a shift (B, K, 2), in image half-widths."""
    side = as_image(window).shape[-1]
    cells = (shift[..., None] * side / 2).round().long()
    sources = (torch.arange(side, device=shift.device) - cells).clamp(0, side - 1)
    columns, rows = sources.unbind(-2)
    index = rows[..., None] * side + columns[..., None, :]
    return torch.maximum(window, window.gather(-1, index.flatten(-2)))


def decide(state: TENState, attention: Tensor, shift: Tensor, config: EvidenceConfig) -> TENState:
    """Take the first half of a step: decide who is held, and update the references and the running average.

    Args:
        state: After the previous frame.
        attention: (B, K, N), of this frame's first iteration, which shows what the predicted slots find.
        shift: (B, K, 2), each slot's expected motion since the previous frame. The paper has zeros.
        config: The thresholds.
    """
    evidence = measure(attention, _swept(state.window, shift), config.top)
    ratios = evidence / state.references.clamp(min=TINY)

    local = evidence[..., LOCAL]
    rise = (local / (GUARD_GAIN * state.average).clamp(min=TINY)).clamp(max=1) ** GUARD_POWER
    onset = (ratios[..., LOCAL] < config.hold) & (rise < config.hold)
    still_hidden = ratios[..., GLOBAL] < config.release
    has_history = state.references[..., GLOBAL] > 0

    return TENState(
        held=torch.where(state.held, still_hidden, onset) & has_history,
        ratios=ratios,
        references=torch.maximum(state.references, evidence),
        average=state.average.lerp(local, AVERAGE_RATE),
        window=state.window,
    )


def commit(
    state: TENState, first: Tensor, last: Tensor, new: Tensor, alone: Tensor, config: EvidenceConfig
) -> TENState:
    """Take the second half of a step: move the windows of the slots that are not held, and start new slots' history.

    Args:
        state: From `decide`.
        first: (B, K, N), the attention from which a new slot's references and running average start. It must be like
            what `decide` will read on later frames: the last iteration's is sharper, and would start false holds.
        last: (B, K, N), the attention of this frame's last iteration.
        new: (B, K), the slots whose history starts on this frame. They are not held.
        alone: (B, K), the slots with no object in front of them. Less evidence then means that the object has shrunk,
            so their references fade.
        config: The window's size and the rate of fading.
    """
    held = state.held & ~new
    peak = last.amax(-1, keepdim=True).clamp(min=TINY)
    window = dilated(last / peak, config.dilation or DILATION)

    evidence = measure(first, 1, config.top)
    faded = state.references.lerp(evidence.minimum(state.references), config.fade * alone[..., None].float())

    return TENState(
        held=held,
        ratios=torch.where(new[..., None], (evidence > 0).to(evidence), state.ratios),
        references=torch.where(new[..., None], evidence, faded),
        average=torch.where(new, evidence[..., LOCAL], state.average),
        window=torch.where(held[..., None], state.window, window),
    )
