import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from worldmodel.control.body import Trace, find_body
from worldmodel.control.motor import Motor
from worldmodel.dynamics.acting import ActingConfig, ActingOCVP

from worldmodel.control import aims
from worldmodel.dynamics.contact import Contact
from worldmodel.perception.encoders.color.background import CONTRAST, BackgroundModel
from worldmodel.perception.encoders.color.slot_module import PixelSlots
from worldmodel.perception.shape import FORM, PLACE, SIZE, Sight, best_turn, measure, turned

TEE = np.array([-30 - 20j, 30 - 20j, 30 - 5j, 8 - 5j, 8 + 40j, -8 + 40j, -8 - 5j, -30 - 5j])


def polygon(corners):
    mask = np.zeros((224, 224), np.uint8)
    cv2.fillPoly(mask, [(16 * np.stack([corners.real, corners.imag], -1)).round().astype(np.int32)], 1, shift=4)
    return torch.from_numpy(measure(np.zeros((224, 224, 3), np.uint8), mask, 1).slots[0])


def pixels(sight):
    return (sight.slots[sight.active][:, PLACE] + 1) * 112 - 0.5


@pytest.fixture
def backdrop():
    learnt = BackgroundModel(224)
    learnt.fit(np.full((4, 224, 224, 3), 190, np.uint8))
    learnt.usual_figure.fill_(0.05)
    return learnt


@given(angle=st.floats(-3, 3))
def test_the_form_gives_a_shapes_angle(angle):
    upright, tilted = polygon(TEE + 112 + 112j), polygon(TEE * np.exp(1j * angle) + 90 + 120j)
    found, plainness = best_turn(upright, tilted)
    assert (found, plainness) == (pytest.approx(angle, abs=0.04), 1)
    assert torch.allclose(turned(upright[FORM], torch.tensor(angle)), tilted[FORM], atol=0.07)


def test_a_square_turns_the_short_way_and_a_disc_has_no_angle():
    square, disc = (30 * np.exp(2j * np.pi * np.arange(sides) / sides) for sides in (4, 60))
    assert best_turn(polygon(square + 99 + 99j), polygon(square * np.exp(1.4j) + 99 + 99j))[0] == pytest.approx(
        1.4 - np.pi / 2, abs=0.04
    )
    assert best_turn(polygon(disc + 99 + 99j), polygon(disc + 70.3 + 80.6j))[1] == 0


def test_the_backdrop_follows_the_light_and_sees_past_a_resting_object():
    rng, frames = np.random.default_rng(0), []
    for index in range(60):
        frame = np.ones((64, 64, 3)) * rng.uniform(120, 250, 3)
        frame[:, :10] *= 0.5
        x = 30 if index % 5 else 45
        frame[20:28, x : x + 8] = (255, 0, 0)
        frames.append(frame.round())
    learnt = BackgroundModel(64)
    learnt.fit(np.array(frames, np.uint8))
    empty = np.full((64, 64, 3), (140, 240, 200), np.uint8)
    empty[:, :10] //= 2
    assert np.abs(learnt.plate(empty).astype(int) - empty).max() < CONTRAST / 2


