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

FEATURE_DROPOUT = 0.1
BACKGROUND_PRIORITY = 0.1  # A patch's weight in the choice of those to decode. One near the foreground has 1 more.
POSE_WEIGHTS = (10, 10, 1, 1)  # Of the position predictor's errors: the centre's, and the log extents'.


class ISEEObjective(SlotObjective):
    """A batch is the fields of a `Grid` (B, T, ...).

    Args:
        encoder: The slot module of an `ISEEEncoder`.
        decoder: That encoder's.
        weights: Of the losses.
        patches: Their number in a frame.
    """

    def __init__(self, encoder: SlotModule, decoder: ISEEDecoder, weights: EncoderLoss, patches: int) -> None:
        super().__init__(decoder, weights, decoder.features.in_features, patches)
        self.encoder = encoder

    def _choose_patches(self, mass: Tensor) -> Tensor:
        """Draw the patches (B T, M) to decode, without replacement, given each cell's foreground (B, T, N)."""
        near_foreground = dilated(to_patches(mass), 3).flatten(0, 1)
        lots = ranks.uniform(*near_foreground.shape, device=mass.device)
        priority = lots.log() / (BACKGROUND_PRIORITY + near_foreground)
        return priority.topk(min(self.weights.patches, priority.shape[1])).indices

    def _stream_losses(self, steps: list[Step], grids: Grid, previous: list[Step | None]) -> Losses:
        """`previous` holds the step that each one was computed from."""
        weights = self.weights
        stream = trajectory(steps)
        chosen = self._choose_patches(grids.mass[:, : len(steps)])
        decoded, losses = self.decode(stream, grids.features, chosen)

        contrasts = []
        pose_errors = []
        for before, step in zip(previous, steps, strict=True):
            if before is not None:
                appearance = before.state.appearance
                contrasts.append(contrast_loss(appearance, step.readout, step.followed, weights.temperature))
                pose_errors.append((step.expected_pose - step.state.pose.detach())[step.followed])
        pose_error = torch.cat(pose_errors).abs()

        attention = to_patches(stream.attention.detach().flatten(0, 1)).take_along_dim(chosen[:, None], 2)
        agreement = attention * stream.active.flatten(0, 1)[..., None] * decoded.alpha.log_softmax(1)
        return losses | {
            "contrast": weights.contrast * torch.stack(contrasts).mean(),
            "prediction": weights.prediction * ranks.mean(pose_error * pose_error.new_tensor(POSE_WEIGHTS)),
            "agreement": -weights.agreement * ranks.mean(agreement.sum(1)),
        }

    def _forward_stream(self, grids: Grid, features: Tensor) -> tuple[Tensor, list[Step]]:
        """Return the cells' embedded appearance, which the backward stream reads too, and the steps."""
        appearance_grids = self.encoder.corrector.embed(features, grids.colour)
        steps = self.encoder.run(self.encoder.start(len(appearance_grids)), grids, appearance_grids)
        return appearance_grids, steps

    def _backward_stream(
        self, grids: Grid, appearance_grids: Tensor, last_forward: Step, chained: bool
    ) -> tuple[Trajectory, Callable[[], Losses]]:
        """Run back from the last forward step if `chained`, or else from nothing. See `SlotObjective.cycle`."""
        if chained:
            last = last_forward._replace(state=last_forward.state.turned())
            steps = self.encoder.run(last.state, grids.at(slice(-1)), appearance_grids[:, :-1], BACKWARD)
        else:
            start = self.encoder.start(len(appearance_grids))
            *steps, last = self.encoder.run(start, grids, appearance_grids, BACKWARD)
        return trajectory(steps), partial(self._stream_losses, steps, grids, [*steps[1:], last])

    def trajectory(self, *batch: Tensor) -> Trajectory:
        """Return the forward stream of a batch."""
        grids = Grid(*batch)
        _, steps = self._forward_stream(grids, to_cells(grids.features))
        return trajectory(steps)

    def forward(self, *batch: Tensor) -> Losses:
        """Return the losses of a batch."""
        grids = Grid(*batch)
        features = to_cells(ranks.dropout(grids.features, FEATURE_DROPOUT * self.training))
        appearance_grids, steps = self._forward_stream(grids, features)

        losses = self._stream_losses(steps, grids, [None, *steps[:-1]])
        losses |= self.cycle(trajectory(steps), partial(self._backward_stream, grids, appearance_grids, steps[-1]))
        with full_precision(appearance_grids):
            losses["grouping"] = self.weights.grouping * grouping_loss(self.encoder.corrector, grids, features)
        return losses


def grid_batches(grids: Store, frames: int) -> Batches:
    """Return batches of windows of this many frames, from a cache of grids."""
    windows = Windows(grids, frames)

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        features, cells, regions = windows.draw(rng, size, ranks.rows(size))
        return [features.float(), cells, regions.long()]

    return draw
