"""The default encoder reports as many objects as there are: in crowds, over time, and across cuts."""

import colorsys
from copy import deepcopy

import cv2
import numpy as np
import pytest
import torch

from worldmodel.data.store import Store
from worldmodel.errors import WorldModelError
from worldmodel.perception.encoders.isee.grid import make_grid
from worldmodel.perception.encoders.isee.regions import connected_regions
from worldmodel.perception.maps import to_cells
from worldmodel.training.config import WalkerLoss
from worldmodel.training.objectives.walker import WalkerObjective, record_inputs
from worldmodel.training.pseudo_labels.occlusions import OcclusionBatches

RED, GREEN, BLUE, YELLOW = (210, 40, 40), (40, 160, 60), (40, 70, 210), (235, 200, 30)
BLACK, PINK = (30, 30, 30), (255, 150, 200)
LATTICE = np.array([(19 + 37 * (index % 6), 25 + 42 * (index // 6)) for index in range(30)])
RAINBOW = [np.multiply(colorsys.hsv_to_rgb(0.618 * index % 1, 0.9, 0.8), 255).tolist() for index in range(30)]


def picture(centres, colours, radius=14):
    """Flat discs on grey, each in front of those before it."""
    image = np.full((224, 224, 3), 190, np.uint8)
    for centre, colour in zip(centres, colours, strict=False):
        cv2.circle(image, np.round(centre).astype(int).tolist(), radius, colour, cv2.FILLED, cv2.LINE_AA)
    return image


def objects(is_object):
    """The slots that are objects on any of these frames."""
    return set(np.flatnonzero(np.atleast_2d(is_object).any(0)).tolist())


@pytest.fixture(scope="module")
def crowd():
    """Ten discs, which twenty more join after the first batch of steps."""
    return np.stack([picture(LATTICE[:10], RAINBOW, 10)] * 9 + [picture(LATTICE, RAINBOW, 10)] * 3)


def test_thirty_objects_get_a_slot_each_and_keep_it(run, crowd):
    np.save("crowd.npy", crowd)
    assert len(run("track crowd.npy")["slots"]) == 30
    tracks = np.load("runs/track/tracks.npz")
    assert tracks["is_object"].sum(1).tolist() == [10] * 9 + [30] * 3
    slots = tracks["masks"][:, LATTICE[:, 1], LATTICE[:, 0]]
    assert len(set(slots[-1]) - {0}) == 30
    assert (slots[:, :10] == slots[0, :10]).all()
    assert np.abs(tracks["centres"][-1, slots[-1]] - LATTICE).max() < 1.5
    assert not tracks["held"].any()


def test_a_crowd_is_imagined_with_actions_for_the_first_sixteen_slots(model, crowd):
    actions = np.zeros((2, 16, 4))
    actions[:, 1, 0] = 0.05
    future = model.rollout(crowd[7:], actions)
    assert future.active.sum() == 31
    assert future.centres[-1, 1, 0] - future.centres[0, 1, 0] == pytest.approx(6.4, abs=1.5)


@torch.no_grad()
def walker_inputs(model, frames):
    tracker = model.tracker()
    return record_inputs(tracker.occlusions, map(tracker.advance, frames))


def test_the_walker_trains_on_clips_whose_slots_grow(model, crowd, tmp_path):
    few, many = model.encoder.embed(torch.from_numpy(crowd[[0, -1]])[None])
    store = Store.create(tmp_path, "glances")
    store.write("few", walker_inputs(model, [few] * 9))
    store.write("growing", walker_inputs(model, [few] * 2 + [many] * 7))
    batch = OcclusionBatches(store, WalkerLoss(longest_pseudo=1))(np.random.default_rng(0), 4)
    assert batch[-1][..., 0].max() >= 16  # Some walk is of a slot that was added.

    walker = deepcopy(model.walker).requires_grad_()
    sum(WalkerObjective(walker)(*batch).values()).backward()
    assert all(weight.grad.isfinite().all() for weight in walker.parameters() if weight.grad is not None)


def squares(count):
    """The logits of a frame of separate squares, of one cell each."""
    logits = torch.full((16, 8, 16, 8), -10.0)
    logits[:, :4, :, :4] = torch.where(torch.arange(256).view(16, 1, 16, 1) < count, 10.0, -10.0)
    return logits.view(1, 128, 128)


@torch.no_grad()
def test_slots_grow_to_the_limit_and_a_frame_past_it_is_refused(model):
    module = model.encoder.slot_module
    regions = connected_regions(squares(255))
    grid = make_grid(torch.zeros(1, 256, 128), torch.zeros(1, 128, 128, 3), regions, torch.zeros(1, 128, 128, 9))
    appearance = module.corrector.embed(to_cells(grid.features), grid.colour)
    step = module.step([module.start(1)], grid, [appearance], may_grow=True)
    assert step.attention.argmax(1)[grid.mass > 0].sort().values.tolist() == list(range(1, 256))
    with pytest.raises(WorldModelError, match="more than 255 objects"):
        connected_regions(squares(256))


@pytest.fixture
def three_slots(model, monkeypatch):
    """The model, as if the limit were three objects."""
    monkeypatch.setattr("worldmodel.perception.encoders.isee.births.MOST_SLOTS", 4)
    small = deepcopy(model)
    small.encoder.slot_module.slots = 4
    return small


def test_at_the_limit_a_hidden_objects_slot_is_reused_and_marked(three_slots):
    before = picture([(40, 40), (180, 40), (40, 180)], [RED, GREEN, BLUE])
    after = picture([(40, 40), (180, 40), (180, 180)], [RED, GREEN, YELLOW])
    tracks = three_slots.track(np.stack([before] * 3 + [after] * 2))
    slot = tracks.masks[-1, 180, 180]
    assert slot == tracks.masks[0, 180, 40]
    assert tracks.reuses[:, slot].tolist() == [0, 0, 0, 1, 1]
    assert tracks.reuses[-1].sum() == 1


def test_more_objects_at_once_than_the_limit_are_refused(three_slots):
    with pytest.raises(WorldModelError, match="which is the limit"):
        three_slots.track(picture(LATTICE[::8], RAINBOW)[None])


def test_no_object_is_born_where_others_cross(model):
    starts = np.array([(40, 60), (104, 60), (120, 150), (184, 150)])
    steps = np.array([(3, 0), (-3, 0), (3, 0), (-3, 0)])
    frames = np.stack([picture(starts + t * steps, [GREEN, YELLOW, RED, BLUE], 20) for t in range(2, 20)])
    tracks = model.track(frames)
    assert set(np.unique(tracks.masks).tolist()) == {0, 1, 2, 3, 4}
    assert objects(tracks.is_object) == {1, 2, 3, 4}


def test_a_new_slot_counts_at_once_only_if_it_touches_no_other_object(model):
    before = picture([(60, 60)], [RED])
    after = picture([(60, 60), (82, 64), (160, 160)], [RED, BLUE, GREEN])
    tracks = model.track(np.stack([before] * 3 + [after] * 3))
    assert tracks.is_object.sum(1).tolist() == [1, 1, 1, 2, 2, 3]


@pytest.fixture(scope="module")
def shot():
    return [picture([(40 + 3 * t, 50), (170, 60 + 3 * t), (100, 170)], [RED, GREEN, BLUE]) for t in range(4)]


@pytest.mark.parametrize("background", ["another", "the same", "empty"])
def test_a_cut_ends_the_old_objects(model, shot, tabletop, background):
    scene = {
        "another": list(tabletop.frames[:3]),
        "the same": [picture([(110, 100), (40, 120), (180, 180)], [YELLOW, BLACK, PINK])] * 3,
        "empty": [np.zeros_like(shot[0])] * 3,
    }[background]
    tracks = model.track(np.stack(shot + scene))
    assert len(objects(tracks.is_object[:4])) == 3
    assert not objects(tracks.is_object[:4]) & objects(tracks.is_object[4:])
    assert not tracks.held[4:].any()
    assert tracks.is_object[4:].sum(1).tolist() == model.track(np.stack(scene)).is_object.sum(1).tolist()


def test_objects_keep_their_slots_through_a_flash(model, tabletop):
    frames = tabletop.frames[:9].copy()
    frames[4:6] = 255
    tracks = model.track(frames)
    np.testing.assert_array_equal(tracks.is_object[-1], tracks.is_object[3])
    assert (tracks.masks[-1] == model.track(tabletop.frames[:9]).masks[-1]).mean() > 0.995


def test_covers_that_come_at_once_are_no_cut(model, shot):
    covered = picture([(52, 50), (170, 72), (100, 170)], [YELLOW, BLACK, PINK], radius=24)
    tracks = model.track(np.stack([*shot, covered, covered]))
    assert objects(tracks.held[-1]) == objects(tracks.is_object[0])


def test_a_fast_pan_is_no_cut(model, tabletop):
    frames = np.stack([np.roll(frame, 30 * max(0, t - 3), axis=1) for t, frame in enumerate(tabletop.frames[:6])])
    tracker = model.tracker()
    tracker.observe(torch.from_numpy(frames)[None])
    assert not tracker.state.slots.retired.any()
