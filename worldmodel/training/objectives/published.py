"""The published encoders' objective: the shared losses and, with a preheater, its distance from the first slots."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from worldmodel import ranks
from worldmodel.data.store import Store
from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.published.corrector import Corrected
from worldmodel.perception.encoders.published.decoder import MixtureDecoder
from worldmodel.perception.encoders.published.encoder import PublishedEncoder
from worldmodel.perception.encoders.transition import BACKWARD, FORWARD
from worldmodel.slots import POSE
from worldmodel.training.config import EncoderLoss
from worldmodel.training.loop import Batches
from worldmodel.training.objectives.slot_losses import Losses, SlotObjective, contrast_loss
from worldmodel.training.windows import Windows

SETTLING = 0.1  # The share of the steps for which the preheater's loss does not reach the features.


class PublishedObjective(SlotObjective):
    """A batch is features (B, T, N, F) and, for an encoder that starts from them, true boxes (B, T, M, 4)."""

    wide = True

    def __init__(self, perception: PublishedEncoder, weights: EncoderLoss) -> None:
        decoder = perception.decoder
        hidden_width = decoder.features.in_features if isinstance(decoder, MixtureDecoder) else len(decoder.blank)
        super().__init__(decoder, weights, hidden_width, decoder.side**2)
        self.perception = perception

    def trajectory(self, *batch: Tensor) -> Trajectory:
        """Return the forward stream of a batch."""
        encoder = self.perception
        frames = encoder.frames(encoder.targets(batch[0]))
        first, _ = encoder.begin(frames[0], _boxes(batch, 0))
        return encoder.trajectory(encoder.follow(first, frames, FORWARD))

    def forward(self, *batch: Tensor) -> Losses:
        """Return the weighted losses of a batch, by name."""
        encoder = self.perception
        targets = encoder.targets(batch[0])
        frames = encoder.frames(targets)
        first, queries = encoder.begin(frames[0], _boxes(batch, 0), self.progress >= SETTLING)
        steps = encoder.follow(first, frames, FORWARD)
        forward = encoder.trajectory(steps)

        def run_backward(chained: bool) -> tuple[Trajectory, Callable[[], Losses]]:
            if chained:
                last = Corrected(*(part.detach() for part in steps[-1]))
            else:
                last, _ = encoder.begin(frames[-1], _boxes(batch, -1))
            backward = encoder.trajectory(encoder.follow(last, frames, BACKWARD)[:-1])
            return backward, partial(self._stream_losses, backward, targets)

        losses = self._stream_losses(forward, targets) | self.cycle(forward, run_backward)
        if encoder.preheater:
            losses["preheat"] = self._preheat_loss(queries, first.slots, _boxes(batch, 0))
        return losses

    def _stream_losses(self, stream: Trajectory, targets: Tensor) -> Losses:
        """Return one stream's reconstruction and contrast."""
        weights = self.weights
        batch, length = stream.active.shape[:2]
        count = targets.shape[2]

        # A mixture decodes each patch on its own, so a random choice of them has the same loss in expectation.
        decoded_count = min(weights.patches, count) if isinstance(self.decoder, MixtureDecoder) else count
        chosen = ranks.uniform(batch * length, count, device=targets.device).topk(decoded_count).indices
        _, losses = self.decode(stream, targets, chosen)

        if weights.contrast and length > 1:
            appearances = stream.slots[:, :, 1:, :-POSE].unbind(1)
            followed = stream.active[:, 0, 1:]
            contrast = [contrast_loss(*pair, followed, weights.temperature) for pair in pairwise(appearances)]
            losses["contrast"] = weights.contrast * torch.stack(contrast).mean()
        return losses

    def _preheat_loss(self, queries: Tensor, slots: Tensor, boxes: Tensor | None) -> Tensor:
        """Return the squared distance of the preheated queries (B, K, D) from the first frame's slots."""
        spare = self.perception.start.spare_slots(boxes)
        if spare is not None:
            queries = torch.where(spare[..., None], queries.detach(), queries)
        return self.weights.preheat * ranks.mean((queries - slots.detach()).square())


def _boxes(batch: Sequence[Tensor], frame: int) -> Tensor | None:
    """Return one frame's true boxes (B, M, 4), if the batch has any."""
    return batch[1][:, frame] if len(batch) > 1 else None


def feature_batches(features: Store, frames: int, boxes: Store | None = None) -> Batches:
    """Return a function that draws this rank's rows of a batch: runs of `frames` frames, with their boxes if given."""
    feature_windows = Windows(features, frames)
    box_windows = Windows(boxes, frames) if boxes else None

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        picks = feature_windows.pick(rng, size)[ranks.rows(size)]
        batch = [feature_windows.read(picks, "features")]
        if box_windows:
            batch.append(box_windows.read(picks, "boxes"))
        return batch

    return draw
