"""Pseudo-labels for an agent's play. The video model finds the things in short clips, and motion says what each is.

    object     a thing that rests, clear of all that moves
    body       a thing that moves on nearly every step; or a mount, which rests against such things in clip after clip
    effector   the part of the body whose steps follow the commands by one linear law in all clips

Any other thing is left unlabelled.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch

from worldmodel.control.adapters.linear import fit_law, follows_commands, law_inputs
from worldmodel.data.store import Store
from worldmodel.perception.encoders.base import SlotEncoder
from worldmodel.perception.encoders.embodied.network import BACKGROUND, BODY, EFFECTOR, OBJECT
from worldmodel.streaming import enlarge
from worldmodel.training.experience import observe_episode

UNKNOWN = 255  # In place of a class.
CHANGED = 254  # Background according to the video model, but it has changed: a shadow, or a part of the body.
CHANGE = 22  # Of a slightly blurred pixel, out of 255.
MOVING = 0.008  # A centre's step, in image half-widths, that is more than the video model's noise.
MOSTLY = 0.7  # Of a clip's steps.
FOLLOWS = 0.35  # The effector's steps miss the law by less than this share of their length.
REFITS = 8
SAME_LOOK, SAME_PLACE = 40, 0.2  # Between mean colours, out of 255; between centres, in image half-widths.
RECURRING = 0.25  # The share of the frames in which a mount is found alike.
TOUCH = np.ones((7, 7), np.uint8)


class TaughtFrame(NamedTuple):
    """A frame with its pseudo-labels."""

    image: np.ndarray  # (S, S, 3)
    classes: np.ndarray  # (S, S) uint8
    things: np.ndarray  # (S, S) uint8: a number for each labelled object and the effector; 0 elsewhere
    identities: np.ndarray  # (K,), by that number: equal for the same object in different frames; -1 for the effector


def track_clip(teacher: SlotEncoder, frames: np.ndarray, commands: np.ndarray) -> dict[str, np.ndarray]:
    """Return what a cache of clips holds of one: its frames (T, S, S, 3) and commands, and the teacher's slots."""
    seen = observe_episode(teacher, frames)
    size = frames.shape[1]
    centres = seen.slots.centres.where((seen.slots.visible & seen.is_object)[..., None], torch.nan)
    masks = np.stack([enlarge(mask, size, size) for mask in seen.masks.numpy()])
    return {"commands": commands, "centres": centres.numpy(), "masks": masks, "frames": frames}


def _moving_slots(centres: np.ndarray) -> np.ndarray:
    """The slots (K,) that move on most of a clip's steps, given centres (T, K, 2) with NaN where they do not show."""
    moving_steps = (np.linalg.norm(np.diff(centres, axis=0), axis=-1) > MOVING).sum(0)
    return moving_steps > max(1, MOSTLY * (len(centres) - 1))


class _Path(NamedTuple):
    """A moving slot's steps (N, 2), and the inputs (N, I) from which a linear law should give them."""

    inputs: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, centres: np.ndarray, commands: np.ndarray) -> "_Path":
        """The first step's past is not known. The last step is no input, as it explains any smooth motion."""
        inputs = np.delete(law_inputs(commands, centres), [-3, -2], axis=1)
        return cls(inputs[1:], np.diff(centres, axis=0)[1:])

    def miss(self, law: np.ndarray) -> float:
        """The law's error, as a share of the steps' length."""
        return float(np.abs(self.inputs @ law - self.steps).sum() / np.abs(self.steps).sum())


def find_effectors(centres: Sequence[np.ndarray], commands: Sequence[np.ndarray]) -> list[int | None]:
    """Find the slot of each clip that follows the commands, or None where none does.

    Starting from all that moves, fitting one law alternates with choosing each clip's slot that fits it best.
    """
    clips = []
    for own_centres, own_commands in zip(centres, commands, strict=True):
        slots = np.flatnonzero(_moving_slots(own_centres) & np.isfinite(own_centres).all((0, 2)))
        clips.append({int(slot): _Path.of(own_centres[:, slot], own_commands) for slot in slots})

    paths = [path for clip in clips for path in clip.values()]
    if not paths:
        return [None] * len(clips)
    for _ in range(REFITS):
        law = fit_law(*map(np.concatenate, zip(*paths, strict=True)))[0]
        misses = [{slot: path.miss(law) for slot, path in clip.items()} for clip in clips]
        best = [min(own, key=own.__getitem__, default=None) for own in misses]
        paths = [clip[slot] for clip, slot in zip(clips, best, strict=True) if slot is not None]
    inputs, steps = map(np.concatenate, zip(*paths, strict=True))
    if not follows_commands(inputs, steps, command_columns=2 * commands[0].shape[1]):  # It moves of its own accord.
        return [None] * len(clips)
    return [slot if slot is not None and own[slot] < FOLLOWS else None for own, slot in zip(misses, best, strict=True)]


