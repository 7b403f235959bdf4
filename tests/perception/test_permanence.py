"""TEN and the walker, on drawn attention and glances."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from worldmodel import WorldModelError
from worldmodel.data.store import Store
from worldmodel.perception.maps import coordinates, to_patches
from worldmodel.perception.permanence import PermanenceConfig
from worldmodel.perception.permanence.inputs import WalkerInput
from worldmodel.perception.permanence.occlusion import OcclusionTracker
from worldmodel.perception.permanence.patch_walk import PatchWalk
from worldmodel.perception.permanence.ten import EvidenceConfig, measure
from worldmodel.perception.permanence.walker import Walker, WalkerConfig
from worldmodel.training.config import Schedule, WalkerLoss
from worldmodel.training.objectives.walker import fit_walker, record_inputs
from worldmodel.training.pseudo_labels.occlusions import PSEUDO, REAL, OcclusionBatches, real_occlusions

NO = torch.zeros(1, 1, dtype=torch.bool)


def block(level, column=4):
    attention = torch.zeros(32, 32)
    attention[4:7, column : column + 3] = level
    return attention.view(1, 1, -1)


def holds(frames, alone=False, shift=0.0, **settings):
    keeper, held = OcclusionTracker(PermanenceConfig(evidence=EvidenceConfig(**settings)), None), []
    for index, attention in enumerate(frames):
        keeper.hold(attention, torch.tensor([[[shift, 0]]]))
        held.append(int(keeper.settle(attention, NO | (index == 0), NO | alone).held))
    return held


def test_evidence_is_the_top_mean_and_the_best_block_inside_the_grid():
    attention = torch.zeros(1, 1, 32, 32)
    attention[..., 0, :2], attention[..., 20, 20] = 0.6, 1
    assert measure(attention.flatten(2), 1, 4).flatten().tolist() == pytest.approx([2.2 / 4, 1.2 / 4])


@given(st.floats(0.05, 1))
def test_the_hold_has_hysteresis_at_any_scale_of_attention(scale):
    levels = [1, 0.6, 0.4, 0, 0.7, 0.85, 0.95, 0.6]
    assert holds(block(scale * level) for level in levels) == [0, 0, 1, 1, 1, 1, 0, 0]


def test_the_reference_is_the_running_maximum():
    assert holds(block(level) for level in (0.3, 0.2, 0.9, 0.4)) == [0, 0, 0, 1]


def test_attention_outside_the_window_starts_a_hold_unless_the_jump_was_expected():
    frames = [block(1), block(1, 20), block(1, 20)]
    assert holds(frames) == [0, 1, 0]
    assert holds(frames, shift=1.0) == [0, 0, 0]


def test_no_hold_starts_while_the_local_evidence_is_rising():
    back_elsewhere = [block(1), *[block(0)] * 5, block(1, 20)]
    assert holds([*back_elsewhere, block(0.4, 20)])[-2:] == [0, 0]
    assert holds([*back_elsewhere, block(1, 20), block(0.4, 20)])[-3:] == [0, 0, 1]


def test_an_object_that_shrinks_in_the_open_is_released():
    frames = [block(1), *[block(0.4)] * 30]
    assert (holds(frames)[-1], holds(frames, alone=True)[-1], holds(frames, alone=True, fade=0)[-1]) == (1, 0, 1)


def test_thresholds_in_the_wrong_order_are_refused():
    with pytest.raises(WorldModelError, match="hold < release"):
        EvidenceConfig(hold=0.95)


@given(seed=st.integers(0, 999), window=st.sampled_from([3, 5, 11]))
def test_a_windowed_step_equals_the_dense_transition_matrix(seed, window):
    torch.manual_seed(seed)
    walk, (earlier, later) = PatchWalk(4, 8, 4, window), 0.15 * torch.randn(2, 1, 36, 8)
    chances = torch.zeros(1, 1, 36).index_fill(2, torch.randperm(36)[:5], 0.2)
    dense = torch.full((36, 36), -torch.inf)
    with torch.no_grad():
        walk.beta.normal_()
        for source, end in np.ndindex(36, 36):
            down, across = end // 6 - source // 6 + window // 2, end % 6 - source % 6 + window // 2
            if 0 <= down < window and 0 <= across < window:
                dense[source, end] = 20 * earlier[0, source] @ later[0, end] + walk.beta[down * window + across]
        torch.testing.assert_close(walk(chances, earlier, later), chances @ dense.softmax(1))


def play(keeper, paths, radii):
    """Discs on paths (T, K, 2), later ones in front. Yields the keeper's places after each frame."""
    radii, looks = torch.tensor(radii), torch.eye(8)
    for index, places in enumerate(torch.tensor(np.array(paths)).float()):
        inside = (torch.cdist(places, coordinates(32)) < radii[:, None]).float()
        owners = (inside * (inside.flip(0).cumsum(0).flip(0) == 1))[None]
        shows, fresh = owners.any(-1), torch.full((1, len(radii)), index == 0)
        keeper.hold(owners, torch.zeros(1, len(radii), 2))
        held = keeper.settle(owners, fresh, fresh).held
        patches = to_patches(owners).mT @ looks[: len(radii)] + 0.1 * looks[-1]
        seen = owners @ coordinates(32) / owners.sum(-1, keepdim=True).clamp(min=1)
        sizes = radii[None, :, None].expand(-1, -1, 2) / 2
        yield keeper.walk(
            WalkerInput(patches, coordinates(16)[None], owners, seen, sizes, shows, shows & ~held, fresh)
        )[0]


