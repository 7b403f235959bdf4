import numpy as np
import pytest

from worldmodel.envs.scenes import generate


@pytest.mark.parametrize(
    ("family", "fewest", "most"),
    [
        ("tabletop", 3, 6),
        ("thrown", 3, 10),
        ("assorted", 2, 9),
        ("scenery", 0, 0),
        ("novel", 3, 10),
        ("stickers", 2, 4),
    ],
)
def test_scenes_repeat_and_splits_differ(family, fewest, most):
    scene = generate(family, "train", 1, frames=12, size=64, masks=True)
    assert scene.frames.shape == (12, 64, 64, 3)
    assert fewest <= len(np.unique(scene.masks)) - 1 <= most
    assert np.array_equal(scene.frames, generate(family, "train", 1, frames=12, size=64).frames)
    assert not np.array_equal(scene.frames[0], generate(family, "test", 1, frames=1, size=64).frames[0])


def test_masks_lie_on_the_objects(tabletop):
    from_table = np.abs(tabletop.frames - np.median(tabletop.frames, axis=(0, 1, 2))).max(-1)
    assert from_table[tabletop.masks > 0].mean() > 4 * from_table[tabletop.masks == 0].mean()
    assert (tabletop.masks[0] != tabletop.masks[-1]).sum() > (tabletop.masks[0] > 0).sum()
