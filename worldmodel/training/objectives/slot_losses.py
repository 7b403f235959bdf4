"""The losses that every encoder shares: reconstruction, contrast, temporal similarity and cycle consistency.

ICC        the backward stream starts from the detached last forward slots, and has the forward stream's losses
NCR        the same, but it starts afresh on the last frame
ECC        sum_t |S'_t - S_t|^2, between the chained streams' slots of the same index
hungarian  the same, between slots that are matched by their cosine
"""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from worldmodel import ranks
from worldmodel.perception.decoder import Decoded, Decoder
from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.maps import as_image, coordinates
from worldmodel.slots import POSE
from worldmodel.training.config import EncoderLoss
from worldmodel.training.loop import Objective
from worldmodel.viz.drawing import PALETTE

Losses = dict[str, Tensor]
ALIKE = 1e-3  # The mean cosine distance below which slots have collapsed.


def contrast_loss(earlier: Tensor, later: Tensor, followed: Tensor, temperature: float) -> Tensor:
    """Each appearance (B, K, A) that is `followed` must pick itself among all ranks' on the frame before."""
    followed = ranks.gather(followed.float()) > 0
    earlier, later = (F.normalize(ranks.gather(part.float())[followed], dim=-1) for part in (earlier, later))
    logits = later @ earlier.T / temperature
    return F.cross_entropy(logits, torch.arange(len(logits), device=logits.device), reduction="sum") / max(
        len(logits), 1
    )


def similarity_targets(features: Tensor, following: Tensor, temperature: float) -> Tensor:
    """VideoSAUR's: for each patch (B, M, F), a distribution over those of the next frame (B, N, F) that are like it."""
    cosines = F.normalize(features.float(), dim=-1) @ F.normalize(following.float(), dim=-1).mT
    return (cosines / temperature).masked_fill(cosines < 0, -1e4).softmax(-1)


def matching(forward: Trajectory, backward: Trajectory) -> Tensor:
    """For each forward slot (B, T, K), the backward slot that is paired with it for the greatest sum of cosines."""
    ours, theirs = (F.normalize(trail.slots.detach().float(), dim=-1) for trail in (forward, backward))
    gains = (2 + ours @ theirs.mT) * (forward.active[..., None] & backward.active[..., None, :])
    gains[..., 0, 0] = 1e3  # The background, or the placeholder.
    pairs = [linear_sum_assignment(frame, maximize=True)[1] for frame in gains.flatten(0, 1).float().cpu().numpy()]
    return torch.from_numpy(np.stack(pairs)).to(gains.device).view_as(forward.active)


def paired(forward: Trajectory, backward: Trajectory, match: bool) -> tuple[Tensor, Tensor]:
    """The slots (M, D) that are active in both streams, without slot 0 and without the last frame."""
    forward, (slots, active, _) = Trajectory(*(part[:, :-1] for part in forward)), backward
    if match:
        order = matching(forward, backward)
        slots, active = slots.take_along_dim(order[..., None], 2), active.gather(2, order)
    both = (forward.active & active)[..., 1:]
    return forward.slots[:, :, 1:][both], slots[:, :, 1:][both]


def diversity(trail: Trajectory) -> Tensor:
    """The cosine distance (M,) between the appearances of each pair of active slots in a frame."""
    unit, active = F.normalize(trail.slots[:, :, 1:, :-POSE].float(), dim=-1), trail.active[:, :, 1:]
    return (1 - unit @ unit.mT)[(active[..., None] & active[..., None, :]).triu(1)]


class SlotObjective(Objective):
    """`hidden_width` is the decoder's, and `patches` their number in a frame."""

    def __init__(self, decoder: Decoder, weights: EncoderLoss, hidden_width: int, patches: int) -> None:
        super().__init__()
        self.decoder, self.weights = decoder, weights
        self.similarity = nn.Linear(hidden_width, patches) if weights.similarity else None

    def trail(self, *batch: Tensor) -> Trajectory:
        """The forward stream."""
        raise NotImplementedError

    def decode(self, trail: Trajectory, targets: Tensor, chosen: Tensor) -> tuple[Decoded, Losses]:
        """On the patches `chosen` (B T, M) of the first T frames of `targets` (B, T or T + 1, N, F)."""
        (batch, length), count = trail.active.shape[:2], targets.shape[2]
        wanted = targets[:, :length].flatten(0, 1).take_along_dim(chosen[..., None], 1)
        points = coordinates(round(count**0.5), chosen.device)[chosen]
        decoded = self.decoder(trail.slots.flatten(0, 1), trail.active.flatten(0, 1), points, wanted)
        losses = {"reconstruction": ranks.mean((decoded.features - wanted).square())}
        if self.similarity:
            hidden, here = (
                part.unflatten(0, (batch, -1))[:, : targets.shape[1] - 1] for part in (decoded.hidden, wanted)
            )
            chances = similarity_targets(here, targets[:, 1:], self.weights.similarity_temperature)
            surprise = -(chances * self.similarity(hidden).log_softmax(-1)).sum(-1)
            losses["similarity"] = self.weights.similarity * ranks.mean(surprise)
        return decoded, losses

    def cycle(
        self, forward: Trajectory, run_backward: Callable[[bool], tuple[Trajectory, Callable[[], Losses]]]
    ) -> Losses:
        """`run_backward(chained)` gives a backward stream without the last frame, and its losses on demand."""
        kind, weight = self.weights.cycle, self.weights.cycle_weight
        if kind == "none":
            return {}
        backward, losses = run_backward(kind != "ncr")
        if kind in ("icc", "ncr"):
            return {f"backward_{name}": weight * term for name, term in losses().items()}
        return {"cycle": weight * ranks.mean(torch.sub(*paired(forward, backward, kind == "hungarian")).square())}

    def _inspect(self, *batch: Tensor) -> Trajectory:
        trail = self.eval().trail(*(part[:6] for part in batch))
        self.train()
        return trail

    def collapse(self, *batch: Tensor) -> str | None:
        distances = diversity(self._inspect(*batch))
        return "all slots look alike" if len(distances) > 20 and distances.mean() < ALIKE else None

    def picture(self, *batch: Tensor) -> np.ndarray:
        """Each slot's attention: a row for each clip."""
        masks = as_image(self._inspect(*batch).attention.argmax(2)).permute(0, 2, 1, 3).flatten(0, 1).flatten(1)
        return PALETTE[masks.cpu().numpy()].repeat(4, 0).repeat(4, 1)
