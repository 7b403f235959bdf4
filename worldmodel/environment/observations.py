"""Finding the camera's image and the goal image in an observation, whichever convention it follows.

Nested entries are named by their path, such as `images/front`. An observation that is a plain array is named `pixels`.
One frame of a stack is named by its index, such as `pixels/-1`.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium.spaces import Space

from worldmodel.environment.pixels import RGB, as_pixels, is_image, split_frames, to_rgb
from worldmodel.errors import WorldModelError

PIXELS = "pixels"
GOALS = ("goal", "desired_goal")  # These come before any other entry with "goal" in its name.
HOW_TO_PICK = "with --camera, or `camera=` in Python"


class NoCameraError(WorldModelError):
    """An observation holds no image."""


def entries(observation: Any) -> dict[str, Any]:
    """Return the leaves of an observation, of an `info` or of an observation space, by their paths."""
    return {"/".join(path) or PIXELS: leaf for path, leaf in _leaves(observation, ())}


def _leaves(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    children = getattr(value, "spaces", None) if isinstance(value, Space) else value
    if isinstance(children, tuple):
        children = dict(enumerate(children))
    if isinstance(children, Mapping):
        for key, child in children.items():
            yield from _leaves(child, (*path, str(key)))
    else:
        yield path, value


def _images(observation: Any) -> dict[str, np.ndarray]:
    """The entries that have the shape of images."""
    arrays = {name: as_pixels(value) for name, value in entries(observation).items()}
    return {name: array for name, array in arrays.items() if array is not None}


def _words(name: str) -> set[str]:
    return set(re.split(r"[\W_]+", name.lower()))


def _is_goal(name: str) -> bool:
    """Whether an entry holds the goal. Gymnasium-Robotics' `achieved_goal` does not: it is the present state."""
    words = _words(name)
    return "goal" in words and "achieved" not in words


def goal_images(observation: Any) -> dict[str, np.ndarray]:
    """Return the entries of an observation or an `info` that are goal images, by name and in their own layout."""
    return _images({name: value for name, value in entries(observation).items() if _is_goal(name)})


def _has_colour(array: np.ndarray) -> bool:
    return split_frames(array).shape[-1] == RGB


def _preferred(images: dict[str, np.ndarray], *preferences: list[str]) -> list[str]:
    """The names of the images, narrowed by each preference in turn unless it would leave none."""
    names = list(images)
    for preference in preferences:
        names = [name for name in names if name in preference] or names
    return names


def _choose_camera(images: dict[str, np.ndarray]) -> str:
    """The entry named `pixels`, or else the only image. Depth maps and masks give way to images in colour."""
    cameras = {name: array for name, array in images.items() if not _is_goal(name)}
    in_colour = [name for name, array in cameras.items() if _has_colour(array)]
    observed = [name for name in cameras if "achieved" not in _words(name)]
    names = _preferred(cameras, [PIXELS], in_colour, observed)
    if not names:
        raise NoCameraError("an observation must be an image, or hold one, such as {'pixels': image}")
    if len(names) > 1:
        raise WorldModelError(f"there are several cameras ({', '.join(names)}); pick one {HOW_TO_PICK}")
    return names[0]


def _pick(frames: np.ndarray, index: int, name: str) -> np.ndarray:
    if not -len(frames) <= index < len(frames):
        raise WorldModelError(f"'{name}' holds {len(frames)} images, so it has none with the index {index}")
    return frames[index]


