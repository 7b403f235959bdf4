"""The learnt parts between backbone features and slots, and back to masks."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.perception.config import Perceiver, PerceptionConfig
from worldmodel.perception.decoder import Decoder
from worldmodel.perception.encoder import Encoder, trail
from worldmodel.perception.figure import FigureNet
from worldmodel.perception.grid import Grid, make_grid, to_cells
from worldmodel.perception.reducer import Reducer
from worldmodel.perception.regions import connected_regions
from worldmodel.perception.state import Trail
from worldmodel.perception.transition import BACKWARD

CHUNK = 24  # Frames in memory at once.


class Frame(NamedTuple):
    grid: Grid  # (1, N, ...)
    pixels: Tensor  # (128, 128, 3)
    regions: Tensor  # (128, 128), the figure's connected parts
    votes: Tensor  # (128, 128, 9)


class Perception(Perceiver):
    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__(config)
        self.grid_width = config.appearance_width
        self.reducer = Reducer(config.backbone_width, config.feature_width)
        self.figure = FigureNet(config.feature_width)
        self.encoder = Encoder(
            config.feature_width, config.appearance_width, config.slots, config.lifecycle, config.transition
        )
        self.decoder = Decoder(config.appearance_width, config.decoder_width, config.feature_width)

    def likeness_keys(self, appearance: Tensor) -> Tensor:
        return self.encoder.corrector.keys(appearance)

    @torch.no_grad()
    def grids(self, features: Tensor, pixels: Tensor) -> Iterator[Frame]:
        """Backbone features (T, N, 384) and pixels (T, 128, 128, 3) -> each frame as the encoder reads it."""
        for chunks in zip(features.split(CHUNK), pixels.split(CHUNK), strict=True):
            reduced, images = self.reducer(chunks[0].to(self.device)), chunks[1].to(self.device)
            figure = self.figure(reduced, images)
            regions = connected_regions(figure.fine)
            votes = F.interpolate(figure.votes.permute(0, 3, 1, 2), scale_factor=2, mode="bilinear").permute(0, 2, 3, 1)
            grids = zip(*(part.split(1) for part in make_grid(reduced, images, regions, votes)), strict=True)
            yield from map(Frame, map(Grid._make, grids), images, regions, votes)

    def clip_grid(self, features: Tensor, pixels: Tensor) -> Grid:
        return Grid(*map(torch.cat, zip(*(frame.grid for frame in self.grids(features, pixels)), strict=True)))

    def both_ways(self, features: Tensor, pixels: Tensor, boxes: Tensor | None) -> tuple[Trail, Trail, Tensor]:
        grids, encoder = Grid(*(part[None] for part in self.clip_grid(features, pixels))), self.encoder
        looks = encoder.corrector.embed(to_cells(grids.features), grids.colour)
        forward = encoder.run(encoder.start(1), grids, looks)
        backward = encoder.run(forward[-1].state.turned(), grids.at(slice(-1)), looks[:, :-1], BACKWARD)
        return trail(forward), trail(backward), grids.features[0]
