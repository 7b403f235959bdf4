"""A history at even times, as a dynamics model reads it, from slots that were seen at any times."""

import numpy as np
import torch

from worldmodel.slots import Slots

SAME_TIME = 1e-3  # In steps. Containers round their timestamps.


def resample(history: Slots, times: np.ndarray, step_seconds: float) -> Slots:
    """Return slots (T', K) at even times that end on the last frame's.

    A slot that shows on the frames before and after such a time is interpolated. Any other is as on the nearer frame.

    Args:
        history: (T, K).
        times: (T,) in seconds, rising.
        step_seconds: The wanted time between frames.
    """
    steps_back = (times - times[-1]) / step_seconds
    wanted = np.arange(np.ceil(steps_back[0] - SAME_TIME), 1)
    if len(wanted) == len(times) and np.abs(wanted - steps_back).max() < SAME_TIME:
        return history

    positions = torch.from_numpy(np.interp(wanted, steps_back, np.arange(len(times)))).to(history.pose.device)
    before = history[positions.floor().long()]
    after = history[positions.ceil().long()]
    nearer = history[positions.round().long()]
    between = before.vectors.lerp(after.vectors, positions.frac().to(history.pose)[:, None, None])
    return nearer.with_vectors(between).where(before.visible & after.visible, nearer)
