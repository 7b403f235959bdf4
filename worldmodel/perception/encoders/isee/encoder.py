"""The learnt parts between backbone features and slots, and back to masks."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.config import FeatureEncoder, PerceptionConfig
from worldmodel.perception.encoders.isee.decoder import ISEEDecoder
from worldmodel.perception.encoders.isee.foreground import ForegroundNet
from worldmodel.perception.encoders.isee.grid import Grid, make_grid
from worldmodel.perception.encoders.isee.regions import connected_regions
from worldmodel.perception.encoders.isee.slot_module import SlotModule, trajectory
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.encoders.transition import BACKWARD
from worldmodel.perception.maps import to_cells

CHUNK = 24  # Frames in memory at once.


class Frame(NamedTuple):
    grid: Grid  # (1, N, ...)
    pixels: Tensor  # (128, 128, 3)
    regions: Tensor  # (128, 128), the figure's connected parts
    offsets: Tensor  # (128, 128, 9)


class ISEEEncoder(FeatureEncoder):
    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__(config)
        self.grid_width = config.appearance_width
        self.reducer = Reducer(config.backbone_width, config.feature_width)
        self.figure = ForegroundNet(config.feature_width)
        self.encoder = SlotModule(
            config.feature_width, config.appearance_width, config.slots, config.lifecycle, config.transition
        )
        self.decoder = ISEEDecoder(config.appearance_width, config.decoder_width, config.feature_width)

    def likeness_keys(self, appearance: Tensor) -> Tensor:
        return self.encoder.corrector.keys(appearance)

    @torch.no_grad()
    def grids(self, features: Tensor, pixels: Tensor) -> Iterator[Frame]:
        """Backbone features (T, N, 384) and pixels (T, 128, 128, 3) -> each frame as the encoder reads it."""
        for chunks in zip(features.split(CHUNK), pixels.split(CHUNK), strict=True):
            reduced, images = self.reducer(chunks[0].to(self.device)), chunks[1].to(self.device)
            figure = self.figure(reduced, images)
            regions = connected_regions(figure.fine)
            offsets = F.interpolate(figure.offsets.permute(0, 3, 1, 2), scale_factor=2, mode="bilinear").permute(
                0, 2, 3, 1
            )
            grids = zip(*(part.split(1) for part in make_grid(reduced, images, regions, offsets)), strict=True)
            yield from map(Frame, map(Grid._make, grids), images, regions, offsets)

    def clip_grid(self, features: Tensor, pixels: Tensor) -> Grid:
        return Grid(*map(torch.cat, zip(*(frame.grid for frame in self.grids(features, pixels)), strict=True)))

    def both_ways(
        self, features: Tensor, pixels: Tensor, boxes: Tensor | None
    ) -> tuple[Trajectory, Trajectory, Tensor]:
        grids, encoder = Grid(*(part[None] for part in self.clip_grid(features, pixels))), self.encoder
        looks = encoder.corrector.embed(to_cells(grids.features), grids.colour)
        forward = encoder.run(encoder.start(1), grids, looks)
        backward = encoder.run(forward[-1].state.turned(), grids.at(slice(-1)), looks[:, :-1], BACKWARD)
        return trajectory(forward), trajectory(backward), grids.features[0]
