"""The compact encoder's objective: the shared losses, on a forward stream and on a backward one.

Three smaller terms teach what the slot lifecycle and the planner rely on: which cells belong together, where a slot
will be next, and decoded masks that agree with the attention.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from worldmodel import ranks
from worldmodel.data.store import Store
from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.isee.decoder import ISEEDecoder
from worldmodel.perception.encoders.isee.grid import Grid
from worldmodel.perception.encoders.isee.slot_module import SlotModule, Step, trajectory
from worldmodel.perception.encoders.transition import BACKWARD
from worldmodel.perception.maps import dilated, full_precision, to_cells, to_patches
from worldmodel.training.config import EncoderLoss
from worldmodel.training.loop import Batches
from worldmodel.training.objectives.grouping import grouping_loss
from worldmodel.training.objectives.slot_losses import Losses, SlotObjective, contrast_loss
from worldmodel.training.windows import Windows


class ISEEObjective(SlotObjective):
    def __init__(self, encoder: SlotModule, decoder: ISEEDecoder, weights: EncoderLoss, patches: int) -> None:
        super().__init__(decoder, weights, decoder.features.in_features, patches)
        self.encoder = encoder

    def _stream_losses(self, steps: list[Step], grids: Grid, previous: list[Step | None]) -> Losses:
        """`previous` holds the step that each one was computed from."""
        weights, stream = self.weights, trajectory(steps)
        near_figure = dilated(to_patches(grids.mass[:, : len(steps)]), 3).flatten(0, 1)
        priority = ranks.uniform(*near_figure.shape, device=near_figure.device).log() / (0.1 + near_figure)
        chosen = priority.topk(min(weights.patches, priority.shape[1])).indices
        decoded, losses = self.decode(stream, grids.features, chosen)

        pairs = [(before.state, step) for before, step in zip(previous, steps, strict=True) if before is not None]
        contrast = [contrast_loss(s.appearance, n.readout, n.followed, weights.temperature) for s, n in pairs]
        missed = torch.cat([(step.expected_pose - step.state.pose.detach())[step.followed] for _, step in pairs])
        attention = to_patches(stream.attention.detach().flatten(0, 1)).take_along_dim(chosen[:, None], 2)
        agreement = attention * stream.active.flatten(0, 1)[..., None] * decoded.alpha.log_softmax(1)
        return losses | {
            "contrast": weights.contrast * torch.stack(contrast).mean(),
            "prediction": weights.prediction * ranks.mean(missed.abs() * missed.new_tensor([10, 10, 1, 1])),
            "agreement": -weights.agreement * ranks.mean(agreement.sum(1)),
        }

    def _forward_stream(self, grids: Grid, features: Tensor) -> tuple[Tensor, list[Step]]:
        appearance_grids = self.encoder.corrector.embed(features, grids.colour)
        return appearance_grids, self.encoder.run(self.encoder.start(len(appearance_grids)), grids, appearance_grids)

    def trail(self, *batch: Tensor) -> Trajectory:
        return trajectory(self._forward_stream(Grid(*batch), to_cells(batch[0]))[1])

    def forward(self, *batch: Tensor) -> Losses:
        grids, encoder = Grid(*batch), self.encoder
        features = to_cells(ranks.dropout(grids.features, 0.1 * self.training))
        appearance_grids, steps = self._forward_stream(grids, features)

        def run_backward(chained: bool) -> tuple[Trajectory, Callable[[], Losses]]:
            if chained:
                last = steps[-1]._replace(state=steps[-1].state.turned())
                back = encoder.run(last.state, grids.at(slice(-1)), appearance_grids[:, :-1], BACKWARD)
            else:
                *back, last = encoder.run(encoder.start(len(features)), grids, appearance_grids, BACKWARD)
            return trajectory(back), partial(self._stream_losses, back, grids, [*back[1:], last])

        losses = self._stream_losses(steps, grids, [None, *steps[:-1]]) | self.cycle(trajectory(steps), run_backward)
        with full_precision(appearance_grids):
            return losses | {"grouping": self.weights.grouping * grouping_loss(encoder.corrector, grids, features)}


def grid_batches(grids: Store, frames: int) -> Batches:
    windows = Windows(grids, frames)

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        features, cells, regions = windows.draw(rng, size, ranks.rows(size))
        return [features.float(), cells, regions.long()]

    return draw
