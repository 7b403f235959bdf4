"""The encoder's objective: reconstruction and contrast on a forward stream and on ICC's chained backward stream.

Three smaller terms teach what the slot lifecycle and the planner rely on: which cells belong together, where a slot
will be next, and decoded masks that agree with the attention.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.perception.decoder import Decoder
from worldmodel.perception.encoder import Encoder, Step
from worldmodel.perception.grid import Grid, coordinates, full_precision, to_cells, to_patches
from worldmodel.perception.predictor import BACKWARD
from worldmodel.training.config import EncoderLoss
from worldmodel.training.grouping import grouping_loss
from worldmodel.training.loop import Batches, Objective
from worldmodel.training.windows import Windows
from worldmodel.viz.drawing import PALETTE


def contrast_loss(earlier: Tensor, later: Tensor, temperature: float) -> Tensor:
    """Each appearance (M, A) must pick itself among the M of the frame before."""
    logits = F.normalize(later, dim=-1) @ F.normalize(earlier, dim=-1).T / temperature
    return F.cross_entropy(logits, torch.arange(len(logits), device=logits.device))


class EncoderObjective(Objective):
    def __init__(self, encoder: Encoder, decoder: Decoder, weights: EncoderLoss) -> None:
        super().__init__()
        self.encoder, self.decoder, self.weights = encoder, decoder, weights

    def _stream_terms(self, steps: list[Step], grids: Grid, previous: list[Step | None]) -> dict[str, Tensor]:
        """The losses of one stream. `previous` holds the step that each one was computed from."""
        weights, features, mass = self.weights, grids.features.flatten(0, 1), to_patches(grids.mass).flatten(0, 1)
        slots = torch.stack([step.state.slots for step in steps], 1).flatten(0, 1)
        visible = torch.stack([step.state.visible for step in steps], 1).flatten(0, 1)
        attention = torch.stack([to_patches(step.attention.detach()) for step in steps], 1).flatten(0, 1)
        side = round(mass.shape[1] ** 0.5)
        near_figure = F.max_pool2d(mass.view(-1, 1, side, side), 3, 1, 1).flatten(1)
        chosen = torch.multinomial(0.1 + near_figure, min(weights.patches, side * side))
        pick = torch.arange(len(mass))[:, None], chosen
        decoded = self.decoder(slots, visible, coordinates(side, mass.device)[chosen])

        pairs = [(before.state, step) for before, step in zip(previous, steps, strict=True) if before is not None]
        contrast = [
            contrast_loss(s.appearance[n.followed], n.reading[n.followed], weights.temperature) for s, n in pairs
        ]
        missed = torch.cat([(step.expected_pose - step.state.pose.detach())[step.followed] for _, step in pairs])
        agreement = attention.mT[pick] * visible[:, None] * decoded.alpha.log_softmax(1).mT
        return {
            "reconstruction": F.mse_loss(decoded.features, features[pick]),
            "contrast": weights.contrast * torch.stack(contrast).mean(),
            "prediction": weights.prediction * (missed.abs() * missed.new_tensor([10, 10, 1, 1])).mean(),
            "agreement": -weights.agreement * agreement.sum(-1).mean(),
        }

    def _forward_stream(self, grids: Grid, features: Tensor) -> tuple[Tensor, list[Step]]:
        appearance_grids = self.encoder.corrector.embed(features, grids.colour)
        return appearance_grids, self.encoder.run(self.encoder.start(len(appearance_grids)), grids, appearance_grids)

    def forward(self, *batch: Tensor) -> dict[str, Tensor]:
        grids = Grid(*batch)
        features = to_cells(F.dropout(grids.features, 0.1, self.training))
        appearance_grids, steps = self._forward_stream(grids, features)
        terms = self._stream_terms(steps, grids, [None, *steps[:-1]])
        if self.weights.cycle:
            earlier = Grid(*(part[:, :-1] for part in grids))
            last = steps[-1]._replace(state=steps[-1].state.turned())
            back = self.encoder.run(last.state, earlier, appearance_grids[:, :-1], BACKWARD)
            backward_terms = self._stream_terms(back, earlier, [*back[1:], last])
            terms |= {f"backward_{name}": self.weights.cycle * term for name, term in backward_terms.items()}
        with full_precision(appearance_grids):
            grouping = grouping_loss(self.encoder.corrector, grids, features)
        return terms | {"grouping": self.weights.grouping * grouping}

    def picture(self, *batch: Tensor) -> np.ndarray:
        grids = Grid(*(part[:6] for part in batch))
        states = [step.state for step in self._forward_stream(grids, to_cells(grids.features))[1]]
        masks = [self.decoder.masks(state.slots, state.visible, 96).flatten(0, 1) for state in states]
        return PALETTE[torch.cat(masks, 1).cpu().numpy()]


def grid_batches(grids: Store, frames: int) -> Batches:
    windows = Windows(grids, frames)

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        features, cells, regions = windows.draw(rng, size)
        return [features.float(), cells, regions.long()]

    return draw
