"""Forecasts at half and double the training frame rate: continuous dynamics against two uses of the discrete model.

Used naively, the discrete model takes the frames as they come. With interpolation, the history is resampled to its
rate, and its forecast back to the clip's.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.dynamics import Dynamics
from worldmodel.dynamics.rollout import Imagination
from worldmodel.evaluation.scores import HORIZON
from worldmodel.evaluation.summary import Scores
from worldmodel.frames import MASK_SIZE
from worldmodel.perception.tracker import Observation
from worldmodel.slots import Slots

STRIDES = {"half": 4, "same": 2, "double": 1}  # Of each rate, in a clip at double the training rate.


def _forecast(dynamics: Dynamics, history: Slots, steps: int, dt: float = 1) -> Tensor:
    """The centres (steps + 1, K, 2) on the last frame of a history (T, K), and then after each imagined step."""
    none_driven = torch.zeros_like(history.visible[-1])
    absent_actions = history.pose.new_full((1, steps, history.shape[1], dynamics.action_width), math.nan)
    future = Imagination(dynamics, history[None], driven=none_driven, dt=dt)(absent_actions)[0]
    return torch.cat([history.centres[-1:], future.centres])


def _resampled(values: Tensor, factor: float) -> Tensor:
    """Frames (T, ...) at `factor` times their rate, by linear interpolation. The last frame stays the last."""
    stride = max(1, round(1 / factor))
    values = values[(len(values) - 1) % stride :]
    count = round((len(values) - 1) * factor) + 1
    channels = values.flatten(1).T[None].float()
    resampled = F.interpolate(channels, count, mode="linear", align_corners=True)
    return resampled[0].T.view(count, *values.shape[1:])


def _forecasts(continuous: Dynamics, discrete: Dynamics, history: Slots, steps: int, dt: float) -> dict[str, Tensor]:
    """Each method's centres (steps + 1, K, 2), from a history whose frames are `dt` training frames apart."""
    at_training_rate = Slots.from_vectors(
        _resampled(history.vectors, dt), _resampled(history.visible, dt) > 0.99, history.pose.shape[-1]
    )
    centres = history.centres
    velocity = (centres[-1] - centres[-2]) * history.visible[-2, :, None]
    elapsed = torch.arange(steps + 1).to(centres)[:, None, None]
    return {
        "continuous": _forecast(continuous, history, steps, dt),
        "naive": _forecast(discrete, history, steps),
        "interpolated": _resampled(_forecast(discrete, at_training_rate, HORIZON), 1 / dt),
        "constant_velocity": centres[-1] + elapsed * velocity,
        "frozen": centres[-1],
    }


@torch.no_grad()
def rate_scores(continuous: Dynamics, discrete: Dynamics, seen: Observation) -> dict[str, Scores]:
    """Score forecasts of the same last ten training frames of a clip, at each rate.

    Args:
        continuous, discrete: Two dynamics models of one encoder's slots.
        seen: (T, K), of a clip at double the training rate.

    Returns:
        By rate, each method's mean error of the centres, in pixels at 128 px. It is empty if no object stays in view.
    """
    now = len(seen) - 1 - 2 * HORIZON
    followed = (seen.slots.visible & seen.is_object)[now:].all(0)
    if not followed.any():
        return {}

    sections: dict[str, Scores] = {}
    for rate, stride in STRIDES.items():
        history = seen.slots[now % stride : now + 1 : stride]
        truth = seen.slots.centres[now::stride]
        forecasts = _forecasts(continuous, discrete, history, len(truth) - 1, dt=stride / 2)
        errors = {
            name: float((centres - truth)[1:, followed].norm(dim=-1).mean() * MASK_SIZE / 2)
            for name, centres in forecasts.items()
        }
        sections[rate] = {**errors, "continuous_minus_interpolated": errors["continuous"] - errors["interpolated"]}
    return sections
