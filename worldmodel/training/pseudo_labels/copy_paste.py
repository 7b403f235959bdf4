"""Copy-paste augmentation: objects cut out of some frames are pasted in heaps onto others, so their masks are known.

Video alone seldom says where one of two touching objects ends, or that a grey thing on a grey floor is no shadow.
The numbers in the calls to `rng` are the augmentation's ranges.

A pixel's owner is 0 for the background, a number below `CROWD` for one object, a number from `CROWD` up for a region
that may hold several, and `UNKNOWN` where it may be foreground or background.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from worldmodel.training.pseudo_labels.cutouts import Cutout
from worldmodel.training.pseudo_labels.photometric import camouflaged, recoloured, with_camera_effects

CROWD, UNKNOWN = 128, 255

SMALLEST_RADIUS, LARGEST_RADIUS = 0.02, 0.25  # Shares of the image's side.
TOUCHING_CHANCE = 0.75  # That an object is put against an earlier one,
NEIGHBOUR_COLOUR_CHANCE = 0.2  # and that it then takes that one's colour.
BACKGROUND_COLOUR_CHANCE = 0.15  # That any other takes the colour beneath it.
CAMOUFLAGE_CHANCE = 0.7
UPRIGHT_CHANCE = 0.5
EDGE_SIGMA = 0.8  # Pixels of a cut-out, by which its outline is smoothed.
SHADOW_SPARED = 0.7  # The share of a shadow that other objects do not catch.


class _Light(NamedTuple):
    """How all of one image's pasted objects cast shadows."""

    shift: np.ndarray  # (2,), in the object's radii
    blur: float  # In pixels.
    depth: float  # There are no shadows if this is not positive.


class _Pasted(NamedTuple):
    centre: np.ndarray  # (2,) x, y in pixels
    radius: float
    colour: np.ndarray  # (3,)


def copy_paste(
    rng: Generator, pixels: np.ndarray, owners: np.ndarray, cutouts: Sequence[Cutout], size: int, camouflage: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Paste objects onto a frame, each in front of those before it.

    Args:
        rng: The source of every random choice.
        pixels: The frame (S, S, 3).
        owners: Its pixels' owners (S, S).
        cutouts: The objects.
        size: The side of the result.
        camouflage: Whether most objects take the background's colour.

    Returns:
        The image (size, size, 3), and the owners (S, S), in which each pasted object has a new number.
    """
    image = cv2.resize(pixels, (size, size), interpolation=cv2.INTER_CUBIC).astype(np.float32)
    owners = owners.copy()
    zoom = size / len(owners) * np.exp(rng.uniform(-0.6, 0.4))
    light = _Light(shift=rng.normal(0, 0.6, 2), blur=rng.uniform(0.7, 7), depth=rng.uniform(-0.2, 0.6))
    first_number = int(owners[owners < CROWD].max(initial=0)) + 1

    pasted: list[_Pasted] = []
    for number, cutout in enumerate(cutouts, first_number):
        radius = cutout.radius * zoom * np.exp(rng.normal(0, 0.25))
        radius = float(np.clip(radius, SMALLEST_RADIUS * size, LARGEST_RADIUS * size))
        centre, colour = _place_and_colour(rng, radius, pasted, image)
        paint = recoloured(rng, cutout, colour)
        transform = _random_transform(rng, cutout, centre, radius)
        if camouflage and rng.random() < CAMOUFLAGE_CHANCE:
            paint = camouflaged(rng, cutout, background=np.median(image[::8, ::8], (0, 1)))
        pasted.append(_Pasted(centre, radius, paint[cutout.mask > 0].mean(0)))

        alpha = _alpha(cutout, transform, radius, size)
        if light.depth > 0:
            image *= 1 - _shadow(alpha, radius, light, owners)[..., None]
        paint = cv2.warpAffine(paint, transform, (size, size), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        image += alpha[..., None] * (paint - image)
        owners[cv2.resize(alpha, owners.shape, interpolation=cv2.INTER_AREA) > 0.5] = number
    return with_camera_effects(rng, image), owners


def _place_and_colour(
    rng: Generator, radius: float, pasted: Sequence[_Pasted], image: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The next object's centre, and the colour that it should be near, if any. Both favour the hard cases."""
    size = len(image)
    centre = rng.uniform(0.05, 0.95, 2) * size
    if pasted and rng.random() < TOUCHING_CHANCE:
        neighbour = pasted[int(rng.integers(len(pasted)))]
        direction = np.exp(1j * rng.uniform(0, 2 * np.pi))
        step = direction * rng.uniform(0.55, 1.1) * (radius + neighbour.radius)
        centre = np.add(neighbour.centre, (step.real, step.imag))
        if rng.random() < NEIGHBOUR_COLOUR_CHANCE:
            return centre, neighbour.colour
    if rng.random() < BACKGROUND_COLOUR_CHANCE:
        x, y = centre.clip(0, size - 1).astype(int)
        return centre, image[y, x] + 5
    return centre, None


def _random_transform(rng: Generator, cutout: Cutout, centre: np.ndarray, radius: float) -> np.ndarray:
    """An affine map (2, 3) that turns, mirrors and stretches a cut-out, and gives it this centre and radius."""
    angle = rng.normal(0, 0.1) if rng.random() < UPRIGHT_CHANCE else rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    mirror = [rng.choice([-1, 1]), 1]
    stretch = np.exp(rng.normal(0, 0.12, 2))
    linear = rotation * mirror * stretch * radius / cutout.radius
    return np.column_stack([linear, centre - linear @ cutout.mask.shape[::-1] / 2])


def _alpha(cutout: Cutout, transform: np.ndarray, radius: float, size: int) -> np.ndarray:
    """The pasted object's opacity (size, size), with a smooth edge that is as sharp at any zoom."""
    smooth = cv2.GaussianBlur(cutout.mask.astype(np.float32), (0, 0), EDGE_SIGMA)
    outline = cv2.warpAffine(smooth, transform, (size, size))
    sharpened = (outline - 0.5) * 2 * radius / cutout.radius + 0.5
    return sharpened.clip(0, 1) * (outline > 0.1)


def _shadow(alpha: np.ndarray, radius: float, light: _Light, owners: np.ndarray) -> np.ndarray:
    """The share (size, size) of the light that an object of this opacity takes from each pixel."""
    shifted = cv2.warpAffine(alpha, np.column_stack([np.eye(2), light.shift * radius]), alpha.shape)
    on_objects = cv2.resize((owners > 0).astype(np.float32), alpha.shape)
    return light.depth * (1 - SHADOW_SPARED * on_objects) * cv2.GaussianBlur(shifted, (0, 0), light.blur)
