"""The encoder's two predictors, which carry each stream to the neighbouring frame.

Each is one transformer block over the slots with a zero-initialised head. The position predictor reads the appearance
through a stop-gradient. ICC's backward stream shares every weight but a direction embedding per stream.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldmodel.perception.state import POSE, State

FORWARD, BACKWARD = 0, 1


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


class Predictor(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.appearance = StreamPredictor(width, 48, width)
        self.summary = nn.Linear(width, 8)
        self.position = StreamPredictor(POSE + 2 + 8, 32, POSE)

    def forward(self, state: State, direction: int) -> tuple[Tensor, Tensor]:
        """The expected appearance and pose. Slots that are out of sight stay as they are."""
        cues = torch.cat([state.pose.detach(), 20 * state.velocity, self.summary(state.appearance.detach())], -1)
        shift = 0.05 * self.position(cues, state.visible, direction) + F.pad(0.8 * state.velocity, (0, 2))
        change = 0.1 * self.appearance(state.appearance, state.visible, direction)
        moving = state.visible[..., None]
        return state.appearance + moving * change, state.pose + moving * shift
