import numpy as np
import pytest

from worldmodel.control.goals import SHAPES
from worldmodel.envs import layouts


@pytest.mark.parametrize("name", layouts.SHAPES)
@pytest.mark.parametrize("count", [1, 3, 5, 8])
def test_named_shapes_are_those_that_the_model_plans_for(name, count):
    in_pixels = 63.5 + layouts.shape(name, count) * (1, -1) / layouts.PIXEL
    assert np.allclose(in_pixels, SHAPES[name](count).points)
