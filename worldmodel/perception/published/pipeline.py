"""The published parts between backbone features and slots, and back to masks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.config import Perceiver, PerceptionConfig
from worldmodel.perception.published.decoder import Decoder
from worldmodel.perception.published.encoder import Corrector, Predictor
from worldmodel.perception.state import POSE


class PublishedPerception(Perceiver):
    """Its slots are numbered from 1, so `config.slots` is one more than the paper's count."""

    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__(config)
        inputs, width = config.backbone_width, config.appearance_width
        self.grid_width = width + POSE
        self.embed = nn.Sequential(
            nn.LayerNorm(inputs), nn.Linear(inputs, 2 * inputs), nn.ReLU(), nn.Linear(2 * inputs, self.grid_width)
        )
        self.start = nn.Parameter(torch.randn(1, config.slots - 1, self.grid_width) / self.grid_width**0.5)
        self.corrector, self.predictor = Corrector(width), Predictor(width)
        self.decoder = Decoder(width, config.decoder_width, inputs, config.backbone.size // 14)

    def likeness_keys(self, appearance: Tensor) -> Tensor:
        return F.normalize(appearance, dim=-1)

    def numbered(self, slots: Tensor) -> Tensor:
        """The encoder's slots (B, K - 1, 64) as the decoder and the dynamics take them (B, K, 64)."""
        return F.pad(self.decoder.posed(slots), (0, 0, 1, 0))
