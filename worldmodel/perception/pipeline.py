"""Everything between backbone features and slots, and back to masks."""

import hashlib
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
from worldmodel.perception.refine import refine
from worldmodel.perception.state import State

CHUNK = 24  # Frames in memory at once.
SMALLEST_OBJECT, SURE_OBJECT, SETTLING_FRAMES = 12, 60, 3  # Areas in mask pixels.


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


class Observation(NamedTuple):
    slots: Tensor  # (T, K, 64)
    active: Tensor  # (T, K): the slot shows on this frame
    held: Tensor  # (T, K): its object is out of sight, and it keeps its last place
    is_object: Tensor  # (T, K): it stands for an object, shown or held; not the background, a speck or nothing
    masks: Tensor  # (T, 128, 128) uint8, the slot of each pixel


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
    def grid(self, features: Tensor, pixels: Tensor) -> tuple[Grid, Tensor]:
        """Backbone features (T, N, 384) and pixels (T, 128, 128, 3) -> grids, and the pixels' regions."""
        reduced = self.reducer(features)
        regions = connected_regions(self.figure(reduced, pixels).fine > 0)
        return make_grid(reduced, pixels, regions), regions

    @torch.no_grad()
    def observe(self, features: Tensor, pixels: Tensor, state: State | None = None) -> tuple[Observation, State]:
        """Encode frames in order, going on from `state` if one is given."""
        state, frames = state or self.encoder.start(1), []
        for feature_chunk, pixel_chunk in zip(features.split(CHUNK), pixels.split(CHUNK), strict=True):
            pixel_chunk = pixel_chunk.to(self.device)
            grids, regions = self.grid(feature_chunk.to(self.device), pixel_chunk)
            appearance_grids = self.encoder.corrector.embed(grids.features, grids.colour)
            steps = self.encoder.run(state, Grid(*(part[None] for part in grids)), appearance_grids[None])
            for index, step in enumerate(steps):
                state, grid = step.state, Grid(*(part[index] for part in grids))
                masks, pose = refine(step.attention[0], grid, pixel_chunk[index], regions[index])
                frames.append(_report(state, masks, pose))
        return Observation(*map(torch.stack, zip(*frames, strict=True))), state


def _report(state: State, masks: Tensor, pose: Tensor) -> Observation:
    """One frame, with each pose taken from the pixel mask."""
    area = masks.flatten().bincount(minlength=len(pose))
    background = torch.arange(len(pose), device=pose.device) == 0
    shows = ~background & (area > 0)
    slots = torch.cat([state.appearance[0], torch.where(shows[:, None], pose, state.pose[0])], -1)
    settled = state.seen[0] >= min(SETTLING_FRAMES, int(state.seen[0, 0]))
    held = state.alive[0] & ~shows & ~background & settled
    is_object = held | shows & (area >= torch.where(settled, SMALLEST_OBJECT, SURE_OBJECT))
    return Observation(slots, shows | background, held, is_object, masks.byte())
