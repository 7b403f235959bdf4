"""Other people's environments that we report on: how to open each, how to draw its goals, and how to score them.

The goals and the scores read the simulator. No agent sees its state.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

REACHER_ARM_CM = (10, 11)  # The upper arm and the forearm.

# PushT's strokes, in the units of its table, which is 512 across.
STROKE_SCATTER = 40  # Of the point that a stroke heads for, about the block's centre of mass.
STROKE_SPEEDS = (10, 30)  # Per step.
STROKE_STEPS = (2, 6)


class Benchmark(NamedTuple):
    """An environment in which goals from play can be scored.

    Attributes:
        agent: The name of its bundled agent.
        arguments: Keyword arguments for `gymnasium.make`.
        state: From the unwrapped environment to the part of its state that is scored.
        errors: From a state and the goal's state to named errors.
        tolerances: The largest errors that count as success.
        play: From the unwrapped environment and a generator to the actions that lead to a goal. By default they are
            random.
    """

    agent: str
    arguments: dict[str, Any]
    state: Callable[[Any], np.ndarray]
    errors: Callable[[np.ndarray, np.ndarray], dict[str, float]]
    tolerances: dict[str, float]
    play: Callable[[Any, np.random.Generator], Iterator[np.ndarray]] | None = None


def _fingertip(env: Any) -> np.ndarray:
    """Reacher's fingertip in cm. It is found from the joints, since MuJoCo's body positions lag by a physics step."""
    shoulder, elbow = env.data.qpos[:2]
    upper_arm, forearm = REACHER_ARM_CM
    tip = upper_arm * np.exp(1j * shoulder) + forearm * np.exp(1j * (shoulder + elbow))
    return np.array([tip.real, tip.imag])


def _fingertip_errors(state: np.ndarray, goal: np.ndarray) -> dict[str, float]:
    return {"fingertip_cm": float(np.linalg.norm(state - goal))}


def _block_pose(env: Any) -> np.ndarray:
    """The x, y and angle of PushT's block."""
    return np.array([*env.block.position, env.block.angle])


def _block_errors(state: np.ndarray, goal: np.ndarray) -> dict[str, float]:
    distance = np.linalg.norm(state[:2] - goal[:2])
    angle = np.angle(np.exp(1j * (state[2] - goal[2])))
    return {"block_units": float(distance), "block_degrees": float(abs(np.degrees(angle)))}


def _strokes_at_block(env: Any, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """PushT's actions for short strokes towards random points near the block. Random actions seldom touch it."""
    target = np.array(env.agent.position)
    while True:
        centre = np.array(env.block.local_to_world(env.block.center_of_gravity))
        heading = centre + STROKE_SCATTER * rng.standard_normal(2) - target
        velocity = rng.uniform(*STROKE_SPEEDS) * heading / np.linalg.norm(heading)
        for _ in range(rng.integers(*STROKE_STEPS)):
            target = (target + velocity).clip(env.action_space.low, env.action_space.high)
            yield target.astype(env.action_space.dtype)


BENCHMARKS = {
    "Reacher-v5": Benchmark(
        agent="reacher",
        arguments={"width": 224, "height": 224},
        state=_fingertip,
        errors=_fingertip_errors,
        tolerances={"fingertip_cm": 2},
    ),
    "gym_pusht/PushT-v0": Benchmark(
        agent="pusht",
        # Its render() draws the last action over the scene, and its image observation does not.
        arguments={"obs_type": "pixels", "observation_width": 224, "observation_height": 224},
        state=_block_pose,
        errors=_block_errors,
        tolerances={"block_units": 20, "block_degrees": 20},
        play=_strokes_at_block,
    ),
}
