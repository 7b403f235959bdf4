"""The published encoder's objective: reconstruction of the backbone's features, and contrast between frames."""

from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.data.store import Store
from worldmodel.perception.grid import coordinates
from worldmodel.perception.published.encoder import FIRST_ITERATIONS, ITERATIONS
from worldmodel.perception.published.pipeline import PublishedPerception
from worldmodel.training.config import EncoderLoss
from worldmodel.training.encoder import contrast_loss
from worldmodel.training.loop import Batches, Objective
from worldmodel.training.windows import Windows


class PublishedObjective(Objective):
    def __init__(self, perception: PublishedPerception, weights: EncoderLoss) -> None:
        super().__init__()
        self.perception, self.weights = perception, weights

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        model, weights, states = self.perception, self.weights, list[Tensor]()
        for grid in model.embed(features).unbind(1):
            expected = model.predictor(states[-1]) if states else model.start.expand(len(grid), -1, -1)
            states.append(model.corrector(expected, grid, ITERATIONS if states else FIRST_ITERATIONS).slots)
        slots, features = model.numbered(torch.stack(states, 1).flatten(0, 1)), features.flatten(0, 1)
        chosen = torch.rand_like(features[..., 0]).argsort()[:, : weights.patches]
        points = coordinates(model.decoder.side, features.device)[chosen]
        decoded = model.decoder(slots, torch.ones_like(slots[..., 0]).bool(), points).features
        pairs = pairwise(state.flatten(0, 1) for state in states)
        return {
            "reconstruction": F.mse_loss(decoded, features.take_along_dim(chosen[..., None], 1)),
            "contrast": weights.contrast
            * torch.stack([contrast_loss(*pair, weights.temperature) for pair in pairs]).mean(),
        }


def feature_batches(features: Store, frames: int) -> Batches:
    windows = Windows(features, frames)

    def draw(rng: np.random.Generator, size: int) -> list[Tensor]:
        return [windows.draw(rng, size)[1].float()]

    return draw
