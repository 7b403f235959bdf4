"""Other people's environments that we report on: how to open each, and how to score reaching a state of its play.

The scores read the simulator. No agent sees them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Benchmark(NamedTuple):
    agent: str  # The bundled one.
    arguments: dict[str, Any]
    state: Callable[[Any], np.ndarray]
    errors: Callable[[np.ndarray, np.ndarray], dict[str, float]]
    tolerances: dict[str, float]


def _fingertip(env: Any) -> np.ndarray:
    """From the joints, since MuJoCo's body positions lag them by a physics step."""
    shoulder, elbow = env.data.qpos[:2]
    tip = 10 * np.exp(1j * shoulder) + 11 * np.exp(1j * (shoulder + elbow))
    return np.array([tip.real, tip.imag])


def _block_errors(state: np.ndarray, goal: np.ndarray) -> dict[str, float]:
    angle = np.degrees(np.angle(np.exp(1j * (state[2] - goal[2]))))
    return {"block_units": float(np.linalg.norm(state[:2] - goal[:2])), "block_degrees": float(abs(angle))}


BENCHMARKS = {
    "Reacher-v5": Benchmark(
        "reacher",
        {"width": 224, "height": 224},
        _fingertip,
        lambda state, goal: {"fingertip_cm": float(np.linalg.norm(state - goal))},
        {"fingertip_cm": 2},
    ),
    # Its render() draws the last action over the scene, and its image observation does not.
    "gym_pusht/PushT-v0": Benchmark(
        "pusht",
        {"obs_type": "pixels", "observation_width": 224, "observation_height": 224},
        lambda env: np.array([*env.block.position, env.block.angle]),
        _block_errors,
        {"block_units": 20, "block_degrees": 20},
    ),
}