class ObservationReader:
    """Reads the observations of one episode, in order, as uint8 RGB images (H, W, 3).

    Images may be channels-first, grey, RGBA or float, and arrays or tensors. Of a stack it reads the newest frame.

    Args:
        camera: The name of the image to read, where there are several.
        space: The observation space. It is needed only for values that are neither 0 to 1 nor whole numbers to 255.
        stack_size: The number of frames, if the observations are known to be a stack with the newest frame last.

    Attributes:
        camera: The name of the entry that is read. The first observation settles it.
        in_colour: Whether the last image that was read had colour channels.
    """

    def __init__(
        self, camera: str | None = None, space: Space[Any] | None = None, stack_size: int | None = None
    ) -> None:
        self.camera = camera
        self.in_colour = True
        self._spaces = entries(space)
        self._stack_size = stack_size
        self._picked: int | None = None  # The index of the frame that `camera` named.
        self._newest: int | None = -1 if stack_size else None  # Which end of a stack is new, once that has shown.
        self._last_frame: np.ndarray | None = None

    def image(self, observation: Any) -> np.ndarray:
        """Return what the camera shows.

        Raises:
            WorldModelError: If it is not clear which image is meant, or what its values stand for.
        """
        images = _images(observation)
        self.camera = name = self._find_camera(images)
        frames = split_frames(images[name], self._stack_size)
        frame = self._newest_frame(frames, name) if self._picked is None else _pick(frames, self._picked, name)
        self.in_colour = frame.shape[-1] == RGB
        return to_rgb(frame, f"the image '{name}'", self._spaces.get(name))

    def goal(self, observation: Any) -> np.ndarray | None:
        """Return the goal image that an observation or an `info` holds for this camera, or None if it has none."""
        goals = goal_images(observation)
        if not goals:
            return None
        camera_words = _words((self.camera or PIXELS).rpartition("/")[2])
        of_this_camera = [name for name in goals if camera_words <= _words(name)]
        in_colour = [name for name, array in goals.items() if _has_colour(array)]
        names = _preferred(goals, in_colour, of_this_camera, list(GOALS))
        if len(names) > 1:
            raise WorldModelError(f"there are several goal images ({', '.join(names)}); name the one to use 'goal'")
        return self.goal_image(goals[names[0]], names[0])

    def goal_image(self, value: Any, name: str = "goal") -> np.ndarray:
        """Convert one goal image. Unless it has a space of its own, it is taken to be laid out like the camera's."""
        if is_image(value):
            return value.copy()
        array = as_pixels(value)
        if array is None:
            raise WorldModelError(f"the goal image '{name}' must have a shape such as (H, W, 3) or (3, H, W)")
        frames = split_frames(array, None if self.in_colour else self._stack_size)
        if self._picked is not None and len(frames) > 1:
            frame = _pick(frames, self._picked, name)
        else:
            frame = frames[self._newest_end(frames, name) if self._newest is None else self._newest]
        space = self._spaces.get(name, self._spaces.get(self.camera or PIXELS))
        return to_rgb(frame, f"the goal image '{name}'", space)

    def _find_camera(self, images: dict[str, np.ndarray]) -> str:
        """The entry to read. A frame's index at the end of the camera's name is split off and remembered."""
        if self.camera is None:
            return _choose_camera(images)
        if self.camera in images:
            return self.camera
        name, _, index = self.camera.rpartition("/")
        if name in images and re.fullmatch(r"-?\d+", index):
            self._picked = int(index)
            return name
        raise WorldModelError(f"there is no camera '{self.camera}'; the images are: {', '.join(images) or 'none'}")

    def _newest_frame(self, frames: np.ndarray, name: str) -> np.ndarray:
        """Stacks are ordered both ways round. The first observation whose ends differ shows which way this one is."""
        if len(frames) == 1:
            return frames[0]
        if self._newest is None:
            end = self._newest_end(frames, name)
            self._last_frame = frames[end].copy()
            if np.array_equal(frames[0], frames[-1]):
                return frames[end]
            self._newest = end
        return frames[self._newest]

    def _newest_end(self, frames: np.ndarray, name: str) -> int:
        """Return -1 or 0. Until something moves, a stack's older frames are blank or repeat the last frame read.

        Several cameras in one array have the same shape as a stack, but never pass this test.
        """
        for end, older in ((-1, frames[:-1]), (0, frames[1:])):
            earlier = frames[end] if self._last_frame is None else self._last_frame
            if all(np.array_equal(frame, earlier) or frame.min() == frame.max() for frame in older):
                return end
        if (frames == frames[0]).all():
            return -1
        raise WorldModelError(
            f"'{name}' holds {len(frames)} different images, which may be cameras or a frame stack; "
            f"pick one, such as {name}/0 or {name}/-1, {HOW_TO_PICK}"
        )
