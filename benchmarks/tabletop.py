"""The Tabletop agent with one learned part removed, on three objects.

python -m benchmarks.tabletop [MODEL [EPISODES]]
"""

import sys

import torch
from torch import Tensor

from worldmodel import Agent, Slots
from worldmodel.control.adapters import FixedAdapter
from worldmodel.dynamics import Dynamics
from worldmodel.environment.opening import open_world
from worldmodel.evaluation.control import evaluate_control
from worldmodel.perception.encoders.embodied.encoder import EmbodiedEncoder

SUBSTEPS = 2


class PushedDiscs(Dynamics):
    """No learning: the driven slots take their steps, and push other slots away as discs that may not overlap."""

    action = "centre"
    action_width = 2
    reads_background = False

    def context(self, history: Slots, actions: Tensor, dt: float = 1) -> Slots:
        """The last frame is all that matters."""
        return history[:, -1]

    def step(self, state: Slots, action: Tensor, dt: float = 1) -> tuple[Slots, Slots]:
        """Resolve overlaps after each part of the step. A disc's radius is twice its standard deviation."""
        driven = ~action[..., :1].isnan()
        radii = 2 * state.extents.mean(-1)
        centres = state.centres
        for _ in range(SUBSTEPS):
            centres = centres + action.nan_to_num() / SUBSTEPS
            offsets = centres[:, :, None] - centres[:, None]
            distances = offsets.norm(dim=-1, keepdim=True).clamp(min=1e-6)
            overlaps = ((radii[:, :, None] + radii[:, None])[..., None] - distances).relu()
            shares = torch.where(driven[:, None], 1.0, 0.5)  # Two free discs give way equally.
            centres = centres + (shares * overlaps * offsets / distances).sum(2) * ~driven
        moved = state.with_centres(centres)
        return moved, moved


def with_discs(agent: Agent) -> None:
    """Replace the dynamics."""
    agent.dynamics = PushedDiscs()


def with_untrained_slot_module(agent: Agent) -> None:
    """Give the slot module random weights. The body's descriptor depends on them."""
    assert isinstance(agent.encoder, EmbodiedEncoder) and isinstance(agent.adapter, FixedAdapter)
    torch.manual_seed(0)
    agent.encoder.slot_module = EmbodiedEncoder(agent.encoder.config).slot_module.eval()
    agent.adapter.descriptor = agent.encoder.descriptors(torch.ones(agent.encoder.config.appearance_width)).detach()


def main(model: str, episodes: int) -> None:
    """Print each variant's successes."""
    for change in (with_discs, with_untrained_slot_module):
        agent = Agent.load(model)
        change(agent)
        with open_world("worldmodel/Tabletop-v0", {}) as world:
            rows = evaluate_control(agent, world, range(episodes)).agent
        print(f"{change.__name__:27} {sum(row['success'] for row in rows)} of {episodes}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "tabletop", int(sys.argv[2]) if sys.argv[2:] else 50)
