"""The published parts between backbone features and slots, and back to masks."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.base import Trajectory
from worldmodel.perception.encoders.config import FeatureEncoder, PerceptionConfig
from worldmodel.perception.encoders.published.corrector import Corrected, Corrector, Keyed
from worldmodel.perception.encoders.published.decoder import build_decoder
from worldmodel.perception.encoders.published.queries import Preheater, Start, Transitioner
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.encoders.transition import BACKWARD, FORWARD
from worldmodel.perception.maps import full_precision
from worldmodel.slots import POSE


class PublishedEncoder(FeatureEncoder):
    """Its slots are numbered from 1, so `config.slots` is one more than the paper's count."""

    def __init__(self, config: PerceptionConfig) -> None:
        super().__init__(config)
        parts, width = config.parts, config.appearance_width
        inputs = config.feature_width if parts.reduce else config.backbone_width
        self.grid_width, self.reducer = (
            parts.grid_width,
            Reducer(config.backbone_width, inputs) if parts.reduce else None,
        )
        layers = nn.Linear(inputs, parts.embed_width), nn.GELU() if parts.raw_state else nn.ReLU()
        self.embed = nn.Sequential(nn.LayerNorm(inputs), *layers, nn.Linear(parts.embed_width, parts.grid_width))
        self.start, self.corrector = Start(config.slots - 1, width, parts), Corrector(width, parts)
        self.preheater = Preheater(width, parts) if parts.preheat else None
        self.predictor = Transitioner(width, parts, config.transition)
        self.decoder = build_decoder(width, config.decoder_width, inputs, config.backbone.size // 14, parts)

    def likeness_keys(self, appearance: Tensor) -> Tensor:
        return F.normalize(appearance, dim=-1)

    def targets(self, features: Tensor) -> Tensor:
        """What is read and reconstructed, of the backbone's features."""
        return self.reducer(features.to(self.device)) if self.reducer else features.to(self.device, torch.float32)

    def frames(self, targets: Tensor) -> list[Keyed]:
        """Of clips (B, T, N, F)."""
        keyed = self.corrector.keyed(self.embed(targets))
        return [Keyed(*parts) for parts in zip(*(part.unbind(1) for part in keyed), strict=True)]

    def begin(self, frame: Keyed, boxes: Tensor | None, settled: bool = True) -> tuple[Corrected, Tensor]:
        """A first frame's slots, and its queries. The preheater's gradient reaches the grid only once `settled`."""
        iterations = self.config.parts.first_iterations
        with full_precision(frame.grid):
            queries = self.start(len(frame.grid), boxes)
            if self.preheater is None:
                return self.corrector(queries, frame, iterations), queries
            preheated = self.preheater(
                queries, frame.grid if settled else frame.grid.detach(), frame.values[..., -POSE:]
            )
            queries = self.preheater.handed_on(preheated)
            with torch.no_grad():
                early = self.corrector(queries, frame, iterations - 1).slots if iterations > 1 else queries
            return self.corrector(early.detach() + queries - queries.detach(), frame, 1), preheated

    def advance(self, slots: Sequence[Tensor], frames: Sequence[Keyed], direction: int = FORWARD) -> Corrected:
        """The last of `frames`, given the slots of those before it."""
        with full_precision(slots[-1]):
            queries = self.predictor.expect(slots, frames, direction)
            return self.corrector(queries, frames[-1], self.config.parts.iterations)

    def follow(self, first: Corrected, frames: Sequence[Keyed], direction: int) -> list[Corrected]:
        """From the slots of the first frame or, backwards, of the last. They come back in the clip's order."""
        order, steps = (1 if direction == FORWARD else -1), [first]
        for count in range(2, len(frames) + 1):
            steps.append(self.advance([step.slots for step in steps], frames[::order][:count], direction))
        return steps[::order]

    def numbered(self, slots: Tensor) -> Tensor:
        """The encoder's slots (..., K - 1, D) as the decoder and the dynamics take them (..., K, A + 4)."""
        with full_precision(slots):
            return F.pad(self.decoder.posed(slots), (0, 0, 1, 0))

    def trail(self, steps: Sequence[Corrected]) -> Trajectory:
        slots, _, attention = (torch.stack(part, 1) for part in zip(*steps, strict=True))
        slots = self.numbered(slots)
        return Trajectory(slots, torch.ones_like(slots[..., 0], dtype=torch.bool), F.pad(attention, (0, 0, 1, 0)))

    def both_ways(
        self, features: Tensor, pixels: Tensor, boxes: Tensor | None
    ) -> tuple[Trajectory, Trajectory, Tensor]:
        frames = self.frames((targets := self.targets(features))[None])
        forward = self.follow(self.begin(frames[0], boxes)[0], frames, FORWARD)
        return self.trail(forward), self.trail(self.follow(forward[-1], frames, BACKWARD)[:-1]), targets
