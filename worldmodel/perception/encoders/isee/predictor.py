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
from worldmodel.perception.encoders.transition import TimeEmbedding, TransitionConfig, aged, draw_ages
from worldmodel.slots import POSE, either

APPEARANCE_BLOCK_WIDTH, POSITION_BLOCK_WIDTH = 48, 32
SUMMARY_WIDTH = 8  # Of the appearance, as the position predictor reads it.
APPEARANCE_STEP, POSE_STEP = 0.1, 0.05  # The scales of the predicted changes.
VELOCITY_GAIN = 20  # Brings a velocity to the scale of the other inputs.
MOMENTUM = 0.8  # The share of its last move that a slot is expected to repeat, before the learned correction.


class StreamPredictor(nn.Module):
    """One transformer block over the slots, of this `width`, from `inputs` to `outputs` values per slot."""

    def __init__(self, inputs: int, width: int, outputs: int, heads: int = 4) -> None:
        super().__init__()
        self.heads = heads
        self.embed = nn.Linear(inputs, width)
        self.direction = nn.Parameter(torch.zeros(2, width))
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )
        self.head = nn.Linear(width, outputs, bias=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, inputs: Tensor, visible: Tensor, direction: int) -> Tensor:
        """The change (B, K, outputs) of slots (B, K, inputs), which attend only to the `visible` ones (B, K)."""
        tokens = self.embed(inputs) + self.direction[direction]
        queries, keys, values = self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(queries, keys, values, attn_mask=visible[:, None, None])
        tokens = tokens + self.mix(attended.transpose(1, 2).flatten(2))
        return self.head(tokens + self.mlp(tokens))


class PairPredictor(nn.Module):
    """RandSF.Q's transitioner: slots of one age attend to patches of another."""

    def __init__(self, width: int, config: TransitionConfig) -> None:
        super().__init__()
        self.config = config
        self.clock = TimeEmbedding(config.ages, width)
        self.layer = Layer(width, config.style())
        self.head = zeroed(width, width)

    def forward(self, states: Sequence[State], grids: Sequence[Tensor], direction: int) -> Tensor:
        """The appearance (B, K, A) that is expected on the last of the patch grids (B, N / 4, A)."""
        latest = states[-1]
        known_frames = min(len(states), len(grids) - 1)
        ages = draw_ages(len(latest.seen), known_frames, self.config, self.training, latest.seen.device)
        slot_age, grid_age = ages

        # A slot that is younger than the age that was drawn is taken as it is now.
        old_enough = (latest.seen >= slot_age[:, None]) & (slot_age[:, None] > 1)
        earlier = aged([state.appearance for state in states], slot_age - 1)
        appearance = either(old_enough, earlier, latest.appearance)

        times = self.clock.table[direction][ages, None]
        tokens, _ = self.layer(appearance + times[0], aged(grids, grid_age) + times[1])
        return appearance + APPEARANCE_STEP * self.head(tokens)


class Predictor(nn.Module):
    """Both streams' predictors, for appearances of this `width`."""

    def __init__(self, width: int, config: TransitionConfig) -> None:
        super().__init__()
        self.reads_grids = config.kind == "pairs"
        self.appearance = (
            PairPredictor(width, config) if self.reads_grids else StreamPredictor(width, APPEARANCE_BLOCK_WIDTH, width)
        )
        self.summary = nn.Linear(width, SUMMARY_WIDTH)
        self.position = StreamPredictor(POSE + 2 + SUMMARY_WIDTH, POSITION_BLOCK_WIDTH, POSE)

    def forward(self, states: Sequence[State], grids: Sequence[Tensor], direction: int) -> tuple[Tensor, Tensor]:
        """Predict the slots after the last state. Those out of sight stay as they are.

        Args:
            states: The states so far.
            grids: If `reads_grids`, the patches' appearance (B, N / 4, A) on each frame up to the new one.
            direction: `FORWARD` or `BACKWARD`.

        Returns:
            The appearance (B, K, A) and the pose (B, K, 4).
        """
        state = states[-1]
        summary = self.summary(state.appearance.detach())
        inputs = torch.cat([state.pose.detach(), VELOCITY_GAIN * state.velocity, summary], -1)
        coasting = F.pad(MOMENTUM * state.velocity, (0, 2))
        pose_change = POSE_STEP * self.position(inputs, state.visible, direction) + coasting

        if self.reads_grids:
            appearance = self.appearance(states, grids, direction)
        else:
            change = self.appearance(state.appearance, state.visible, direction)
            appearance = state.appearance + APPEARANCE_STEP * change
        return either(state.visible, appearance, state.appearance), state.pose + state.visible[..., None] * pose_change