def _changed(frames: np.ndarray, index: int) -> np.ndarray:
    """The pixels (S, S) of one frame that differ from most other frames of its clip."""
    blurred = [cv2.blur(frame, (3, 3)) for frame in frames]
    alike = [
        cv2.inRange(cv2.absdiff(other, blurred[index]), np.zeros(3), np.full(3, float(CHANGE))) for other in blurred
    ]
    return np.count_nonzero(alike, axis=0) < len(frames) / 2


class _Resting(NamedTuple):
    """A thing that does not move in its clip."""

    slot: int
    colour: np.ndarray
    centre: np.ndarray
    touches_motion: bool
    is_clear: bool  # Nothing touches or crosses it, so its mask is to be trusted.


class _Survey:
    """One frame of a clip, with what motion says about each of its slots."""

    def __init__(self, store: Store, clip: str, index: int, effector: int) -> None:
        frames = store.read(clip, "frames")
        centres = store.read(clip, "centres")
        self.image = np.array(frames[index])
        masks = store.read(clip, "masks")
        self.mask = np.array(masks[index])
        self.effector = effector
        self.changed = _changed(frames, index)
        self.moving = _moving_slots(centres)
        self.ever_occupied = ((masks > 0) & ~self.moving[masks]).any(0)  # By something that does not keep moving.
        shown = np.isin(np.arange(len(self.moving)), self.mask) & np.isfinite(centres[index, :, 0])
        self.resting = [self._measure(int(slot), centres[index, slot]) for slot in np.flatnonzero(shown & ~self.moving)]

    def _measure(self, slot: int, centre: np.ndarray) -> _Resting:
        own = self.mask == slot
        surroundings = (cv2.dilate(own.view(np.uint8), TOUCH) > 0) & ~own
        neighbours = self.mask[surroundings]
        touches_motion = bool(self.moving[neighbours].any() or self.changed[own | surroundings].any())
        is_clear = not touches_motion and not neighbours.any()
        return _Resting(slot, np.median(self.image[own], 0), centre, touches_motion, is_clear)

    def labelled(self, mounts: np.ndarray, first_identity: int) -> TaughtFrame:
        """`mounts` says which of the resting things are parts of the body."""
        class_of_slot = np.full(len(self.moving), UNKNOWN, np.uint8)
        identities = first_identity + np.arange(len(self.moving))
        for thing, is_mount in zip(self.resting, mounts, strict=True):
            class_of_slot[thing.slot] = BODY if is_mount else OBJECT if thing.is_clear else UNKNOWN
        class_of_slot[self.moving] = BODY
        class_of_slot[self.effector] = EFFECTOR
        identities[self.effector] = -1

        background = np.where(self.changed, CHANGED, BACKGROUND).astype(np.uint8)
        classes = np.where(self.mask > 0, class_of_slot[self.mask], background)
        # The video model often misses an object that the body crosses, or takes it for part of the body.
        doubtful = (self.ever_occupied & (self.mask == 0)) | (self.moving[self.mask] & ~self.changed)
        classes[doubtful & (classes != EFFECTOR)] = UNKNOWN
        things = self.mask * ((classes == OBJECT) | (classes == EFFECTOR))
        return TaughtFrame(self.image, classes, things, identities)


def _mounts(surveys: Sequence[_Survey]) -> list[np.ndarray]:
    """For each frame, which of its resting things recur, alike and in one place, and mostly against what moves."""
    things = [thing for survey in surveys for thing in survey.resting]
    colours = np.array([thing.colour for thing in things]).reshape(-1, 3)
    centres = np.array([thing.centre for thing in things]).reshape(-1, 2)
    touches_motion = np.array([thing.touches_motion for thing in things], bool)
    is_mount = np.zeros(len(things), bool)
    for index, thing in enumerate(things):
        alike = np.abs(colours - thing.colour).max(1) < SAME_LOOK
        peers = alike & (np.linalg.norm(centres - thing.centre, axis=1) < SAME_PLACE)
        is_mount[index] = peers.sum() > RECURRING * len(surveys) and touches_motion[peers].mean() > 0.5
    return np.split(is_mount, np.cumsum([len(survey.resting) for survey in surveys])[:-1])


def taught_frames(store: Store, per_clip: int) -> tuple[list[TaughtFrame], float]:
    """Label some frames of each clip in a cache. Also returns the share of clips that have an effector."""
    clips = store.clips()
    centres = [np.array(store.read(clip, "centres")) for clip in clips]
    effectors = find_effectors(centres, [np.array(store.read(clip, "commands")) for clip in clips])

    # A clip with no effector is left out: its body may be stuck, and would then pass for objects.
    usable = {number: effector for number, effector in enumerate(effectors) if effector is not None}
    surveys, clip_numbers = [], []
    for number, effector in usable.items():
        clip = clips[number]
        # The first frame is left out, as the video model's slots merge on the second.
        for index in np.unique(np.linspace(1, store.length(clip) - 1, per_clip).astype(int)):
            surveys.append(_Survey(store, clip, int(index), effector))
            clip_numbers.append(number)
    labelled = zip(surveys, _mounts(surveys), clip_numbers, strict=True)
    frames = [survey.labelled(mounts, first_identity=256 * number) for survey, mounts, number in labelled]
    return frames, len(usable) / len(clips)
