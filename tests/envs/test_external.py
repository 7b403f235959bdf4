import gymnasium
import numpy as np
import pytest

from worldmodel.envs.external import BENCHMARKS


def test_the_reacher_score_is_mujocos_fingertip():
    with gymnasium.make("Reacher-v5") as env:
        env.reset(seed=0)
        env.unwrapped.set_state(np.array([1.0, -2, 0, 0]), np.zeros(4))
        truth = 100 * env.unwrapped.get_body_com("fingertip")[:2]
        assert np.allclose(BENCHMARKS["Reacher-v5"].state(env.unwrapped), truth)


def test_the_block_angle_wraps():
    errors = BENCHMARKS["gym_pusht/PushT-v0"].errors(np.array([3, 4, np.radians(355)]), np.array([0, 0, np.radians(5)]))
    assert errors == pytest.approx({"block_units": 5, "block_degrees": 10})