def test_a_floor_of_two_equal_tones_is_all_backdrop():
    """The median colour flips between the tones, whichever the object covers less of."""
    floor = np.where(np.arange(64) < 32, 235, 150).astype(np.uint8)[:, None, None].repeat(64, 1).repeat(3, 2)
    frames = np.stack([floor] * 30)
    for index, frame in enumerate(frames):
        frame[index % 6 * 10 :][:10, index // 6 * 12 :][:, :12] = 0 if index % 3 else 255
    learnt = BackgroundModel(64)
    learnt.fit(frames)
    assert all(np.array_equal(learnt.plate(frame), floor) for frame in frames)


@given(seed=st.integers(0, 1000))
def test_slots_keep_their_objects_through_contact(discs, seed):
    learnt, rng = BackgroundModel(224), np.random.default_rng(seed)
    learnt.fit(np.full((2, 224, 224, 3), 190, np.uint8))
    learnt.usual_figure.fill_(0.05)
    encoder, middle, order = PixelSlots(learnt, 6), rng.uniform(90, 130, 2), None
    for step, spread in enumerate([50, 35, 16.2, 16.2, 16.2, 40]):  # At 16.2 the three discs touch.
        angles = 0.3 * step + 2 * np.pi * np.arange(3) / 3
        truth = middle + spread * np.stack([np.cos(angles), np.sin(angles)], -1)
        found = pixels(encoder.step(discs(truth)))
        order = np.linalg.norm(truth[:, None] - found, axis=-1).argmin(1) if order is None else order
        assert len(found) == 3
        assert np.abs(found[order] - truth).max() < 0.3


def test_objects_that_start_together_part_and_a_hidden_one_returns(backdrop, discs):
    encoder = PixelSlots(backdrop, 4)
    assert encoder.step(discs([(60, 60), (87, 60)])).active.sum() == 1
    apart = encoder.step(discs([(50, 60), (100, 60)]))
    assert apart.active.sum() == 2
    assert encoder.step(discs([(50, 60)])).active.sum() == 1
    back = encoder.step(discs([(50, 60), (180, 190)]))
    assert np.array_equal(back.active, apart.active)
    assert np.allclose(back.slots[:, :3], apart.slots[:, :3], atol=0.01)


def test_goal_objects_are_matched_by_look_even_where_they_touch(backdrop, discs):
    encoder = PixelSlots(backdrop, 6)
    seen = encoder.step(discs([(40, 40), (120, 40), (190, 40)]))
    wanted = aims.from_image(seen.slots, seen.active, encoder.elsewhere(discs([(150, 150), (122, 150)])))
    assert np.allclose(
        pixels(seen._replace(slots=wanted)), [(150, 150), (122, 150), (np.nan,) * 2], atol=0.3, equal_nan=True
    )


def test_look_alikes_take_the_nearest_goals(backdrop, discs):
    def twins(first, second):
        return np.where(np.arange(224)[:, None] < 112, discs([first]), discs([second]))

    encoder = PixelSlots(backdrop, 6)
    seen = encoder.step(twins((40, 40), (180, 60)))
    wanted = aims.from_image(seen.slots, seen.active, encoder.elsewhere(twins((60, 190), (170, 150))))
    assert np.allclose(pixels(seen._replace(slots=wanted)), [(60, 190), (170, 150)], atol=0.3)


def simulate(move, rng, count=2):
    """Slot 0 drifts by itself and slot 1 obeys `move(state, command)`, a state being place and velocity."""
    commands, state, slots = rng.uniform(-1, 1, (60, count)), np.zeros((2, 2)), np.zeros((61, 2, 20), np.float32)
    slots[:, 0, PLACE], slots[:, 1, 0], slots[..., SIZE] = rng.normal(0, 0.03, (61, 2)).cumsum(0), 1, -3
    for step, command in enumerate(commands):
        state = move(state, command)
        slots[step + 1, 1, PLACE] = state[0] + rng.normal(0, 2e-4, 2)
    return Trace(slots, np.ones((61, 2), bool), commands.astype(np.float32))


def sight_of(places):
    slots = np.zeros((len(places), 20), np.float32)
    slots[:, PLACE], slots[1, 0] = places, 1
    return Sight(slots, np.ones(len(places), bool), np.zeros((1, 1)))


def velocity(state, command):
    return np.stack([state[0] + 0.05 * command[::-1], 0 * command])


def position(state, command):
    for _ in range(10):
        speed = state[1] + 0.01 * (command - state[0]) - 0.2 * state[1]
        state = np.stack([state[0] + speed, speed])
    return state


@pytest.mark.parametrize("move", [velocity, position])
def test_the_inverse_model_makes_the_wanted_steps(move):
    rng = np.random.default_rng(0)
    body = find_body([simulate(move, rng) for _ in range(10)], -np.ones(2), np.ones(2))
    assert body.config.kind == "fixed"
    motor, state = Motor(body, 2), np.zeros((2, 2))
    for wanted in rng.uniform(-0.02, 0.02, (6, 2)):
        motor.observe(sight_of([(0.5, 0.5), state[0]]))
        command = motor.realise(torch.tensor(wanted).float().view(1, 1, 1, 2))[0][0, 0]
        motor.sent(command)
        before, state = state[0], move(state, command.numpy())
        assert motor.driven.tolist() == [1]
        assert np.allclose(state[0] - before, wanted, atol=0.002)
    assert motor.realise(torch.full((1, 5, 1, 2), 9.0))[0].abs().max() <= 1


def test_shuffled_wiring_is_probed_and_torque_is_left_to_the_dynamics():
    rng = np.random.default_rng(0)

    def wired(gain):
        return lambda state, command: np.stack([state[0] + command @ gain, state[1]])

    def torque(state, command):
        spin, angle = state[1, 0] + 0.3 * command[0], state[1, 1] + state[1, 0] + 0.3 * command[0]
        return np.array([[0.3 * np.cos(angle), 0.3 * np.sin(angle)], [spin, angle]])

    bounds = -np.ones(2), np.ones(2)
    assert find_body([simulate(torque, rng) for _ in range(10)], *bounds).config.kind == "commands"
    body = find_body([simulate(wired(rng.normal(0, 0.05, (2, 2))), rng) for _ in range(10)], *bounds)
    assert body.config.kind == "probed"
    motor, gain, place = Motor(body, 2), np.array([[0, -0.05], [0.06, 0]]), np.zeros(2)
    motor.observe(sight_of([(0.5, 0.5), place]))
    while (probe := motor.probe()) is not None:
        place = place + probe.numpy() @ gain
        motor.observe(sight_of([(0.5, 0.5), place]))
    command = motor.realise(torch.tensor([[[[0.01, 0.02]]]]))[0][0, 0]
    assert np.allclose(command.numpy() @ gain, [0.01, 0.02], atol=1e-5)


def scrambled(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.1)
    return module.requires_grad_(False)


@given(angle=st.floats(-3, 3), seed=st.integers(0, 100))
def test_contact_turns_with_the_scene_and_needs_a_near_mover(angle, seed):
    contact, generator = scrambled(Contact(16)), torch.Generator().manual_seed(seed)
    slots, motion = 0.1 * torch.randn(1, 3, 20, generator=generator), torch.zeros(1, 3, 2)
    slots[..., SIZE], motion[0, 0] = -2.3, torch.tensor([0.05, 0.02])
    slots[0, :, PLACE] = torch.tensor([[0, 0], [0.2, 0.05], [0.9, -0.9]])
    others = torch.ones(1, 3, dtype=torch.bool), torch.tensor([[True, False, False]])
    turn = torch.tensor([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]).float()
    rotated = slots.clone()
    rotated[..., PLACE], rotated[..., FORM] = (
        slots[..., PLACE] @ turn + 0.3,
        turned(slots[..., FORM], torch.tensor(angle)),
    )
    plain, other = (
        contact(s, others[0], m, others[1], torch.tensor(0.1))[0]
        for s, m in ((slots, motion), (rotated, motion @ turn))
    )
    assert plain[1].abs().max() > 1e-3
    assert not plain[2].any()
    assert torch.allclose(torch.cat([plain[:, :2] @ turn, plain[:, 2:]], -1), other, atol=1e-5)


@pytest.mark.parametrize("commands", [0, 3])
def test_the_cached_rollout_equals_one_pass(commands):
    dynamics = scrambled(ActingOCVP(ActingConfig(band=2, contact_width=16), commands))
    slots, active = 0.2 * torch.randn(1, 3, 4, 20), torch.ones(1, 7, 4, dtype=torch.bool)
    actions = 0.2 * torch.randn(1, 6, 4, commands or 2)
    imagined = dynamics.rollout(slots, active[:, :3], actions[:, :2])(actions[:, 2:])[0]
    whole = dynamics(torch.cat([slots, imagined[:, :-1]], 1), active[:, :-1], actions).slots
    assert torch.allclose(whole[:, 2:], imagined, atol=1e-4)
