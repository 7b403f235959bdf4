"""What the foreground network learns from, and what it learns."""

from operator import attrgetter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from worldmodel import WorldModel
from worldmodel.perception.encoders.isee.regions import connected_regions
from worldmodel.training.pseudo_labels.copy_paste import CROWD, copy_paste
from worldmodel.training.pseudo_labels.cutouts import Cutout, cut_out, single_regions, whole_objects
from worldmodel.training.pseudo_labels.motion import BACKGROUND, FOREGROUND, UNSURE, motion_labels
from worldmodel.training.pseudo_labels.photometric import printed


def squares(*paths):
    """Regions of squares of side 10 whose left edges follow these paths, each on its own row or on the first's."""
    foreground = np.zeros((len(paths[0][1]), 64, 64), bool)
    for top, lefts in paths:
        for frame, left in zip(foreground, lefts, strict=True):
            frame[top : top + 10, left : left + 10] = True
    return connected_regions(20 * torch.from_numpy(foreground) - 10).numpy()


@pytest.mark.parametrize("order", [1, -1])
def test_objects_that_join_or_will_part_are_not_single(order):
    regions = squares((5, [2, 8, 14, 18, 18, 18]), (5, [44, 38, 32, 26, 26, 26]), (40, [0, 3, 6, 9, 12, 15]))[::order]
    single = single_regions(regions)
    on_single = np.take_along_axis(single, regions.reshape(6, -1), 1).reshape(regions.shape) & (regions > 0)
    assert on_single[::order, :30].sum((1, 2)).tolist() == [200, 200, 200, 0, 0, 0]
    assert on_single[:, 30:].sum((1, 2)).tolist() == [100] * 6
    moving = np.arange(64)[:, None] > np.full((6, 64, 64), 30)
    frames = whole_objects(regions, single, moving)[:, 0]
    assert sorted(np.arange(6)[::order][frames]) == [1, 2, 3, 4, 5]  # On the first, it touches the image's edge.


def test_no_background_comes_with_a_cut_out():
    pixels, mask = np.zeros((20, 20, 3), np.uint8), np.zeros((20, 20), bool)
    pixels[5:15, 5:15], mask[4:16, 4:16] = 200, True
    cutout = cut_out(pixels, mask)
    assert (cutout.pixels == 200).all()
    assert cutout.mask.sum() == 144


@given(st.integers(0, 2**32))
def test_the_owners_of_a_copy_paste_image_lie_on_what_was_pasted(seed):
    rng, owners = np.random.default_rng(seed), np.zeros((64, 64), np.uint8)
    owners[0, :2] = 3, CROWD + 9
    white = Cutout(np.full((16, 16, 3), 255, np.uint8), np.pad(np.ones((12, 12), np.uint8), 2))
    assert printed(rng, white, np.zeros((64, 64, 3), np.uint8)).pixels.max() == 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            "worldmodel.training.pseudo_labels.copy_paste.recoloured",
            lambda rng, cutout, like: cutout.pixels.astype("f"),
        )
        image, after = copy_paste(rng, np.zeros((64, 64, 3), np.uint8), owners, [white] * 3, 128, False)
    assert set(np.unique(after)) <= {0, 3, 4, 5, 6, CROWD + 9}
    brightness, pasted = image.reshape(64, 2, 64, 2, 3).mean((1, 3, 4)), np.isin(after, [4, 5, 6])
    assert ((brightness > brightness.max() / 2) != pasted).sum() <= 0.25 * pasted.sum()


def test_objects_that_touch_from_the_first_frame_get_a_slot_each(model, discs):
    masks = model.track(np.stack([discs([(100, 100), (124, 104), (108, 126)])] * 2)).masks[-1]
    assert len({0, masks[98, 96], masks[104, 128], masks[130, 108]}) == len(np.unique(masks)) == 4


SHORT = "training.collages=32 " + " ".join(f"training.{n}.steps=3" for n in ("votes", "encoder", "walker", "dynamics"))


def test_fine_tuning_changes_every_part_a_little_and_the_result_plans(run, model, tabletop):
    np.save("clip.npy", tabletop.frames[:15])
    run(f"train all --from default --data clip.npy --out mine {SHORT}")
    tuned = WorldModel.load("mine")
    for part in ("encoder.foreground", "encoder.slot_module", "encoder.decoder", "walker", "dynamics"):
        old, new = (torch.nn.utils.parameters_to_vector(attrgetter(part)(m).parameters()) for m in (model, tuned))
        assert 0 < (new - old).abs().max() < 0.02
    assert run("plan --model mine --video clip.npy")["objects"] == tabletop.masks.max()


def test_training_says_at_once_what_the_clips_lack(refusal, discs):
    np.save("still.npy", np.stack([discs([(50, 50)])] * 8))
    assert "at least 15 frames" in refusal("train all --from default --data still.npy --out a")
    assert "--from default" in refusal("train all preset=tiny --data still.npy --out b")
    assert "train all" in refusal("train walker --from default --data still.npy")
    assert "keeps its own" in refusal("train all --from default --data still.npy perception.slots=5")
    assert "--fps applies to clips" in refusal("train all --fps 30")


def test_motion_finds_the_objects_but_not_their_shadows(model, tabletop):
    frames = torch.from_numpy(tabletop.frames[::3])
    labels = motion_labels(frames, model.encoder.reducer(model.encoder.backbone()(frames))).numpy()
    objects = tabletop.masks[::3] > 0
    assert (labels[objects] == FOREGROUND).mean() > 0.8
    assert (labels[~objects] == BACKGROUND).mean() > 0.97


def test_a_moving_camera_teaches_nothing():
    torch.manual_seed(0)
    scene = torch.randint(256, (32, 32, 3), dtype=torch.uint8)
    assert (motion_labels(torch.stack([scene.roll(t, 1) for t in range(4)]), torch.randn(4, 16, 8)) == UNSURE).all()
