"""Checking and converting what callers give a `WorldModel`."""

from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldmodel.dynamics import Dynamics
from worldmodel.errors import WorldModelError
from worldmodel.frames import MODEL_FPS, check_frames, check_size
from worldmodel.perception.encoders.config import PerceptionConfig
from worldmodel.slots import POSE, Slots
from worldmodel.timing import Frame, Steps

BRIGHTEST = 2  # Float frames may overshoot 1, as when they are optimised. Beyond this, they are on another scale.
LARGEST_CHANGES = (2, 2, 5, 5)  # Of the position stream in one step. The image is 2 wide.


def _as_tensor(values: object, requirement: str) -> Tensor:
    """A tensor as it is, or else an array's or a list's numbers. `requirement` begins the error for anything else."""
    if isinstance(values, Tensor):
        return values
    try:
        return torch.from_numpy(np.require(np.asarray(values), requirements=["C", "W", "E"]))
    except (TypeError, ValueError) as error:
        raise WorldModelError(f"{requirement}, and this {type(values).__name__} is no array of numbers") from error


def as_actions(actions: object, history: Slots) -> Tensor:
    """Return a tensor, an array or a list of actions as a tensor of the history's type, on its device."""
    return _as_tensor(actions, "actions must be a tensor or an array").to(history.pose)


def as_clips(frames: Tensor | np.ndarray) -> Tensor:
    """Return RGB frames (B, T, H, W, 3), uint8 or floats from 0 to 1, as a tensor on the scale 0 to 255."""
    frames = _as_tensor(frames, "frames must be a batch of RGB clips (B, T, H, W, 3)")
    known_type = frames.dtype == torch.uint8 or frames.is_floating_point()
    if frames.ndim != 5 or frames.shape[-1] != 3 or not frames.numel() or not known_type:
        raise WorldModelError(
            "frames must be a batch of RGB clips (B, T, H, W, 3), uint8 or floats from 0 to 1, "
            f"not {frames.dtype} {tuple(frames.shape)}"
        )
    check_size(frames.shape[2], frames.shape[3], "a frame")
    if not frames.is_floating_point():
        return frames
    least, most = (float(value) for value in frames.detach().aminmax())
    if not (least > 1 - BRIGHTEST and most < BRIGHTEST):
        raise WorldModelError(f"float frames must run from 0 to 1, not from {least:.3g} to {most:.3g}")
    return 255 * frames.float()


def timed_frames(frames: np.ndarray) -> Iterable[np.ndarray]:
    """Return the frames of a clip (T, H, W, 3) one by one, with their times if they have any."""
    frames = check_frames(np.asanyarray(frames))
    if isinstance(frames, Steps) and frames.times is not None:
        return (Frame.at(frame, time, MODEL_FPS) for frame, time in zip(frames, frames.times, strict=True))
    return frames


def check_slots(slots: Slots) -> None:
    """Refuse anything but `Slots` whose four tensors fit together."""
    if not isinstance(slots, Slots):
        raise WorldModelError(
            f"this takes `Slots`, as from `encode` or `Slots.from_vectors`, not {type(slots).__name__}"
        )
    shapes = [slots.appearance.shape[:-1], slots.pose.shape[:-1], slots.visible.shape, slots.held.shape]
    if len(set(shapes)) > 1 or not slots.visible.dtype == slots.held.dtype == torch.bool:
        raise WorldModelError(
            "slots need an appearance (..., K, A), a pose (..., K, P) and two tensors of booleans (..., K)"
        )


def like_weights(slots: Slots, weights: Tensor) -> Slots:
    """Return a caller's slots on the device of a model's weights, and in their precision."""
    check_slots(slots)
    return slots.map(lambda tensor: tensor.to(weights if tensor.is_floating_point() else weights.device))


def one_clip(slots: Slots) -> Slots:
    """Return the slots (T, K) of one clip, which may come as a batch of one."""
    check_slots(slots)
    if len(slots.shape) == 3 and len(slots) == 1:
        slots = slots[0]
    if len(slots.shape) != 2 or not slots.visible.numel():
        raise WorldModelError(f"one clip's slots have the shape (T, K), not {tuple(slots.shape)}")
    return slots


def check_history(history: Slots, dynamics: Dynamics) -> None:
    """Refuse anything but slots (B, T, K) of the width that a dynamics model was made for."""
    check_slots(history)
    if len(history.shape) != 3 or not history.visible.numel():
        raise WorldModelError(f"a history has the shape (B, T, K), as from `encode`, not {tuple(history.shape)}")
    if not history.vectors.isfinite().all():
        raise WorldModelError("a history's slots must be finite, also those that are not visible")
    width = history.appearance.shape[-1] + history.pose.shape[-1]
    if dynamics.slot_width not in (None, width):
        raise WorldModelError(f"the dynamics take slots of {dynamics.slot_width} values, not {width}")


def for_added_slots(actions: Tensor, count: int) -> Tensor:
    """Extend actions (N, H, 16, A), written for the usual number of slots, to a crowded clip's `count` with NaN."""
    if actions.ndim == 4 and actions.is_floating_point() and actions.shape[2] == PerceptionConfig.slots < count:
        return F.pad(actions, (0, 0, 0, count - actions.shape[2]), value=torch.nan)
    return actions


def check_actions(actions: Tensor, history: Slots, dynamics: Dynamics) -> None:
    """Refuse actions (N, H, K, A) that do not fit a history (B, T, K), or that would leave the image in one step."""
    batch, _, count = history.shape
    if actions.ndim == 4 and (batch not in (1, len(actions)) or not len(actions)):
        raise WorldModelError(f"each of the {batch} clips needs its own actions, but there are {len(actions)}")
    fits = actions.ndim == 4 and actions.shape[2:] == (count, dynamics.action_width)
    if fits:
        limits = {"centre": LARGEST_CHANGES[:2], "command": (1,)}.get(dynamics.action, LARGEST_CHANGES)
        moves = actions if dynamics.action == "command" else actions[..., -POSE:]
        fits = not (actions.isinf().any() or (moves.abs() > actions.new_tensor(limits)).any())
    if not fits:
        bounds = "run from -1 to 1" if dynamics.action == "command" else "stay within the image, which is 2 wide"
        raise WorldModelError(
            f"each clip's actions must have the shape (H, {count}, {dynamics.action_width}) and {bounds}"
        )
