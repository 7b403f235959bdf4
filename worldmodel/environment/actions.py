"""Actions, which are in an environment's own units, and commands, which are flat and run from -1 to 1.

action = low + (command + 1) / 2 * (high - low)
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Space

from worldmodel.errors import WorldModelError

# A noisy policy's actions may be logged before the environment clips them, so they may pass a bound by this share of
# their range. Further out, they and the bounds are in different units.
OVERSHOOT = 0.25
NARROWEST_RANGE = 1e-12  # Keeps a channel whose bounds are equal from dividing by zero.


def check_actions(space: Space[Any], owner: object) -> Box:
    """Return an action space if it is a bounded `Box` of real numbers. Otherwise refuse it, naming its `owner`."""
    if not isinstance(space, Box) or space.dtype is None or space.dtype.kind != "f":
        raise WorldModelError(f"{owner} has the action space {space}; an agent needs a Box of real numbers")
    with np.errstate(over="ignore"):  # The largest float often stands in for infinity.
        ranges = space.high - space.low
    if not np.isfinite(ranges).all():
        raise WorldModelError(f"{owner} has unbounded actions; an agent needs a Box with finite bounds")
    return space


def to_action(command: np.ndarray, space: Box) -> np.ndarray:
    """Rescale a command (A,) to an action with the shape, type and bounds of `space`."""
    action = space.low + (command.reshape(space.shape) + 1) / 2 * (space.high - space.low)
    return action.astype(space.dtype).clip(space.low, space.high)


def to_commands(actions: np.ndarray, space: Box) -> np.ndarray:
    """Rescale actions (T, ...) within the bounds of `space` to float32 commands (T, A)."""
    commands = 2 * (actions - space.low) / np.maximum(space.high - space.low, NARROWEST_RANGE) - 1
    return commands.reshape(len(actions), -1).clip(-1, 1).astype(np.float32)
