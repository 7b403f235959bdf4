"""Finding the body in play, and converting wanted steps into commands."""

import numpy as np
import pytest
import torch

from worldmodel import Slots
from worldmodel.control.adapters import DirectAdapter, FixedAdapter, ProbedAdapter, Trace
from worldmodel.control.adapters.identification import fit_adapter

BODY = 2  # Slot 0 is the background, and slot 1 drifts by itself.
ELSEWHERE = (0.5, 0.5)


def scene(drifter, body):
    """Slots (..., 3), given the centres (..., 2) of the two objects."""
    vectors = np.zeros((*np.shape(body)[:-1], 3, 7), np.float32)
    vectors[..., 1, 3:5] = drifter
    vectors[..., BODY, 3:5] = body
    vectors[..., BODY, 0] = 4
    vectors[..., -2:] = -3.3
    return Slots.from_vectors(torch.from_numpy(vectors))


# Kinds of control. Each takes the body's state (2, 2), whose first row is its centre, and a command.


def velocity_control(state, command):
    return np.stack([state[0] + 0.05 * command[::-1], state[1]])


def position_control(state, command):
    centre, speed = state
    for _ in range(10):
        speed = speed + 0.01 * (command - centre) - 0.2 * speed
        centre = centre + speed
    return np.stack([centre, speed])


def torque_control(state, command):
    spin = state[1, 0] + 0.3 * command[0]
    angle = state[1, 1] + spin
    return np.array([[0.3 * np.cos(angle), 0.3 * np.sin(angle)], [spin, angle]])


def wired_control(gain):
    return lambda state, command: np.stack([state[0] + command @ gain, state[1]])


def episode_of_play(control, rng):
    commands = rng.uniform(-1, 1, (60, 2))
    drifter = rng.normal(0, 0.03, (61, 2)).cumsum(0)
    state = np.zeros((2, 2))
    body = [state[0]]
    for command in commands:
        state = control(state, command)
        body.append(state[0] + rng.normal(0, 2e-4, 2))
    return Trace(scene(drifter, np.array(body)), commands.astype(np.float32))


def fitted(controls, rng):
    return fit_adapter([episode_of_play(control, rng) for control in controls], -np.ones(2), np.ones(2))


def command_for(motor, step):
    commands, _ = motor.nearest_commands(torch.tensor(step).float().view(1, 1, 1, 2))
    return commands[0, 0]


@pytest.mark.parametrize("control", [velocity_control, position_control])
def test_the_inverse_model_makes_the_wanted_steps(control):
    rng = np.random.default_rng(0)
    adapter = fitted([control] * 10, rng)
    assert isinstance(adapter, FixedAdapter)

    motor = adapter.motor(length=2, slot_count=3)
    state = np.zeros((2, 2))
    for wanted in rng.uniform(-0.02, 0.02, (6, 2)):
        motor.observe(scene(ELSEWHERE, state[0]))
        assert motor.driven.tolist() == [False, False, True]
        command = command_for(motor, wanted)
        motor.sent(command)
        before = state[0]
        state = control(state, command.numpy())
        assert np.allclose(state[0] - before, wanted, atol=0.002)

    commands, _ = motor.nearest_commands(torch.full((1, 5, 1, 2), 9.0))
    assert commands.abs().max() <= 1


def test_torque_is_left_to_the_dynamics():
    assert isinstance(fitted([torque_control] * 10, np.random.default_rng(0)), DirectAdapter)


def test_shuffled_wiring_is_probed():
    rng = np.random.default_rng(0)
    adapter = fitted([wired_control(rng.normal(0, 0.05, (2, 2))) for _ in range(10)], rng)
    assert isinstance(adapter, ProbedAdapter)

    motor = adapter.motor(length=2, slot_count=3)
    gain = np.array([[0, -0.05], [0.06, 0]])
    centre = np.zeros(2)
    motor.observe(scene(ELSEWHERE, centre))
    while motor.probe() is not None:
        centre = centre + motor.probe().numpy() @ gain
        motor.observe(scene(ELSEWHERE, centre))
    assert np.allclose(command_for(motor, [0.01, 0.02]).numpy() @ gain, [0.01, 0.02], atol=1e-5)
