import numpy as np
import pytest
import torch

from worldmodel import WorldModelError
from worldmodel.control.adapters import DirectAdapter, ProbedAdapter, Trace
from worldmodel.control.adapters.identification import fit_adapter
from worldmodel.slots import Slots

ONES = np.ones(2, np.float32)


def episode(seed, link_speed, steps=50):
    """One slot follows the commands. Another follows no linear law. Their colours are new in each episode."""
    rng = np.random.default_rng(seed)
    commands = rng.uniform(-1, 1, (steps, 2)).astype(np.float32)
    moves = np.stack([0 * commands, 0.02 * commands, link_speed * np.cos(6 * commands)], 1)
    centres = np.concatenate([np.zeros((1, 3, 2)), moves.cumsum(0)])
    pose = torch.tensor(np.concatenate([centres, np.full_like(centres, -3)], -1)).float()
    colours = torch.tensor(rng.uniform(0, 4, (3, 3))).float().expand(steps + 1, -1, -1)
    visible = torch.ones(steps + 1, 3, dtype=torch.bool)
    return Trace(Slots(colours, pose, visible, ~visible), commands)


@pytest.mark.parametrize(("link_speed", "kind"), [(0, ProbedAdapter), (0.05, DirectAdapter)])
def test_an_arm_is_not_probed_because_one_small_part_follows_the_commands(link_speed, kind):
    assert type(fit_adapter([episode(seed, link_speed) for seed in range(8)], -ONES, ONES)) is kind


def test_play_in_which_the_body_never_answers_is_refused():
    adapter = fit_adapter([episode(seed, 0) for seed in range(8)], -ONES, ONES)
    too_short = episode(0, 0, steps=2)
    with pytest.raises(WorldModelError, match="nothing followed the commands"):
        adapter.fit_limits([too_short], [adapter.label(too_short)])
