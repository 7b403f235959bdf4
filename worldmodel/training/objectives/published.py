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
        width = decoder.features.in_features if isinstance(decoder, MixtureDecoder) else len(decoder.blank)
        super().__init__(decoder, weights, width, decoder.side**2)
        self.perception = perception

    def _stream_losses(self, stream: Trajectory, targets: Tensor) -> Losses:
        """A mixture decodes each patch on its own, so a random choice of them has the same loss in expectation."""
        weights, (batch, length), count = self.weights, stream.active.shape[:2], targets.shape[2]
        kept = min(weights.patches, count) if isinstance(self.decoder, MixtureDecoder) else count
        chosen = ranks.uniform(batch * length, count, device=targets.device).topk(kept).indices
        losses, looks = self.decode(stream, targets, chosen)[1], stream.slots[:, :, 1:, :-POSE].unbind(1)
        if weights.contrast and length > 1:
            contrast = [contrast_loss(*pair, stream.active[:, 0, 1:], weights.temperature) for pair in pairwise(looks)]
            losses["contrast"] = weights.contrast * torch.stack(contrast).mean()
        return losses

    def trail(self, *batch: Tensor) -> Trajectory:
        model = self.perception
        frames = model.frames(model.targets(batch[0]))
        return model.trail(model.follow(model.begin(frames[0], _boxes(batch, 0))[0], frames, FORWARD))

    def forward(self, *batch: Tensor) -> Losses:
        model = self.perception
        frames = model.frames(targets := model.targets(batch[0]))
        first, queries = model.begin(frames[0], _boxes(batch, 0), self.progress >= SETTLING)
        forward = model.trail(steps := model.follow(first, frames, FORWARD))

        def run_backward(chained: bool) -> tuple[Trajectory, Callable[[], Losses]]:
            last = (
                Corrected(*(p.detach() for p in steps[-1]))
                if chained
                else model.begin(frames[-1], _boxes(batch, -1))[0]
            )
            backward = model.trail(model.follow(last, frames, BACKWARD)[:-1])
            return backward, partial(self._stream_losses, backward, targets)

        losses = self._stream_losses(forward, targets) | self.cycle(forward, run_backward)
        if model.preheater:
            losses["preheat"] = self.weights.preheat * ranks.mean((queries - first.slots.detach()).square())
        return losses


def _boxes(batch: Sequence[Tensor], frame: int) -> Tensor | None:
    return batch[1][:, frame] if batch[1:] else None


def feature_batches(features: Store, frames: int, boxes: Store | None = None) -> Batches:
    sources = {store.fields[-1]: Windows(store, frames) for store in (features, boxes) if store}

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        picks = sources["features"].pick(rng, size)[ranks.rows(size)]
        return [windows.read(picks, field) for field, windows in sources.items()]

    return draw
