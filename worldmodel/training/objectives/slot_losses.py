"""The losses that every encoder shares: reconstruction, contrast, temporal similarity and cycle consistency.

ICC        implicit cycle consistency: the backward stream starts from the detached last forward slots, and has the
           forward stream's losses
NCR        the same, but it starts afresh on the last frame
ECC        explicit cycle consistency: sum_t |S'_t - S_t|^2, between the chained streams' slots of the same index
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
EXCLUDED = -1e4  # The logit of a patch that is unlike.
CERTAIN = 1e3  # The gain of a pair that must be matched.
ALIKE = 1e-3  # The mean cosine distance below which slots have collapsed,
LEAST_PAIRS = 20  # if it is the mean of more pairs than this.
INSPECTED_CLIPS = 6
PICTURE_SCALE = 4


def contrast_loss(earlier: Tensor, later: Tensor, followed: Tensor, temperature: float) -> Tensor:
    """SlotContrast's loss: each slot must pick itself among all ranks' slots on the frame before.

    Args:
        earlier: (B, K, A), appearances on one frame.
        later: (B, K, A), on the next.
        followed: (B, K), the slots that take part.
        temperature: It divides the cosines.
    """
    followed = ranks.gather(followed.float()) > 0
    keys = F.normalize(ranks.gather(earlier.float())[followed], dim=-1)
    queries = F.normalize(ranks.gather(later.float())[followed], dim=-1)
    logits = queries @ keys.T / temperature
    itself = torch.arange(len(logits), device=logits.device)
    return F.cross_entropy(logits, itself, reduction="sum") / max(len(logits), 1)


def similarity_targets(features: Tensor, following: Tensor, temperature: float) -> Tensor:
    """Return VideoSAUR's targets: for each patch (B, M, F), a distribution over the next frame's (B, N, F)."""
    cosines = F.normalize(features.float(), dim=-1) @ F.normalize(following.float(), dim=-1).mT
    return (cosines / temperature).masked_fill(cosines < 0, EXCLUDED).softmax(-1)


def matching(forward: Trajectory, backward: Trajectory) -> Tensor:
    """Return the backward slot (B, T, K) that each forward slot is paired with for the greatest sum of cosines."""
    forward_units = F.normalize(forward.slots.detach().float(), dim=-1)
    backward_units = F.normalize(backward.slots.detach().float(), dim=-1)
    both_active = forward.active[..., None] & backward.active[..., None, :]
    gains = (2 + forward_units @ backward_units.mT) * both_active  # Any pair of active slots beats any other.
    gains[..., 0, 0] = CERTAIN  # The background, or the placeholder.
    pairs = [linear_sum_assignment(frame, maximize=True)[1] for frame in gains.flatten(0, 1).float().cpu().numpy()]
    return torch.from_numpy(np.stack(pairs)).to(gains.device).view_as(forward.active)


def paired(forward: Trajectory, backward: Trajectory, match: bool) -> tuple[Tensor, Tensor]:
    """Return both streams' slots (M, D) where both are active, without slot 0 and without the last frame.

    They are paired by `matching` if `match` is true, and otherwise by index.
    """
    forward = Trajectory(*(part[:, :-1] for part in forward))
    slots, active, _ = backward
    if match:
        order = matching(forward, backward)
        slots = slots.take_along_dim(order[..., None], 2)
        active = active.gather(2, order)
    both = (forward.active & active)[..., 1:]
    return forward.slots[:, :, 1:][both], slots[:, :, 1:][both]


def diversity(stream: Trajectory) -> Tensor:
    """Return the cosine distance (M,) between the appearances of each pair of active slots in a frame."""
    units = F.normalize(stream.slots[:, :, 1:, :-POSE].float(), dim=-1)
    active = stream.active[:, :, 1:]
    pairs = (active[..., None] & active[..., None, :]).triu(1)
    return (1 - units @ units.mT)[pairs]


class SlotObjective(Objective):
    """The base of the encoders' objectives. A subclass implements `trajectory` and `forward`.

    Args:
        decoder: The encoder's.
        weights: Of the losses.
        hidden_width: Of the decoder's last hidden layer, from which VideoSAUR's targets are predicted.
        patches: Their number in a frame.
    """

    def __init__(self, decoder: Decoder, weights: EncoderLoss, hidden_width: int, patches: int) -> None:
        super().__init__()
        self.decoder = decoder
        self.weights = weights
        self.similarity = nn.Linear(hidden_width, patches) if weights.similarity else None

    def trajectory(self, *batch: Tensor) -> Trajectory:
        """Return the forward stream of a batch."""
        raise NotImplementedError

    def decode(self, stream: Trajectory, targets: Tensor, chosen: Tensor) -> tuple[Decoded, Losses]:
        """Decode a stream, and return the result with its reconstruction and similarity losses.

        Args:
            stream: Of T frames.
            targets: (B, T or T + 1, N, F), the features.
            chosen: (B T, M), the patches to decode in each frame.
        """
        batch, length = stream.active.shape[:2]
        wanted = targets[:, :length].flatten(0, 1).take_along_dim(chosen[..., None], 1)
        points = coordinates(round(targets.shape[2] ** 0.5), chosen.device)[chosen]
        decoded = self.decoder(stream.slots.flatten(0, 1), stream.active.flatten(0, 1), points, wanted)
        losses = {"reconstruction": ranks.mean((decoded.features - wanted).square())}

        if self.similarity:
            with_next = targets.shape[1] - 1  # The frames that have a next one.
            hidden = decoded.hidden.unflatten(0, (batch, -1))[:, :with_next]
            features = wanted.unflatten(0, (batch, -1))[:, :with_next]
            probabilities = similarity_targets(features, targets[:, 1:], self.weights.similarity_temperature)
            cross_entropy = -(probabilities * self.similarity(hidden).log_softmax(-1)).sum(-1)
            losses["similarity"] = self.weights.similarity * ranks.mean(cross_entropy)
        return decoded, losses

    def cycle(
        self, forward: Trajectory, run_backward: Callable[[bool], tuple[Trajectory, Callable[[], Losses]]]
    ) -> Losses:
        """Return the losses of cycle consistency.

        Args:
            forward: The forward stream.
            run_backward: Takes whether to start from the forward stream's last slots. It returns a backward stream
                without the last frame, and a function that computes that stream's own losses.
        """
        kind = self.weights.cycle
        weight = self.weights.cycle_weight
        if kind == "none":
            return {}
        backward, backward_losses = run_backward(kind != "ncr")
        if kind in ("icc", "ncr"):
            return {f"backward_{name}": weight * term for name, term in backward_losses().items()}
        forward_slots, backward_slots = paired(forward, backward, match=kind == "hungarian")
        return {"cycle": weight * ranks.mean((forward_slots - backward_slots).square())}

    def _inspect(self, *batch: Tensor) -> Trajectory:
        """Return the forward stream of a few clips, without training's noise."""
        stream = self.eval().trajectory(*(part[:INSPECTED_CLIPS] for part in batch))
        self.train()
        return stream

    def collapse(self, *batch: Tensor) -> str | None:
        """Return a reason to stop training, if the slots can no longer be told apart."""
        distances = diversity(self._inspect(*batch))
        return "all slots look alike" if len(distances) > LEAST_PAIRS and distances.mean() < ALIKE else None

    def picture(self, *batch: Tensor) -> np.ndarray:
        """Return an RGB image of the slots' attention, with a row of frames for each clip."""
        masks = as_image(self._inspect(*batch).attention.argmax(2))  # (B, T, side, side)
        sheet = masks.permute(0, 2, 1, 3).flatten(0, 1).flatten(1)
        return PALETTE[sheet.cpu().numpy()].repeat(PICTURE_SCALE, 0).repeat(PICTURE_SCALE, 1)
