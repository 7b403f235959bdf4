"""What random textures are made of: colours, noise and crops of public-domain photographs.

Colours and images are float RGB, nominally from 0 to 1.
"""

import colorsys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

PHOTOS = Path(__file__).parent / "photos"
GROUND_PHOTOS = ("brick", "grass", "gravel", "tissue")
PICTURE_PHOTOS = ("astronaut", "cat", "coffee", "coins", "galaxies", "rocket", "text", "tissue")
CUBE_FACES = 6

Range = tuple[float, float]


def random_hsv(rng: Generator, hue: Range, saturation: Range, value: Range) -> np.ndarray:
    """An RGB colour (3,) whose hue, saturation and value are drawn uniformly from these ranges."""
    return np.array(colorsys.hsv_to_rgb(rng.uniform(*hue), rng.uniform(*saturation), rng.uniform(*value)))


def colour(rng: Generator, saturation: Range, value: Range) -> np.ndarray:
    """A float32 colour (3,) of any hue."""
    return random_hsv(rng, (0, 1), saturation, value).astype(np.float32)


def paint(rng: Generator) -> np.ndarray:
    """A colour (3,) as manufactured things have them: often vivid, often near white or black."""
    kind = rng.choice(["vivid", "white", "black", "muted"], p=[0.45, 0.2, 0.15, 0.2])
    if kind == "vivid":
        return colour(rng, saturation=(0.4, 1), value=(0.4, 1))
    if kind == "white":
        return colour(rng, saturation=(0, 0.15), value=(0.75, 1))
    if kind == "black":
        return colour(rng, saturation=(0, 0.4), value=(0.04, 0.25))
    return colour(rng, saturation=(0, 0.6), value=(0.25, 0.8))


def noise(rng: Generator, size: int, smoothness: float, stretch: float = 1.0) -> np.ndarray:
    """Tileable noise (size, size, 1) of unit variance.

    Its spectrum falls as 1 / frequency^smoothness, and its features are `stretch` times as tall as they are wide.
    """
    vertical_frequency = np.fft.fftfreq(size)[:, None] * stretch
    horizontal_frequency = np.fft.rfftfreq(size)[None]
    frequency = np.hypot(vertical_frequency, horizontal_frequency) + 1 / size
    white_spectrum = np.fft.rfft2(rng.standard_normal((size, size)))
    field = np.fft.irfft2(white_spectrum / frequency**smoothness)
    standardised = (field - field.mean()) / field.std()
    return standardised.astype(np.float32)[..., None]


@cache
def photograph(name: str) -> np.ndarray:
    """One of the bundled photographs, (H, W, 3)."""
    return np.asarray(Image.open(PHOTOS / f"{name}.jpg"), np.float32) / 255


def photo_crop(rng: Generator, names: tuple[str, ...], size: int, min_share: float = 0.3) -> np.ndarray:
    """A turned square crop (size, size, 3) of one of the named photographs, of at least `min_share` of its side."""
    photo = photograph(names[rng.integers(len(names))])
    height, width = photo.shape[:2]
    side = int(min(height, width) * rng.uniform(min_share, 1))
    top = rng.integers(height - side + 1)
    left = rng.integers(width - side + 1)
    quarter_turns = int(rng.integers(4))
    crop = np.rot90(photo[top : top + side, left : left + side], quarter_turns)
    return cv2.resize(np.ascontiguousarray(crop), (size, size), interpolation=cv2.INTER_AREA)


def blend(first: np.ndarray, second: np.ndarray, weight: np.ndarray | float) -> np.ndarray:
    """`first` where `weight` is 0 or less, `second` where it is 1 or more, and a mix in between."""
    return first + (second - first) * np.clip(weight, 0, 1)


def on_every_face(face: np.ndarray) -> np.ndarray:
    """The cube map (6 * S, S, 3) that repeats one face (S, S, 3)."""
    return np.tile(face, (CUBE_FACES, 1, 1))
