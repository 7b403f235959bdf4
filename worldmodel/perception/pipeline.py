"""The learnt parts between backbone features and slots, and back to masks."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from worldmodel.errors import WorldModelError
from worldmodel.perception.backbone import BackboneConfig
from worldmodel.perception.decoder import Decoder
from worldmodel.perception.encoder import Encoder
from worldmodel.perception.figure import FigureNet
from worldmodel.perception.grid import Grid, connected_regions, make_grid
from worldmodel.perception.lifecycle import LifecycleConfig
from worldmodel.perception.reducer import Reducer

CHUNK = 24  # Frames in memory at once.


@dataclass
class PerceptionConfig:
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    backbone_width: int = 384
    position_rank: int = 32  # Position directions projected out of the features; 0 keeps the stock features.
    feature_width: int = 128
    appearance_width: int = 60
    slots: int = 16  # The background included.
    decoder_width: int = 96
    lifecycle: LifecycleConfig = field(default_factory=LifecycleConfig)

    def __post_init__(self) -> None:
        if not 2 <= self.slots <= 256:
            raise WorldModelError(f"slots must be from 2 to 256, not {self.slots}")


class Frame(NamedTuple):
    grid: Grid  # (1, N, ...)
    pixels: Tensor  # (128, 128, 3)
    regions: Tensor  # (128, 128), the figure's connected parts


class Perception(nn.Module):
    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__()
        self.config = config
        self.reducer = Reducer(config.backbone_width, config.feature_width)
        self.figure = FigureNet(config.feature_width)
        self.encoder = Encoder(config.feature_width, config.appearance_width, config.slots, config.lifecycle)
        self.decoder = Decoder(config.appearance_width, config.decoder_width, config.feature_width)

    @property
    def device(self) -> torch.device:
        return self.reducer.mean.device

    def fingerprint(self) -> str:
        """Differs between any two encoders that could give different slots."""
        digest = hashlib.sha256(repr(self.config).encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()[:16]

    @torch.no_grad()
    def grids(self, features: Tensor, pixels: Tensor) -> Iterator[Frame]:
        """Backbone features (T, N, 384) and pixels (T, 128, 128, 3) -> each frame as the encoder reads it."""
        for chunks in zip(features.split(CHUNK), pixels.split(CHUNK), strict=True):
            reduced, images = self.reducer(chunks[0].to(self.device)), chunks[1].to(self.device)
            regions = connected_regions(self.figure(reduced, images).fine > 0)
            grids = zip(*(part.split(1) for part in make_grid(reduced, images, regions)), strict=True)
            yield from map(Frame, map(Grid._make, grids), images, regions)
