"""Forecasts at half and double the training frame rate: continuous dynamics against two uses of the discrete model."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.dynamics import Dynamics
from worldmodel.dynamics.rollout import Rollout
from worldmodel.evaluation.scores import HORIZON, Scores
from worldmodel.frames import MASK_SIZE
from worldmodel.slots import POSE, centres

RATES = {"half": 4, "same": 2, "double": 1}  # Each takes every so many frames of a clip at double the training rate.


def _forecast(dynamics: Dynamics, slots: Tensor, active: Tensor, steps: int, spacing: float = 1) -> Tensor:
    """The last slots, then each imagined step."""
    absent = slots.new_full((1, steps, slots.shape[1], POSE), math.nan)
    return torch.cat([slots[-1:], Rollout(dynamics, slots, active, active[-1] & False, spacing)(absent)[0]])


def _resampled(values: Tensor, factor: float) -> Tensor:
    """Frames (T, ...) at `factor` times their rate, by linear interpolation. The last frame stays the last."""
    values = values[(len(values) - 1) % max(1, round(1 / factor)) :]
    count = round((len(values) - 1) * factor) + 1
    lines = F.interpolate(values.flatten(1).T[None].float(), count, mode="linear", align_corners=True)
    return lines[0].T.view(count, *values.shape[1:])


@torch.no_grad()
def rate_scores(
    continuous: Dynamics, discrete: Dynamics, slots: Tensor, active: Tensor, is_object: Tensor
) -> dict[str, Scores]:
    """By rate, the mean error of the centres in pixels at 128 px, over the same last ten training frames of a clip.

    Used naively, the discrete model takes the frames as they come. With interpolation, the history is resampled to its
    rate, and its forecast back to the clip's.
    """
    now = len(slots) - 1 - 2 * HORIZON
    followed, sections = (active & is_object)[now:].all(0), {}
    for rate, every in RATES.items() if followed.any() else ():
        spacing, past = every / 2, slice(now % every, now + 1, every)
        history, truth = (slots[past], active[past]), slots[now::every]
        steps, evened = len(truth) - 1, (_resampled(history[0], spacing), _resampled(history[1], spacing) > 0.99)
        velocity = (slots[now] - slots[now - every]) * active[now - every, :, None]
        forecasts = {
            "continuous": _forecast(continuous, *history, steps, spacing),
            "naive": _forecast(discrete, *history, steps),
            "interpolated": _resampled(_forecast(discrete, *evened, HORIZON), 1 / spacing),
            "constant_velocity": slots[now] + torch.arange(steps + 1).to(slots)[:, None, None] * velocity,
            "frozen": slots[now],
        }
        errors = {
            name: float(centres(forecast - truth)[1:, followed].norm(dim=-1).mean() * MASK_SIZE / 2)
            for name, forecast in forecasts.items()
        }
        sections[rate] = errors | {"continuous_minus_interpolated": errors["continuous"] - errors["interpolated"]}
    return sections
