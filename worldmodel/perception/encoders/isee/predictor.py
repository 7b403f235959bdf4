"""The encoder's two predictors, which carry each stream to the neighbouring frame.

Each is one transformer block over the slots with a zero-initialised head. The position predictor reads the appearance
through a stop-gradient. ICC's backward stream shares every weight but a direction embedding per stream.
RandSF.Q's transitioner may take the place of the appearance predictor.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.encoders.isee.state import State
from worldmodel.perception.encoders.layers import Layer, zeroed
from worldmodel.perception.encoders.transition import Clock, TransitionConfig, aged, draw_ages
from worldmodel.slots import POSE, either


class StreamPredictor(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.embed, self.direction = nn.Linear(inputs, width), nn.Parameter(torch.zeros(2, width))
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.head = nn.Linear(width, outputs, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, inputs: Tensor, visible: Tensor, direction: int) -> Tensor:
        tokens = self.embed(inputs) + self.direction[direction]
        q, k, v = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(q, k, v, visible[:, None, None])
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        return self.head(tokens + self.mlp(tokens))


class PairPredictor(nn.Module):
    def __init__(self, width: int, config: TransitionConfig) -> None:
        super().__init__()
        self.config, self.clock = config, Clock(config.ages, width)
        self.layer, self.head = Layer(width, config.style()), zeroed(width, width)

    def forward(self, states: Sequence[State], grids: Sequence[Tensor], direction: int) -> Tensor:
        """The appearance for the last of the patch grids. A slot that is younger than its age is taken as it is now."""
        now = states[-1]
        ages = draw_ages(len(now.seen), min(len(states), len(grids) - 1), self.config, self.training, now.seen.device)
        older = aged([state.appearance for state in states], ages[0] - 1)
        looks = either((now.seen >= ages[0, :, None]) & (ages[0, :, None] > 1), older, now.appearance)
        times = self.clock.table[direction][ages, None]
        return looks + 0.1 * self.head(self.layer(looks + times[0], aged(grids, ages[1]) + times[1])[0])


class Predictor(nn.Module):
    def __init__(self, width: int, config: TransitionConfig) -> None:
        super().__init__()
        self.reads_grids = config.kind == "pairs"
        self.appearance = PairPredictor(width, config) if self.reads_grids else StreamPredictor(width, 48, width)
        self.summary = nn.Linear(width, 8)
        self.position = StreamPredictor(POSE + 2 + 8, 32, POSE)

    def forward(self, states: Sequence[State], grids: Sequence[Tensor], direction: int) -> tuple[Tensor, Tensor]:
        """The appearance and pose that are expected after the last state. Slots out of sight stay as they are."""
        state = states[-1]
        cues = torch.cat([state.pose.detach(), 20 * state.velocity, self.summary(state.appearance.detach())], -1)
        shift = 0.05 * self.position(cues, state.visible, direction) + F.pad(0.8 * state.velocity, (0, 2))
        if self.reads_grids:
            looks = self.appearance(states, grids, direction)
        else:
            looks = state.appearance + 0.1 * self.appearance(state.appearance, state.visible, direction)
        return either(state.visible, looks, state.appearance), state.pose + state.visible[..., None] * shift
