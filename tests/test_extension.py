"""An encoder, a dynamics model and a cost that are defined outside the package work as its own do."""

from dataclasses import dataclass

import numpy as np
import pytest
import torch
import toy_envs
from playing import succeeds
from torch import nn

from worldmodel import Agent, Slots, WorldModel
from worldmodel.control.adapters import AdapterConfig, DirectAdapter
from worldmodel.control.costs import COSTS, Cost
from worldmodel.dynamics import DYNAMICS, Dynamics
from worldmodel.perception.encoders.base import ENCODERS, SlotEncoder, Step
from worldmodel.slots import WHOLE_IMAGE


@dataclass
class PaletteConfig:
    colours: tuple = (toy_envs.BLUE,)
    tolerance: float = 0.2


@ENCODERS.register("toy-palette", PaletteConfig)
class PaletteEncoder(SlotEncoder):
    """One slot for each colour, which has the mean and the spread of that colour's pixels."""

    def step(self, state, frame, hold):
        colours = torch.tensor(self.config.colours) / 255
        distances = (frame.flatten(1, 2)[:, None] - colours[:, None]).norm(dim=-1)
        masks = torch.sigmoid(100 * (self.config.tolerance - distances))
        weights = nn.functional.normalize(masks, p=1, dim=-1)

        axis = (torch.arange(self.image_size) + 0.5) * 2 / self.image_size - 1
        points = torch.cartesian_prod(axis, axis).flip(-1)
        centres = weights @ points
        log_extents = (weights @ points**2 - centres**2).clamp(min=1e-6).log() / 2

        objects = torch.cat([colours.expand(len(frame), -1, -1), centres, log_extents], -1)
        background = torch.tensor([1, 1, 1, *WHOLE_IMAGE]).expand(len(frame), 1, -1)
        visible = nn.functional.pad(masks.sum(-1) > 1, (1, 0), value=True)
        return Step(None, Slots.from_vectors(torch.cat([background, objects], 1), visible))


@DYNAMICS.register("toy-linear")
class LinearDynamics(Dynamics):
    """Each centre's step is a learned linear function of the command."""

    action = "command"
    action_width = 2

    def __init__(self, config=None):
        super().__init__(config)
        self.gain = nn.Parameter(torch.zeros(2, 2))

    def context(self, history, actions, dt=1):
        return history[:, -1]

    def step(self, state, action, dt=1):
        slots = state.with_centres(state.centres + action.nan_to_num() @ self.gain)
        return slots, slots


@COSTS.register("toy-distance")
class DistanceCost(Cost):
    """The mean distance of the objects from their targets."""

    def forward(self, trajectory, actions, task):
        return (trajectory.centres - task.goal.centres)[:, :, task.has_target].norm(dim=-1).mean((1, 2))


@pytest.fixture(scope="module")
def agent():
    """Its dynamics are trained through `encode` and `imagine`, on one episode of random commands."""
    agent = Agent(PaletteEncoder(PaletteConfig()), LinearDynamics(), DirectAdapter(AdapterConfig(2)), DistanceCost())
    env = toy_envs.Dot()
    commands = np.random.default_rng(0).uniform(-1, 1, (8, 2))
    frames = [env.reset(seed=0)[0]["pixels"], *(env.step(command)[0]["pixels"] for command in commands)]
    slots = agent.encode(np.stack(frames)[None])

    optimiser = torch.optim.Adam(agent.parameters(), 0.01)
    for _ in range(100):
        future = agent.imagine(slots[:, :1], commands[None])
        optimiser.zero_grad()
        (future.centres - slots.centres[:, 1:])[:, :, 1].square().sum().backward()
        optimiser.step()
    return agent.eval()


def test_the_dynamics_learn_the_dots_speed(agent):
    four_pixels = np.diag([4 / 64, 4 / 48])  # The image is 128 x 96.
    np.testing.assert_allclose(agent.dynamics.gain.detach(), four_pixels, atol=0.004)


@pytest.mark.parametrize("planner", ["icem", "gradient"])
def test_the_parts_are_saved_and_loaded_and_the_agent_reaches_its_goal(agent, tmp_path, planner):
    agent.save(tmp_path)
    loaded = Agent.load(tmp_path, planner)
    assert [type(part) for part in loaded.parts()] == [type(part) for part in agent.parts()]
    assert succeeds(toy_envs.Dot(), loaded.act, seed=1, steps=40)


def test_the_parts_track_and_plan_as_a_world_model(agent):
    model = WorldModel(agent.encoder, agent.dynamics)
    frames = toy_envs.draw(((40, 30), 6, toy_envs.BLUE))[None]
    assert model.track(frames).centres[0, 1] == pytest.approx([40, 30], abs=0.3)

    plan = model.plan(frames, toy_envs.draw(((60, 50), 6, toy_envs.BLUE)), cost=agent.cost)
    assert plan.targets_input[0] == pytest.approx([60, 50], abs=0.7)
    assert 4 * plan.actions[:, 1].sum(0) == pytest.approx([20, 20], abs=2.5)


def test_an_outside_encoder_plans_with_outside_position_changes():
    class Obedient(LinearDynamics):
        action = "centre"

    model = WorldModel(PaletteEncoder(PaletteConfig((toy_envs.BLUE, toy_envs.RED))), Obedient())
    nn.init.eye_(model.dynamics.gain)
    frames = toy_envs.draw(((20, 20), 6, toy_envs.BLUE), ((100, 70), 8, toy_envs.RED))[None]
    outcome = model.plan(frames, "line").outcome
    assert outcome.error_after_px < 1 < outcome.error_before_px
