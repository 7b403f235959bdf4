"""Pseudo-labels and copy-paste scenes for an agent's encoder, on drawn clips whose truth is known."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from worldmodel.data.store import Store
from worldmodel.perception.encoders.embodied.encoder import EmbodiedConfig, EmbodiedEncoder
from worldmodel.perception.encoders.embodied.network import BACKGROUND, BODY, EFFECTOR, OBJECT
from worldmodel.training.distillation.scenes import CROP, NO_IDENTITY, SceneSampler
from worldmodel.training.distillation.stage import LEAST_WITH_EFFECTOR
from worldmodel.training.distillation.teacher import UNKNOWN, find_effectors, taught_frames
from worldmodel.training.objectives.distillation import DistillationObjective

SIZE = 128
Y, X = np.mgrid[:SIZE, :SIZE]
HAND, ELBOW, BLOCK = 3, 1, 2  # Slots.
COLOURS = {HAND: (10, 10, 10), ELBOW: (20, 40, 220), BLOCK: (220, 40, 30)}
RADIUS = 6


def drawn_clip(rng, stuck=False):
    """A hand that follows the commands, an elbow that circles faster of its own accord, and a block at rest."""
    commands = rng.choice([-1, 1], (5, 2)) * rng.uniform(0.5, 1, (5, 2))
    hand = np.array([40, 90]) + np.vstack([[0, 0], 3 * commands * (not stuck)]).cumsum(0)
    angles = rng.uniform(0, 7) + rng.uniform(0.5, 1, 6).cumsum() * (not stuck)
    elbow = np.array([35, 30]) + 9 * np.column_stack([np.cos(angles), np.sin(angles)])
    paths = {HAND: hand, ELBOW: elbow, BLOCK: np.tile(rng.uniform((85, 20), (110, 110)), (6, 1))}

    frames = np.full((6, SIZE, SIZE, 3), 170, np.uint8)
    masks = np.zeros((6, SIZE, SIZE), np.uint8)
    centres = np.full((6, 5, 2), np.nan, np.float32)
    for slot, path in paths.items():
        inside = np.hypot(X - path[:, :1, None], Y - path[:, 1:, None]) < RADIUS
        frames[inside] = COLOURS[slot]
        masks[inside] = slot
        centres[:, slot] = (path + 0.5) * 2 / SIZE - 1
    return {"commands": commands.astype(np.float32), "centres": centres, "masks": masks, "frames": frames}


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    store = Store.create(tmp_path_factory.mktemp("clips"), "clips")
    rng = np.random.default_rng(0)
    for number in range(16):
        store.write(f"{number:02d}", drawn_clip(rng, stuck=number % 4 == 0))
    return taught_frames(store, per_clip=2)


def test_the_effector_is_what_follows_the_commands_not_what_moves_most():
    rng = np.random.default_rng(1)
    clips = [drawn_clip(rng) for _ in range(20)]
    assert find_effectors([clip["centres"] for clip in clips], [clip["commands"] for clip in clips]) == [HAND] * 20


def test_no_effector_is_found_if_commands_are_wired_afresh_in_each_clip():
    rng = np.random.default_rng(2)
    clips = [drawn_clip(rng) for _ in range(20)]
    turns = np.exp(2j * np.pi * np.arange(20) / 20)
    turned = [(clip["commands"].view(np.complex64) * turn).view(float) for clip, turn in zip(clips, turns, strict=True)]
    found = find_effectors([clip["centres"] for clip in clips], turned)
    assert np.mean([slot is not None for slot in found]) < LEAST_WITH_EFFECTOR


def test_each_thing_gets_its_class_and_a_stuck_body_is_not_taken_for_objects(taught):
    frames, share = taught
    assert share == 0.75
    assert len(frames) == 24
    for frame in frames:
        for slot, wanted in {HAND: EFFECTOR, ELBOW: BODY, BLOCK: OBJECT}.items():
            found = frame.classes[(frame.image == COLOURS[slot]).all(-1)]
            assert set(found[found != UNKNOWN]) == {wanted}
        assert frame.classes[0, 0] == BACKGROUND


@given(st.integers(0, 2**32))
def test_every_labelled_pixel_lies_on_the_disc_that_its_row_describes(taught, seed):
    _, classes, numbers, table = SceneSampler(taught[0][:4])(np.random.default_rng(seed), 2)
    assert torch.equal(numbers > 0, (classes == OBJECT) | (classes == EFFECTOR))
    sample, row, column = numbers.nonzero(as_tuple=True)
    rows = table[sample, numbers[sample, row, column].long()]
    points = (torch.stack([column, row], 1) + 0.5) * 2 / CROP - 1
    disc_radii = 2**0.5 * rows[:, 2].exp()
    assert ((points - rows[:, :2]).norm(dim=1) < 1.35 * disc_radii).all()
    assert (rows[classes[sample, row, column] == EFFECTOR, 3] == NO_IDENTITY).all()


def test_the_objective_teaches_classes_and_centres_where_the_encoder_reads_them(taught):
    torch.manual_seed(0)
    encoder = EmbodiedEncoder(EmbodiedConfig(size=CROP, width=8))
    objective = DistillationObjective(encoder.network, encoder.slot_module.corrector)
    optimiser = torch.optim.Adam(objective.parameters(), 1e-2)
    images, classes, numbers, table = batch = SceneSampler(taught[0])(np.random.default_rng(0), 2)
    for _ in range(150):
        optimiser.zero_grad()
        sum(objective(*batch).values()).backward()
        optimiser.step()

    with torch.no_grad():
        frame = encoder.read_images(images).objects
        found = encoder.network(images).logits.argmax(1) == OBJECT
    found &= classes[:, ::2, ::2] != UNKNOWN
    on_objects = classes[:, ::2, ::2] == OBJECT
    assert (found & on_objects).sum() > 0.7 * (found | on_objects).sum()
    true_centres = table[torch.arange(2)[:, None, None], numbers[:, ::2, ::2].long(), :2]
    assert (frame.offsets[..., :2] - true_centres)[on_objects].norm(dim=-1).median() < 2 * 2 / CROP
