"""Random changes of colour for copy-paste augmentation: to one cut-out, and to the finished image.

The numbers in the calls to `rng` are the augmentation's ranges.
"""

import cv2
import numpy as np
from numpy.random import Generator

from worldmodel.training.pseudo_labels.cutouts import Cutout

LUMA = np.array([0.3, 0.59, 0.11], np.float32)
BLACK_LEVEL = 8  # Of 255. It is added before brightnesses are divided, so that black has shading too.
DARK_PRINT_CHANCE = 0.25
TINT_CHANCE = 0.3
SHARPENING_SIGMA = 1.2  # Pixels.


def recoloured(rng: Generator, cutout: Cutout, like: np.ndarray | None) -> np.ndarray:
    """A cut-out's pixels (h, w, 3), as floats, in other colours; with `like` (3,), near that colour."""
    pixels = cutout.pixels[..., rng.permutation(3)].astype(np.float32)
    if like is None:
        return pixels * np.exp(rng.normal(0, 0.2))
    grey = (pixels @ LUMA)[..., None]
    saturation = rng.uniform(0, 0.5)
    faded = grey + saturation * (pixels - grey) + BLACK_LEVEL
    exposure = np.exp(rng.normal(0, 0.25))
    return faded * like * exposure / faded[cutout.mask > 0].mean(0)


def camouflaged(rng: Generator, cutout: Cutout, background: np.ndarray) -> np.ndarray:
    """A cut-out's pixels in the background's colour (3,) and mostly darker. Only shading tells it from a shadow."""
    grey = cutout.pixels @ LUMA + BLACK_LEVEL
    shading = (grey / grey[cutout.mask > 0].mean()) ** rng.uniform(0.5, 1.5)
    brightness = rng.uniform(0.25, 1.1)
    tint = rng.normal(1, 0.02, 3)
    return shading[..., None] * (background + 3) * brightness * tint


def printed(rng: Generator, cutout: Cutout, frame: np.ndarray) -> Cutout:
    """The same shape, larger, with part of a frame (S, S, 3) printed on it. So no texture says "not an object"."""
    size = (np.array(cutout.mask.shape[::-1]) * rng.uniform(1, 1.6)).astype(int).tolist()
    mask = cv2.resize(cutout.mask.astype(np.float32), size) > 0.5
    grey = cv2.resize(cutout.pixels, size) @ LUMA + BLACK_LEVEL

    side = int(len(frame) * rng.uniform(0.3, 0.9))
    top, left = rng.integers(len(frame) - side, size=2)
    crop = cv2.resize(frame[top : top + side, left : left + side], size, interpolation=cv2.INTER_AREA)
    mean = crop.mean((0, 1))
    texture = (crop - mean) * rng.uniform(1, 2) + mean

    shading = (grey / grey.mean()) ** rng.uniform(0.2, 0.8)
    if rng.random() < DARK_PRINT_CHANCE:
        shading = shading * rng.uniform(0.15, 0.4)
    return Cutout((texture * shading[..., None]).clip(0, 255).astype(np.uint8), mask.astype(np.uint8))


def with_camera_effects(rng: Generator, image: np.ndarray) -> np.ndarray:
    """A float image (H, W, 3) as uint8, under one light, lens and codec for the frame and all that is pasted on it."""
    image = image.clip(0, 255) / 255
    if rng.random() < TINT_CHANCE:
        grey = (image @ LUMA)[..., None]
        saturation = rng.uniform(0.3, 1)
        tint = np.exp(rng.normal(0, 0.35, 3)).clip(0.3, 1.2)
        image = (grey + saturation * (image - grey)) * tint

    gamma = np.exp(rng.normal(0, 0.2))
    image = image**gamma
    sharpening = rng.uniform(-0.3, 1.5)
    image = image + sharpening * (image - cv2.GaussianBlur(image, (0, 0), SHARPENING_SIGMA))
    noise = rng.uniform(0, 0.015) * rng.standard_normal(image.shape, np.float32)
    image = (255 * (image + noise)).clip(0, 255).astype(np.uint8)

    quality = int(rng.integers(70, 101))
    _, encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
