import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from worldmodel.perception.encoders.isee.corrector import Corrector
from worldmodel.perception.encoders.isee.decoder import ISEEDecoder
from worldmodel.perception.encoders.isee.grid import make_grid
from worldmodel.perception.encoders.isee.regions import connected_regions
from worldmodel.perception.encoders.reducer import Reducer
from worldmodel.perception.maps import coordinates
from worldmodel.slots import Slots, centres, extents, to_pixels


@given(x=st.integers(0, 100), y=st.integers(0, 100), width=st.integers(6, 27), height=st.integers(6, 27))
def test_the_position_stream_holds_a_masks_pixel_moments(x, y, width, height):
    foreground = torch.zeros(1, 128, 128, dtype=torch.bool)
    foreground[0, y : y + height, x : x + width] = True
    grid = make_grid(
        torch.zeros(1, 256, 1),
        torch.zeros(1, 128, 128, 3),
        connected_regions(20 * foreground - 10),
        torch.zeros(1, 128, 128, 9),
    )
    pose = Corrector.read(grid.mass[:, None], grid.colour, grid)[1][0, 0]
    assert to_pixels(centres(pose), 128, 128).tolist() == pytest.approx(
        ndimage.center_of_mass(foreground[0].numpy())[::-1], abs=0.01
    )
    assert (64 * extents(pose)).tolist() == pytest.approx([width / 12**0.5, height / 12**0.5], abs=0.15)


def test_regions_are_ranked_by_size_with_specks_dropped_and_holes_filled():
    foreground = torch.zeros(1, 32, 32, dtype=torch.bool)
    foreground[0, :4, :4] = foreground[0, 10:20, 10:20] = foreground[0, 30, 30] = True
    foreground[0, 14:16, 14:16] = False
    assert connected_regions(20 * foreground - 10)[0, [0, 15, 30, 8], [0, 15, 30, 8]].tolist() == [2, 1, 0, 0]


def test_doubt_counts_as_foreground_only_where_it_is_broad_and_beside_a_sure_part():
    logits = torch.full((1, 32, 32), -10.0)
    logits[0, :12, :20], logits[0, :10, :10], logits[0, 20:, 20:] = 0, 5, 1
    assert connected_regions(logits)[0, [5, 5, 11, 25], [5, 15, 5, 25]].tolist() == [1, 1, 0, 0]


def test_the_reducer_is_blind_to_the_unwanted_directions():
    torch.manual_seed(0)
    reducer, features = Reducer(8, 3), torch.randn(2000, 8) * torch.arange(8, 0, -1) ** 2
    reducer.fit(features, torch.eye(8)[:1])
    assert reducer.projection.abs().argmax(0).tolist() == [1, 2, 3]
    torch.testing.assert_close(reducer(features + 5 * torch.eye(8)[0]), reducer(features))


def test_a_decoded_object_moves_with_its_position_stream_and_keeps_its_shape():
    torch.manual_seed(0)
    decoder, slots, active = ISEEDecoder(6, 16, 4), torch.randn(2, 10), torch.ones(2, dtype=torch.bool)
    slots[1, -4:] = torch.tensor([-0.3, 0.1, -2.5, -2.2])
    before = decoder.masks(Slots.from_vectors(slots), 64)
    pointwise = decoder(slots[None], active[None], coordinates(64)[None]).alpha.argmax(1).view(64, 64)
    centres(slots)[1] += torch.tensor([0.5, -0.25])
    assert before.sum() > 50
    assert (pointwise != before).sum() <= 0.05 * before.sum()
    assert torch.equal(decoder.masks(Slots.from_vectors(slots), 64), before.roll((-8, 16), (0, 1)))


def test_encoding_in_pieces_equals_encoding_at_once(model, tabletop, seen):
    tracker = model.tracker()
    frames = torch.from_numpy(tabletop.frames)[None]
    tracker.observe(frames[:, :8])
    later = tracker.observe(frames[:, 8:12]).slots[0]
    torch.testing.assert_close(later.vectors, seen.slots[8:12].vectors, atol=1e-3, rtol=0)


def test_drawn_discs_get_one_slot_each_with_centres_in_input_pixels(model, discs):
    paths = np.array([[40, 40], [150, 60], [90, 130]]) + np.arange(6)[:, None, None] * np.array(
        [[4, 1], [-3, 2], [5, 0]]
    )
    tracks = model.track(np.stack([discs(places, 180, 240) for places in paths]))
    assert tracks.masks.shape == (6, 180, 240)
    ids = tracks.masks[0, paths[0, :, 1], paths[0, :, 0]]
    assert sorted(ids) == np.flatnonzero(tracks.is_object[-1]).tolist()
    assert np.abs(tracks.centres[:, ids] - paths).max() < 1.5


def test_a_late_object_gets_a_slot_and_a_vanished_one_is_held(model, discs):
    early, late = discs([(50, 50), (170, 60)]), discs([(50, 50), (-99, -99), (100, 170)])
    tracks = model.track(np.stack([early] * 4 + [late] * 2))
    stays, leaves, enters = tracks.masks[[0, 0, -1], [50, 60, 170], [50, 170, 100]]
    assert len({0, stays, leaves, enters}) == 4
    assert tracks.masks[-1, 50, 50] == stays
    assert np.flatnonzero(tracks.held[-1]).tolist() == [leaves]
