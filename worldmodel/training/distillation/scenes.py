"""Copy-paste augmentation of play: labelled frames from another camera and in another light, with objects added.

Pasted objects touch others and pass under the body, where the video model's own masks are not to be trusted. Their
whole shapes are known, so the network learns where a partly hidden object's centre is.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from worldmodel.perception.encoders.embodied.network import BODY, EFFECTOR, OBJECT
from worldmodel.training.distillation.teacher import UNKNOWN, TaughtFrame

CROP = 112  # The side of a training image.
MOST_THINGS = 24  # In one, the background included.
PASTES = (3, 8)
GROUP = 4  # Images that share a light and a set of objects, so that each object is seen several times.
OBJECTS_PER_GROUP = 8
NO_IDENTITY = -1
RECOGNISABLE = 0.5  # The share of an object that must show for it to be told from others.

ZOOM, STRETCH, ROLL = 0.15, 0.1, 0.15  # Of the camera: logarithms of its scales, and radians.
BESIDE, UNDER_BODY = 0.4, 0.3  # The chances that an object is pasted against another thing, and under the body.
EFFECTOR_FAVOUR = 3  # How much more often that thing is the effector.
NEAREST_TO_OBJECT, NEAREST_TO_EFFECTOR = 0.55, 0.25  # As shares of the distance at which two outlines meet.
LEAST_CONTRAST = 18  # Out of 255, between a pasted object and what it covers.
DIMMEST, BRIGHTEST, TINT = 0.5, 1.25, 0.07
LIGHT_DRIFT = 0.07  # Between the images of a group, and between the objects of an image.
MOST_NOISE = 14
SHADOW_CHANCE = 0.5
MOST_BARS = 2
BAR_WIDTH = (0.7, 1.6)  # In radii of the object that it crosses.
BODY_SAMPLES = 8  # Colours per frame.
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class Thing(NamedTuple):
    """An object or the effector, in pixels."""

    centre: np.ndarray  # x, y
    radius: float  # Root mean square.
    area: int
    identity: int


class Sprite(NamedTuple):
    """An object that was cut out of a frame."""

    pixels: np.ndarray  # (h, w, 4) float32: RGB and opacity
    thing: Thing


def _measure(mask: np.ndarray, identity: int) -> Thing:
    points = np.argwhere(mask)[:, ::-1]
    return Thing(points.mean(0), float(np.sqrt(points.var(0).sum() + 1 / 6)), len(points), identity)


def _cut_out(frame: TaughtFrame, number: int) -> Sprite:
    """The outline fades inwards, so that little of the old background comes along."""
    mask = (frame.things == number).astype(np.uint8)
    x, y, width, height = cv2.boundingRect(mask)
    box = np.s_[y : y + height, x : x + width]
    padding = ((2, 2), (2, 2))
    mask = np.pad(mask[box], padding)
    opacity = (2 * cv2.blur(mask.astype(np.float32), (3, 3)) - 0.9).clip(0, 1)
    pixels = np.dstack([np.pad(frame.image[box], (*padding, (0, 0)), "edge"), opacity]).astype(np.float32)
    return Sprite(pixels, _measure(mask > 0, int(frame.identities[number])))


def _body_colours(frame: TaughtFrame) -> np.ndarray:
    """A few colours (N, 3) of the body's parts other than the effector."""
    colours = frame.image[frame.classes == BODY]
    return colours[:: len(colours) // BODY_SAMPLES + 1]


def _linear_map(rng: Generator, angle: float, zoom: float) -> np.ndarray:
    """A turn by `angle`, and then a random scale along each axis."""
    scales = np.exp(rng.uniform(-zoom, zoom) + rng.uniform(-STRETCH, STRETCH, 2))
    return scales[:, None] * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def _affine(linear: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The map (2, 3) with this linear part that takes the point `source` to `target`."""
    return np.column_stack([linear, target - linear @ source])


def _moved(thing: Thing, transform: np.ndarray) -> Thing:
    area_scale = abs(np.linalg.det(transform[:, :2]))
    centre = transform[:, :2] @ thing.centre + transform[:, 2]
    return Thing(centre, thing.radius * area_scale**0.5, round(thing.area * area_scale), thing.identity)


class _Canvas:
    """One training image while it is being made: a crop of a frame, mostly near the effector."""

    def __init__(self, rng: Generator, frame: TaughtFrame, things: dict[int, Thing]) -> None:
        self.rng = rng
        middle = rng.uniform(0.2, 0.8, 2) * len(frame.image)
        effectors = [thing.centre for thing in things.values() if thing.identity == NO_IDENTITY]
        if effectors and rng.random() < 0.6:
            middle = effectors[0] + rng.uniform(-0.35, 0.35, 2) * CROP
        transform = _affine(_linear_map(rng, rng.uniform(-ROLL, ROLL), ZOOM), middle, np.full(2, CROP / 2))

        size = (CROP, CROP)
        self.image = cv2.warpAffine(frame.image, transform, size, borderMode=cv2.BORDER_REPLICATE).astype(np.float32)
        self.classes = cv2.warpAffine(frame.classes, transform, size, flags=cv2.INTER_NEAREST, borderValue=UNKNOWN)
        numbers = cv2.warpAffine(frame.things, transform, size, flags=cv2.INTER_NEAREST)
        shown = np.unique(numbers[numbers > 0])[: MOST_THINGS - PASTES[1] - 1].tolist()
        renumbering = np.zeros(256, np.uint8)
        renumbering[shown] = 1 + np.arange(len(shown))
        self.numbers = renumbering.take(numbers.astype(int))
        self.things = [_moved(things[number], transform) for number in shown]

    def _place(self, radius: float) -> np.ndarray:
        rng = self.rng
        choice = rng.random()
        if choice < BESIDE and self.things:
            chances = np.array([EFFECTOR_FAVOUR if thing.identity == NO_IDENTITY else 1 for thing in self.things])
            other = self.things[rng.choice(len(chances), p=chances / chances.sum())]
            angle = rng.uniform(0, 2 * np.pi)
            nearest = NEAREST_TO_EFFECTOR if other.identity == NO_IDENTITY else NEAREST_TO_OBJECT
            distance = 2**0.5 * (radius + other.radius) * rng.uniform(nearest, 1.05)
            return other.centre + distance * np.array([np.cos(angle), np.sin(angle)])
        if choice > 1 - UNDER_BODY and len(body := np.argwhere((self.classes == BODY) | (self.classes == EFFECTOR))):
            return body[rng.integers(len(body)), ::-1] + radius * rng.standard_normal(2)
        return rng.uniform(0, CROP, 2)

    def paste(self, sprite: Sprite, light_direction: np.ndarray) -> None:
        """Add an object, turned at random, unless it would bury another or could not be seen."""
        rng = self.rng
        centre = self._place(sprite.thing.radius)
        objects = (thing for thing in self.things if thing.identity != NO_IDENTITY)
        if any(np.hypot(*(centre - other.centre)) < 0.75 * (sprite.thing.radius + other.radius) for other in objects):
            return
        transform = _affine(_linear_map(rng, rng.uniform(-np.pi, np.pi), ZOOM), sprite.thing.centre, centre)
        reach = max(sprite.pixels.shape[:2])
        (left, top), (right, bottom) = np.clip([centre - reach, centre + reach], 0, CROP).astype(int)
        if min(right - left, bottom - top) < 2:
            return

        box = np.s_[top:bottom, left:right]
        in_box = transform - np.array([[0, 0, left], [0, 0, top]])
        layer = cv2.warpAffine(sprite.pixels, in_box, (right - left, bottom - top))
        image, classes = self.image[box], self.classes[box]
        in_front = (classes == BODY) | ((classes == EFFECTOR) & (rng.random() < 0.75))
        in_front = cv2.erode(in_front.view(np.uint8), CROSS) > 0  # The video model's masks are a little generous.
        opacity = layer[..., 3] * ~in_front
        covered = opacity > 0.3
        if not covered.any() or np.abs(layer[covered, :3] - image[covered]).max(-1).mean() < LEAST_CONTRAST:
            return

        if rng.random() < SHADOW_CHANCE:
            shift = np.column_stack([np.eye(2), sprite.thing.radius * light_direction])
            shadow = cv2.warpAffine(np.ascontiguousarray(layer[..., 3]), shift, (right - left, bottom - top))
            image *= 1 - (rng.uniform(0.2, 0.5) * shadow * ~in_front)[..., None]
        image += opacity[..., None] * (layer[..., :3] * rng.normal(1, LIGHT_DRIFT) - image)
        self.things.append(_moved(sprite.thing, transform))
        classes[covered] = OBJECT
        self.numbers[box][covered] = len(self.things)

    def cross(self, colour: np.ndarray) -> None:
        """Draw a bar of the body's colour across an object. Unlike the real body's, its outline is known exactly."""
        rng = self.rng
        objects = [thing for thing in self.things if thing.identity != NO_IDENTITY]
        if not objects:
            return
        crossed = objects[rng.integers(len(objects))]
        angle = rng.uniform(0, np.pi)
        direction = np.array([np.cos(angle), np.sin(angle)])
        point = crossed.centre + 0.7 * crossed.radius * rng.standard_normal(2)
        start, end = ((point + sign * CROP * direction).astype(int).tolist() for sign in (-1, 1))
        width = max(2, round(crossed.radius * rng.uniform(*BAR_WIDTH)))

        opacity = cv2.blur(cv2.line(np.zeros((CROP, CROP), np.float32), start, end, (1,), width), (3, 3))
        opacity *= self.classes != EFFECTOR
        side = np.roll(opacity, rng.integers(-2, 3, 2), (0, 1))  # One edge is in shade, as a solid's would be.
        self.image += opacity[..., None] * ((0.65 + 0.35 * side[..., None]) * colour.astype(np.float32) - self.image)
        self.classes[opacity > 0.5] = BODY
        self.numbers[opacity > 0.5] = 0

    def photograph(self, light: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the uint8 image under a light (3,), perhaps in a long shadow, with blur and some of this noise."""
        rng = self.rng
        image = self.image * (light * rng.normal(1, LIGHT_DRIFT)).astype(np.float32)
        if rng.random() < SHADOW_CHANCE / 2:
            shade = np.ones((CROP, CROP), np.float32)
            start, end = rng.integers(CROP, size=(2, 2)).tolist()
            cv2.line(shade, start, end, rng.uniform(0.5, 0.85), int(rng.integers(4, 20)))
            image *= cv2.blur(shade, (3, 3))[..., None]
        if rng.random() < 0.3:
            image = cv2.GaussianBlur(image, (3, 3), rng.uniform(0.3, 0.9))
        return (image + np.float32(MOST_NOISE * rng.random() ** 3) * noise).clip(0, 255).astype(np.uint8)

    def table(self) -> np.ndarray:
        """Return a row (MOST_THINGS, 4) for each number: centre and log radius in the slots' units, and identity."""
        table = np.full((MOST_THINGS, 4), NO_IDENTITY, np.float32)
        areas = np.bincount(self.numbers.ravel(), minlength=MOST_THINGS)
        for number, thing in enumerate(self.things, 1):
            identity = thing.identity if areas[number] > RECOGNISABLE * thing.area else NO_IDENTITY
            table[number] = *((thing.centre + 0.5) * 2 / CROP - 1), np.log(thing.radius * 2 / CROP), identity
        return table


class SceneSampler:
    """Draws batches of augmented crops from labelled frames, of which some must show an object."""

    def __init__(self, frames: Sequence[TaughtFrame]) -> None:
        self.frames = frames
        self.things: list[dict[int, Thing]] = []
        sprites: dict[int, list[Sprite]] = {}
        for frame in frames:
            numbers = np.unique(frame.things)[1:].tolist()
            self.things.append({k: _measure(frame.things == k, int(frame.identities[k])) for k in numbers})
            for number in numbers:
                if frame.identities[number] != NO_IDENTITY:
                    sprites.setdefault(frame.identities[number], []).append(_cut_out(frame, number))
        self.sprites = list(sprites.values())  # Each object's, from several frames.
        self._body_colours = np.concatenate([_body_colours(frame) for frame in frames])
        self._noise = np.random.default_rng(0).standard_normal((2 * CROP, 2 * CROP, 3), np.float32)

    def _example(self, rng: Generator, objects: np.ndarray, light: np.ndarray) -> tuple[np.ndarray, ...]:
        index = int(rng.integers(len(self.frames)))
        canvas = _Canvas(rng, self.frames[index], self.things[index])
        light_direction = rng.uniform(-1, 1, 2)
        for chosen in rng.choice(objects, rng.integers(*PASTES)):
            views = self.sprites[chosen]
            canvas.paste(views[rng.integers(len(views))], light_direction)
        for _ in range(rng.integers(MOST_BARS + 1) if len(self._body_colours) else 0):
            canvas.cross(rng.choice(self._body_colours))
        top, left = rng.integers(CROP, size=2)
        image = canvas.photograph(light, self._noise[top : top + CROP, left : left + CROP])
        return image, canvas.classes, canvas.numbers, canvas.table()

    def __call__(self, rng: Generator, size: int) -> list[Tensor]:
        """Return images (B, S, S, 3), each pixel's class and number (B, S, S), and each number's row (B, M, 4)."""
        examples = []
        for first in range(0, size, GROUP):
            objects = rng.integers(len(self.sprites), size=OBJECTS_PER_GROUP)
            light = min(1.0, rng.uniform(DIMMEST, 2 - DIMMEST)) * rng.uniform(1, BRIGHTEST) * rng.normal(1, TINT, 3)
            examples += [self._example(rng, objects, light) for _ in range(min(GROUP, size - first))]
        return [torch.from_numpy(np.stack(part)) for part in zip(*examples, strict=True)]
