import numpy as np
import pytest

from worldmodel.envs.scenes import generate

OBJECT_COUNTS = {
    "tabletop": range(3, 7),
    "thrown": range(3, 11),
    "assorted": range(2, 10),
    "scenery": range(1),
    "novel": range(3, 11),
    "stickers": range(2, 5),
}


@pytest.mark.parametrize("family", OBJECT_COUNTS)
def test_scenes_repeat_and_splits_differ(family):
    scene = generate(family, "train", 1, frames=12, size=64, masks=True)
    assert scene.frames.shape == (12, 64, 64, 3)
    assert np.count_nonzero(np.unique(scene.masks)) in OBJECT_COUNTS[family]

    again = generate(family, "train", 1, frames=12, size=64)
    assert np.array_equal(scene.frames, again.frames)

    other_split = generate(family, "test", 1, frames=1, size=64)
    assert not np.array_equal(scene.frames[0], other_split.frames[0])


def test_masks_lie_on_the_objects_and_move_with_them(tabletop):
    is_object = tabletop.masks > 0
    table_colour = np.median(tabletop.frames, axis=(0, 1, 2))
    contrast = np.abs(tabletop.frames - table_colour).max(-1)
    assert contrast[is_object].mean() > 4 * contrast[~is_object].mean()

    changed = tabletop.masks[0] != tabletop.masks[-1]
    assert changed.sum() > is_object[0].sum()


@pytest.mark.parametrize(("family", "split"), [("marbles", "train"), ("thrown", "validation")])
def test_unknown_names_are_refused(family, split):
    with pytest.raises(ValueError, match="choose from"):
        generate(family, split, 0)
