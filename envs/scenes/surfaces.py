"""Random textures for floors and backdrops. Each is a float RGB image (size, size, 3)."""

import numpy as np
from numpy.random import Generator

from worldmodel.envs.scenes.textures import (
    GROUND_PHOTOS,
    PICTURE_PHOTOS,
    blend,
    colour,
    noise,
    paint,
    photo_crop,
    random_hsv,
)

SKY_BLUE = np.array([0.45, 0.65, 0.95])
HORIZON_SHARPNESS = 40


def floor(rng: Generator, size: int = 256) -> np.ndarray:
    """Ground: stone, soil, grass, wood, tiles or paint."""
    base = _floor_colour(rng)
    kind = rng.choice(["photo", "patches", "tiles", "grain", "plain"], p=[0.3, 0.25, 0.2, 0.12, 0.13])
    if kind == "photo":
        image = _tinted_photo(rng, size, base)
    elif kind == "tiles":
        image = _tiles(rng, size, base)
    elif kind == "grain":
        image = _wood_grain(rng, size, base)
    else:
        image = np.broadcast_to(base, (size, size, 3))

    if kind == "patches" or (kind == "photo" and rng.random() < 0.5):
        image = _with_patches(rng, image, base)

    dirt_contrast = rng.uniform(0, 0.02 if kind == "plain" else 0.12)
    dirt = noise(rng, size, smoothness=rng.uniform(0.3, 1.5))
    return image * (1 + dirt_contrast * dirt)


def _floor_colour(rng: Generator) -> np.ndarray:
    """Half the time an earthy colour, from brown to green. Otherwise any hue."""
    max_saturation = 0.75 if rng.random() < 0.5 else 0.3
    any_hue = colour(rng, saturation=(0, max_saturation), value=(0.25, 0.95))
    if rng.random() < 0.5:
        return random_hsv(rng, hue=(0.03, 0.3), saturation=(0.05, 0.6), value=(0.3, 0.9))
    return any_hue


def _tinted_photo(rng: Generator, size: int, base: np.ndarray) -> np.ndarray:
    photo = photo_crop(rng, GROUND_PHOTOS, size, min_share=0.5)
    detail = photo / photo.mean((0, 1))
    contrast = rng.uniform(0.4, 1)
    return base * blend(np.ones(3), detail, contrast)


def _tiles(rng: Generator, size: int, base: np.ndarray) -> np.ndarray:
    """Tiles, planks or a chequer, with joints."""
    contrast = rng.uniform(0.05, 0.4)
    rows, columns = rng.choice([1, 2, 4, 8, 16], 2)
    y, x = np.mgrid[:size, :size] / size
    row = (y * rows).astype(int)
    column = (x * columns).astype(int)

    shade = rng.normal(0, contrast / 3, (rows, columns))[row, column]
    if rng.random() < 0.3:
        shade = ((row + column) % 2 - 0.5) * contrast * 2

    distance_to_edge = np.minimum(y * rows % 1 / rows, x * columns % 1 / columns)
    is_joint = distance_to_edge < rng.uniform(0, 0.012)
    joint_darkness = rng.uniform(-0.5, 0.7)
    return base * (1 + shade - is_joint * joint_darkness)[..., None]


def _wood_grain(rng: Generator, size: int, base: np.ndarray) -> np.ndarray:
    contrast = rng.uniform(0.05, 0.2)
    grain = noise(rng, size, smoothness=1.2, stretch=rng.uniform(5, 30))
    return base * (1 + contrast * grain)


def _with_patches(rng: Generator, image: np.ndarray, base: np.ndarray) -> np.ndarray:
    stain = colour(rng, saturation=(0, 0.6), value=(0.1, 0.8))
    patch_colour = blend(base, stain, rng.uniform(0.3, 0.8))
    sharpness = rng.uniform(0.2, 1)
    patches = noise(rng, len(image), smoothness=rng.uniform(0.7, 1.7))
    return blend(image, patch_colour, 0.3 + sharpness * patches)


def simulator_floor(rng: Generator, size: int = 256) -> np.ndarray:
    """A floor as simulators have them: a flat colour, a chequer or a ruled grid. Sometimes it is any other floor."""
    kind = rng.choice(["flat", "chequer", "ruled", "other"], p=[0.4, 0.3, 0.1, 0.2])
    if kind == "other":
        return floor(rng, size)

    if rng.random() < 0.85:
        max_saturation = 0.7 if rng.random() < 0.5 else 0.05
        base = colour(rng, saturation=(0, max_saturation), value=(0, 1))
    else:
        base = np.ones(3) * rng.integers(2)  # Pure black or white.

    y, x = np.mgrid[:size, :size] / size
    if kind == "chequer":
        pattern = (x < 0.5) ^ (y < 0.5)
    elif kind == "ruled":
        pattern = np.minimum(x, y) < 0.02
    else:
        pattern = np.zeros((size, size))
    contrast = rng.uniform(0.05, 0.3)
    is_dark = base.mean() < 0.5
    return base + pattern[..., None] * (contrast if is_dark else -contrast)


def backdrop(rng: Generator, size: int = 256) -> np.ndarray:
    """What stands behind the floor: a skyline, a wall with openings, a photograph or more ground."""
    kind = rng.choice(["skyline", "wall", "photo", "ground"], p=[0.35, 0.3, 0.2, 0.15])
    if kind == "photo":
        return photo_crop(rng, PICTURE_PHOTOS, size, min_share=0.6)
    ground = floor(rng, size)  # Drawn for a skyline too, since every later draw of the scene depends on it.
    if kind == "skyline":
        return _skyline(rng, size)
    if kind == "wall":
        return _with_openings(rng, ground)
    return ground


def _skyline(rng: Generator, size: int) -> np.ndarray:
    """A sky, with one to three ragged layers of hills or foliage in front of it."""
    sky = blend(np.ones(3), SKY_BLUE, rng.random())
    image = np.broadcast_to(sky, (size, size, 3))
    y = np.linspace(0, 1, size)[:, None, None]
    layers = rng.integers(1, 4)
    for horizon in np.sort(rng.uniform(0.3, 0.95, layers)):
        tint = random_hsv(rng, hue=(0.05, 0.35), saturation=(0.1, 0.8), value=(0.15, 0.7))
        raggedness = rng.uniform(0.01, 0.2)
        below_horizon = y - horizon + raggedness * noise(rng, size, smoothness=rng.uniform(1, 1.8))
        contrast = rng.uniform(0.1, 0.5)
        foliage = tint * (1 + contrast * noise(rng, size, smoothness=1.0))
        image = blend(image, foliage, below_horizon * HORIZON_SHARPNESS)
    return image


def _with_openings(rng: Generator, wall: np.ndarray) -> np.ndarray:
    """The wall, with one to four rows of evenly spaced windows or doors."""
    size = len(wall)
    image = wall.astype(np.float32)
    for _ in range(rng.integers(1, 5)):
        period = rng.integers(size // 10, size // 2)
        top = rng.integers(size)
        height = rng.integers(4, size)
        width = rng.integers(2, period)
        inside = floor(rng, size) if rng.random() < 0.5 else np.broadcast_to(paint(rng), image.shape)
        offset = rng.integers(period)

        rows = slice(top, top + height)
        columns = (np.arange(size) + offset) % period < width
        image[rows, columns] = inside[rows, columns]
    return image
