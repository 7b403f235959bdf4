"""Random textures for objects. A skin is a cube map: six square faces of float RGB, stacked as (6 * size, size, 3)."""

import string

import cv2
import numpy as np
from numpy.random import Generator

from worldmodel.envs.scenes.textures import (
    CUBE_FACES,
    GROUND_PHOTOS,
    PICTURE_PHOTOS,
    blend,
    noise,
    on_every_face,
    paint,
    photo_crop,
)

PALETTE_SIZE = 4
STRIPE_SHARPNESS = 5


def skin(rng: Generator, size: int = 64) -> np.ndarray:
    """The skin of a household thing: printed packaging, or a plain, mottled, striped or pictured surface."""
    palette = [paint(rng) for _ in range(PALETTE_SIZE)]
    main_colour, second_colour = palette[:2]
    kind = rng.choice(["label", "plain", "mottled", "stripes", "photo"], p=[0.42, 0.22, 0.14, 0.1, 0.12])
    if kind == "label":
        return np.concatenate([_label(rng, size, palette) for _ in range(CUBE_FACES)])

    if kind == "photo":
        photo = photo_crop(rng, PICTURE_PHOTOS + GROUND_PHOTOS, size)
        face = photo[..., rng.permutation(3)] * (0.6 + 0.6 * main_colour)
    elif kind == "stripes":
        face = blend(main_colour, second_colour, _stripes(rng, size))
    elif kind == "mottled":
        sharpness = rng.uniform(0.3, 3)
        blotches = noise(rng, size, smoothness=rng.uniform(1, 2.2))
        face = blend(main_colour, second_colour, sharpness * blotches)
    else:
        contrast = rng.uniform(0, 0.1)
        face = main_colour * (1 + contrast * noise(rng, size, smoothness=1.0))
    return on_every_face(face)


def _stripes(rng: Generator, size: int) -> np.ndarray:
    """A blending weight (size, size, 1) that is positive in horizontal stripes."""
    phases = np.linspace(0, rng.uniform(6, 40), size)
    threshold = rng.uniform(0, 0.7)
    weight_by_row = STRIPE_SHARPNESS * (np.sin(phases) - threshold)
    return np.broadcast_to(weight_by_row[:, None, None], (size, size, 1))


def _label(rng: Generator, size: int, palette: list[np.ndarray]) -> np.ndarray:
    """One face of printed packaging: a few graphics on the palette's first colour, and then a few words."""
    image = np.tile(palette[0], (size, size, 1))
    for _ in range(rng.integers(1, 5)):
        _draw_graphic(rng, image, palette)
    for _ in range(rng.integers(5)):
        lettering = _random_word(rng, size)
        ink = palette[rng.integers(1, len(palette))]
        image = blend(image, ink, lettering)
    return image


def _draw_graphic(rng: Generator, image: np.ndarray, palette: list[np.ndarray]) -> None:
    """Draw a band, a panel, a badge or a picture on `image`."""
    size = len(image)
    ink = palette[rng.integers(len(palette))].tolist()
    x, y = rng.integers(size, size=2).tolist()
    width, height = rng.integers(size // 8, size // 2, size=2).tolist()
    kind = rng.choice(["band", "panel", "badge", "picture"])
    if kind == "band":
        cv2.rectangle(image, (0, y), (size, y + height), ink, cv2.FILLED)
    elif kind == "panel":
        cv2.rectangle(image, (x - width, y - height), (x + width // 2, y), ink, cv2.FILLED)
    elif kind == "badge":
        cv2.ellipse(image, (x, y), (width // 2, height // 2), 0, 0, 360, ink, cv2.FILLED)
    else:
        top = y // 2
        left = x // 2
        image[top : top + width, left : left + width] = photo_crop(rng, PICTURE_PHOTOS, width)


def _random_word(rng: Generator, size: int) -> np.ndarray:
    """A blending weight (size, size, 1) that is 1 on the letters of a random word."""
    length = rng.integers(3, 10)
    word = "".join(rng.choice(list(string.ascii_letters), length))
    left = int(rng.integers(size // 3))
    baseline = int(rng.integers(8, size))
    font_scale = rng.uniform(0.25, 0.8)
    thickness = int(rng.integers(1, 3))

    letters = np.zeros((size, size), np.uint8)
    cv2.putText(letters, word, (left, baseline), cv2.FONT_HERSHEY_SIMPLEX, font_scale, 255, thickness)
    return letters[..., None] / 255
