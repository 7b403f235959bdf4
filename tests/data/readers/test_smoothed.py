"""Label images with smoothed edges, and exact ones that must be left alone."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter

from worldmodel.data.readers.masks import read_mask

PALETTES = {
    "binary": [0, 255, 255, 255],
    "grey": [0, 255, 128, 64],
    "colour": [(0, 0, 0), (255, 0, 0), (0, 200, 0), (128, 0, 0)],
}
SMOOTHINGS = {
    "box": lambda large: large.resize((192, 192), Image.NEAREST).resize((96, 96), Image.BOX),
    "bilinear": lambda large: large.resize((96, 96), Image.BILINEAR),
    "lanczos": lambda large: large.resize((96, 96), Image.LANCZOS),
    "blur": lambda large: large.resize((96, 96), Image.NEAREST).filter(ImageFilter.GaussianBlur(1.5)),
    "jpeg": lambda large: large.resize((96, 96), Image.NEAREST),
}


def discs(size):
    """Three, of which two touch."""
    y, x = (np.mgrid[:size, :size] + 0.5) / size
    ids = np.zeros((size, size), int)
    for number, (across, down) in enumerate([(0.3, 0.3), (0.55, 0.35), (0.6, 0.78)], 1):
        ids[np.hypot(x - across, y - down) < 0.16] = number
    return ids


@pytest.mark.parametrize("palette", PALETTES)
@pytest.mark.parametrize("smoothing", SMOOTHINGS)
def test_smoothed_edges_add_no_objects(tmp_path, palette, smoothing):
    colours = np.array(PALETTES[palette], np.uint8)
    path = tmp_path / ("mask.jpg" if smoothing == "jpeg" else "mask.png")
    SMOOTHINGS[smoothing](Image.fromarray(colours[discs(768)])).save(path, quality=90)
    ids = read_mask(path)
    truth = discs(96).clip(max=1 if palette == "binary" else None)
    assert len(np.unique(ids)) == truth.max() + 1
    assert ids[0, 0] == 0
    for number in range(truth.max() + 1):
        own = truth == number
        found = ids == np.median(ids[own])
        assert (own & found).sum() / (own | found).sum() > 0.94


def test_slivers_and_specks_in_an_exact_image_are_objects(tmp_path):
    ids = (10 * discs(96)).astype(np.uint8)
    ids[22:36, 13], ids[13, 22:36] = 4, 7  # They lie along the first disc, with values between its and the ground's.
    ids[90, 2:62:3] = np.arange(40, 60)
    cv2.imwrite(tmp_path / "mask.png", ids)
    assert np.array_equal(read_mask(tmp_path / "mask.png"), ids)
