"""Checks of a log's actions and of their bounds."""

from typing import NamedTuple

import numpy as np

from worldmodel.environment.actions import OVERSHOOT
from worldmodel.errors import WorldModelError

ROUNDING = 1e-5  # As a share of the bounds' range.
MOST_IDS = 64  # Whole numbers that count from 0 or 1 and stay below this are taken for the ids of discrete actions.


class Bounds(NamedTuple):
    """The lowest and the highest value (A,) of each channel of an action."""

    low: np.ndarray
    high: np.ndarray


def extremes(actions: np.ndarray) -> Bounds:
    """Return the bounds that actions (T, A) reach."""
    return Bounds(actions.min(0), actions.max(0))


def union(parts: list[Bounds]) -> Bounds:
    """Return the bounds that hold all of these."""
    return Bounds(np.min([part.low for part in parts], 0), np.max([part.high for part in parts], 0))


def _finite_float32(values: np.ndarray) -> bool:
    return values.dtype.kind in "fiu" and bool((np.abs(values) <= np.finfo(np.float32).max).all())


def flat_actions(actions: np.ndarray, name: object) -> np.ndarray:
    """Return actions (T, ...) as float32 (T, A), or refuse those of `name` if they are not finite numbers."""
    if not actions.ndim or not actions.size or not _finite_float32(actions):
        raise WorldModelError(f"the actions of {name} must be finite numbers, one row per step")
    return actions.reshape(len(actions), -1).astype(np.float32)


def flat_bound(bound: np.ndarray, length: int, name: object) -> np.ndarray:
    """Return a stored bound as float32 (A,). A single number holds for every channel."""
    if not _finite_float32(bound):
        raise WorldModelError(f"the action bounds of {name} must be finite numbers, not {bound.tolist()}")
    if bound.size not in (1, length):
        raise WorldModelError(f"the actions and bounds of {name} must have the length {length}")
    return np.resize(bound, length).astype(np.float32)


def check_within(reached: Bounds, bounds: Bounds, spread: np.ndarray, name: object) -> None:
    """Refuse bounds that are swapped, and actions that lie far outside them.

    Args:
        reached: The extremes of the actions of `name`.
        bounds: The bounds that are given for them.
        spread: The range (A,) of the whole log's actions. Where it is narrower than the bounds', it sets the margin.
        name: What to call the actions in an error.
    """
    low, high = bounds.low.tolist(), bounds.high.tolist()
    widths = bounds.high - bounds.low
    if (widths < 0).any():
        raise WorldModelError(f"the action bounds of {name} are swapped: action_low {low} is above action_high {high}")
    margin = OVERSHOOT * np.minimum(widths, spread) + ROUNDING * widths
    excess = np.maximum(bounds.low - reached.low, reached.high - bounds.high)
    if (excess > margin).any():
        channel = int((excess - margin).argmax())
        raise WorldModelError(
            f"channel {channel} of the actions of {name} runs from {reached.low[channel]:g} to "
            f"{reached.high[channel]:g}, far outside its bounds of {low[channel]:g} to {high[channel]:g}; "
            "log the actions as the environment applied them, in the units of the bounds"
        )


def check_continuous(actions: np.ndarray, name: object) -> None:
    """Refuse a whole log's actions (T, A) if they never change, or if they are ids or one-hot codes."""
    if not np.ptp(actions, axis=0).any():
        raise WorldModelError(f"the actions of {name} never change, so their effect cannot be learnt")
    whole = np.array_equal(actions, actions.round())
    if whole and actions.min() in (0, 1) and actions.max() < MOST_IDS:
        raise WorldModelError(
            f"the actions of {name} are whole numbers from {actions.min():g} to {actions.max():g}, like the ids of "
            "discrete actions; an agent needs continuous ones"
        )
