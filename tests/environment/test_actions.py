import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

from worldmodel import WorldModelError
from worldmodel.environment import check_actions, to_action, to_commands


@given(low=st.floats(-100, 100), width=st.floats(0.1, 100), command=st.floats(-1, 1))
def test_commands_span_the_bounds_and_come_back(low, width, command):
    space = Box(low, low + width, (2, 1), np.float64)
    action = to_action(np.array([-1, command]), space)
    assert action in space
    assert action[:, 0] == pytest.approx([low, low + width / 2 + command * width / 2])
    assert to_commands(action[None], space)[0] == pytest.approx([-1, command], abs=1e-5)


def test_the_largest_float_is_no_bound():
    largest = np.finfo(np.float32).max
    with pytest.raises(WorldModelError, match="finite bounds"):
        check_actions(Box(-largest, largest, (2,)), "it")