def route(*stops):
    return np.concatenate([np.linspace(a, b, 8) for a, b in pairwise(stops)])


def carried(end=(0.5, 0.3)):
    """A cup covers a ball, and carries it off. A larger thing then passes over both. Last, the cup leaves."""
    start, aside = (-0.5, 0), (end[0] - 0.5, end[1] - 0.6)
    ball = route(start, start, start, end, end, end, end, end)
    cup = route((-0.5, -0.7), (-0.5, -0.7), start, end, end, end, aside, aside)
    above, below = (end[0], -0.8), (end[0], 0.9)
    return np.stack([ball, cup, route(above, above, above, above, below, below, below, below)], 1)


@torch.no_grad()
def test_a_hidden_object_goes_with_its_cover_and_not_with_what_passes():
    paths, walker = carried(), Walker(WalkerConfig(8))
    for config, expected in ((PermanenceConfig(), paths[39, 0]), (PermanenceConfig(walker=False), paths[0, 0])):
        places = list(play(OcclusionTracker(config, walker), paths, [0.1, 0.2, 0.28]))
        assert places[39][0].tolist() == pytest.approx(expected, abs=0.08)


@torch.no_grad()
def test_an_object_that_leaves_the_image_is_put_outside_it():
    paths = route((0.3, 0), (1.4, 0), (1.4, 0))[:, None]
    *_, last = play(OcclusionTracker(PermanenceConfig(), Walker(WalkerConfig(8))), paths, [0.2])
    assert last[0, 0] > 1


def test_a_return_needs_an_earlier_restart_and_a_second_look():
    def found(pattern):
        return real_occlusions(*(np.array([[mark in marks] for mark in pattern]) for marks in ("UN", "N"))).tolist()

    assert found("NUUU...UU") == [[0, 2, 7]]
    assert found("NUUU..U..UU") == [[0, 2, 9]]
    assert found("NU...UU") == found("NUUU...U") == found("NUUU...NU") == []


@pytest.fixture
def glances(tmp_path):
    store = Store.create(tmp_path / "glances", "glances")
    with torch.no_grad():
        for index, end in enumerate([(0.5, 0.3), (0.3, 0.1)]):
            keeper = OcclusionTracker(PermanenceConfig(), Walker(WalkerConfig(8)))
            store.write(str(index), record_inputs(keeper, play(keeper, carried(end), [0.1, 0.2, 0.28])))
    return store


def test_replacement_takes_the_slots_look_out_of_its_pseudo_occlusion(glances):
    for replaced in (0, 1):
        weights = WalkerLoss(pseudo=1, replaced=replaced)
        *parts, walks = OcclusionBatches(glances, weights)(np.random.default_rng(0), 6)
        assert (walks[..., 3] == REAL).any()
        for looks, rows in zip(WalkerInput(*parts).features, walks, strict=True):
            ((slot, begun, released, _),) = rows[rows[:, 3] == PSEUDO]
            assert (looks[begun + 2 : released, :, slot].max() > 0.05) != replaced
            assert looks[released + 1, :, slot].max() > 0.05


def test_training_makes_the_returns_likelier(glances, tmp_path):
    terms = []
    for steps in (1, 25):
        torch.manual_seed(0)
        schedule, cpu = Schedule(steps, 2, 3e-2, 0), torch.device("cpu")
        terms.append(
            fit_walker(Walker(WalkerConfig(8)), glances, schedule, WalkerLoss(), tmp_path / str(steps), 0, cpu)
        )
    assert sum(terms[1].values()) < sum(terms[0].values()) - 0.1
