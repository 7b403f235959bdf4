import numpy as np
import pytest
from hypothesis import settings

from envs.scenes import generate
from worldmodel import WorldModel

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def model():
    return WorldModel.load(device="cpu")


@pytest.fixture(scope="session")
def tabletop():
    return generate("tabletop", "tune", 3, masks=True)


@pytest.fixture(scope="session")
def seen(model, tabletop):
    return model.observe(tabletop.frames)


@pytest.fixture(scope="session")
def discs():
    """Draws flat discs of radius 14 at x, y centres: a picture that owes nothing to the scene generator."""
    colours = [(210, 40, 40), (40, 160, 60), (40, 70, 210), (235, 200, 30), (150, 50, 190)]

    def draw(centres, height=224, width=224):
        image, (y, x) = np.full((height, width, 3), 190, np.uint8), np.mgrid[:height, :width]
        for (cx, cy), colour in zip(centres, colours, strict=False):
            image[np.hypot(x - cx, y - cy) < 14] = colour
        return image

    return draw
