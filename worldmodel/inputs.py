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


def as_clips(frames: Tensor | np.ndarray) -> Tensor:
    """Return RGB frames (B, T, H, W, 3), uint8 or floats from 0 to 1, as a tensor on the scale 0 to 255."""
    if not isinstance(frames, Tensor):
        frames = torch.from_numpy(np.require(frames, requirements=["C", "W", "E"]))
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


def one_clip(slots: Slots) -> Slots:
    """Return the slots (T, K) of one clip, which may come as a batch of one."""
    if len(slots.shape) == 3 and len(slots) == 1:
        slots = slots[0]
    if len(slots.shape) != 2 or not slots.visible.numel():
        raise WorldModelError(f"one clip's slots have the shape (T, K), not {tuple(slots.shape)}")
    return slots


def check_history(history: Slots, dynamics: Dynamics) -> None:
    """Refuse anything but slots (B, T, K) of the width that a dynamics model was made for."""
    if not isinstance(history, Slots) or len(history.shape) != 3 or not history.visible.numel():
        found = tuple(history.shape) if isinstance(history, Slots) else type(history).__name__
        raise WorldModelError(f"a history must be `Slots` of the shape (B, T, K), as from `encode`, not {found}")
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
    fits = actions.ndim == 4 and actions.shape[2:] == (count, dynamics.action_width) and batch in (1, len(actions))
    if fits:
        limits = {"centre": LARGEST_CHANGES[:2], "command": (1,)}.get(dynamics.action, LARGEST_CHANGES)
        moves = actions if dynamics.action == "command" else actions[..., -POSE:]
        fits = not (actions.isinf().any() or (moves.abs() > actions.new_tensor(limits)).any())
    if not fits:
        bounds = "run from -1 to 1" if dynamics.action == "command" else "stay within the image, which is 2 wide"
        raise WorldModelError(
            f"each clip's actions must have the shape (H, {count}, {dynamics.action_width}) and {bounds}"
        )
