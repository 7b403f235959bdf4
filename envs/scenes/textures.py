"""Random textures, as float RGB arrays in [0, 1]: procedural patterns and crops of public-domain photographs."""

import colorsys
import string
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image

PHOTOS = Path(__file__).parent / "photos"
GROUND_PHOTOS = ("brick", "grass", "gravel", "tissue")
PICTURE_PHOTOS = ("astronaut", "cat", "coffee", "coins", "galaxies", "rocket", "text", "tissue")


def colour(rng: Generator, saturation: tuple[float, float], value: tuple[float, float]) -> np.ndarray:
    """A colour of any hue."""
    return np.array(colorsys.hsv_to_rgb(rng.random(), rng.uniform(*saturation), rng.uniform(*value)), np.float32)


def paint(rng: Generator) -> np.ndarray:
    """A colour as manufactured things have them: often vivid, often near white or black."""
    saturation, value = [
        ((0.4, 1), (0.4, 1)),
        ((0, 0.15), (0.75, 1)),
        ((0, 0.4), (0.04, 0.25)),
        ((0, 0.6), (0.25, 0.8)),
    ][rng.choice(4, p=[0.45, 0.2, 0.15, 0.2])]
    return colour(rng, saturation, value)


def _noise(rng: Generator, size: int, roughness: float, stretch: float = 1.0) -> np.ndarray:
    """Tileable noise of unit variance, (size, size, 1), whose spectrum falls as 1 / f^roughness."""
    frequency = np.hypot(np.fft.fftfreq(size)[:, None] * stretch, np.fft.rfftfreq(size)[None]) + 1 / size
    field = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((size, size))) / frequency**roughness)
    return ((field - field.mean()) / field.std()).astype(np.float32)[..., None]


@cache
def photograph(name: str) -> np.ndarray:
    return np.asarray(Image.open(PHOTOS / f"{name}.jpg"), np.float32) / 255


def _crop(rng: Generator, names: tuple[str, ...], size: int, smallest: float = 0.3) -> np.ndarray:
    photo = photograph(names[rng.integers(len(names))])
    side = int(min(photo.shape[:2]) * rng.uniform(smallest, 1))
    top, left = (rng.integers(extent - side + 1) for extent in photo.shape[:2])
    crop = np.rot90(photo[top : top + side, left : left + side], int(rng.integers(4)))
    return cv2.resize(np.ascontiguousarray(crop), (size, size), interpolation=cv2.INTER_AREA)


def _blend(first: np.ndarray, second: np.ndarray, weight: np.ndarray) -> np.ndarray:
    return first + (second - first) * np.clip(weight, 0, 1)


def _tiles(rng: Generator, size: int, base: np.ndarray, contrast: float) -> np.ndarray:
    """Tiles, planks or a chequer, with joints."""
    rows, columns = rng.choice([1, 2, 4, 8, 16], 2)
    y, x = np.mgrid[:size, :size] / size
    row, column = (y * rows).astype(int), (x * columns).astype(int)
    shade = rng.normal(0, contrast / 3, (rows, columns))[row, column]
    if rng.random() < 0.3:
        shade = ((row + column) % 2 - 0.5) * contrast * 2
    joint = np.minimum(y * rows % 1 / rows, x * columns % 1 / columns) < rng.uniform(0, 0.012)
    return base * (1 + shade - joint * rng.uniform(-0.5, 0.7))[..., None]


def floor(rng: Generator, size: int = 256) -> np.ndarray:
    """Ground: stone, soil, grass, wood, tiles or paint."""
    base = colour(rng, (0, 0.75) if rng.random() < 0.5 else (0, 0.3), (0.25, 0.95))
    if rng.random() < 0.5:
        base = np.array(colorsys.hsv_to_rgb(rng.uniform(0.03, 0.3), rng.uniform(0.05, 0.6), rng.uniform(0.3, 0.9)))
    kind = rng.choice(["photo", "patches", "tiles", "grain", "plain"], p=[0.3, 0.25, 0.2, 0.12, 0.13])
    image = np.broadcast_to(base, (size, size, 3))
    if kind == "photo":
        photo = _crop(rng, GROUND_PHOTOS, size, 0.5)
        image = base * _blend(np.ones(3), photo / photo.mean((0, 1)), np.array(rng.uniform(0.4, 1)))
    elif kind == "tiles":
        image = _tiles(rng, size, base, rng.uniform(0.05, 0.4))
    elif kind == "grain":
        image = base * (1 + rng.uniform(0.05, 0.2) * _noise(rng, size, 1.2, rng.uniform(5, 30)))
    if kind == "patches" or (kind == "photo" and rng.random() < 0.5):
        other = _blend(base, colour(rng, (0, 0.6), (0.1, 0.8)), np.array(rng.uniform(0.3, 0.8)))
        image = _blend(image, other, 0.3 + rng.uniform(0.2, 1) * _noise(rng, size, rng.uniform(0.7, 1.7)))
    return image * (1 + rng.uniform(0, 0.02 if kind == "plain" else 0.12) * _noise(rng, size, rng.uniform(0.3, 1.5)))


def simulator_floor(rng: Generator, size: int = 256) -> np.ndarray:
    """A flat colour from black to white, a chequer or a ruled grid; sometimes any other floor."""
    kind = rng.choice(["flat", "chequer", "ruled", "other"], p=[0.4, 0.3, 0.1, 0.2])
    if kind == "other":
        return floor(rng, size)
    base = (
        colour(rng, (0, 0.7) if rng.random() < 0.5 else (0, 0.05), (0, 1))
        if rng.random() < 0.85
        else np.ones(3) * rng.integers(2)
    )
    y, x = np.mgrid[:size, :size] / size
    pattern = {"flat": 0 * x, "chequer": (x < 0.5) ^ (y < 0.5), "ruled": np.minimum(x, y) < 0.02}[kind]
    return base + pattern[..., None] * rng.uniform(0.05, 0.3) * (1 if base.mean() < 0.5 else -1)


def backdrop(rng: Generator, size: int = 256) -> np.ndarray:
    """What stands behind the floor: a skyline, foliage, a wall with openings, or a photograph."""
    kind = rng.choice(["skyline", "wall", "photo", "ground"], p=[0.35, 0.3, 0.2, 0.15])
    if kind == "photo":
        return _crop(rng, PICTURE_PHOTOS, size, 0.6)
    image = floor(rng, size)
    if kind == "skyline":
        image = np.broadcast_to(_blend(np.ones(3), np.array([0.45, 0.65, 0.95]), np.array(rng.random())), image.shape)
        height = np.linspace(0, 1, size)[:, None, None]
        for level in np.sort(rng.uniform(0.3, 0.95, rng.integers(1, 4))):
            tint = np.array(colorsys.hsv_to_rgb(rng.uniform(0.05, 0.35), rng.uniform(0.1, 0.8), rng.uniform(0.15, 0.7)))
            edge = height - level + rng.uniform(0.01, 0.2) * _noise(rng, size, rng.uniform(1, 1.8))
            image = _blend(image, tint * (1 + rng.uniform(0.1, 0.5) * _noise(rng, size, 1.0)), edge * 40)
    elif kind == "wall":
        image = image.astype(np.float32)
        for _ in range(rng.integers(1, 5)):
            period = rng.integers(size // 10, size // 2)
            top, tall, wide = rng.integers(size), rng.integers(4, size), rng.integers(2, period)
            inside = floor(rng, size) if rng.random() < 0.5 else np.broadcast_to(paint(rng), image.shape)
            columns = (np.arange(size) + rng.integers(period)) % period < wide
            image[top : top + tall, columns] = inside[top : top + tall, columns]
    return image


def _label(rng: Generator, size: int, palette: list[np.ndarray]) -> np.ndarray:
    """Printed packaging: panels, badges, pictures and lettering."""
    image = np.tile(palette[0], (size, size, 1))
    for _ in range(rng.integers(1, 5)):
        ink = palette[rng.integers(len(palette))].tolist()
        x, y = rng.integers(size, size=2).tolist()
        width, height = rng.integers(size // 8, size // 2, size=2).tolist()
        shape = rng.integers(4)
        if shape == 0:
            cv2.rectangle(image, (0, y), (size, y + height), ink, -1)
        elif shape == 1:
            cv2.rectangle(image, (x - width, y - height), (x + width // 2, y), ink, -1)
        elif shape == 2:
            cv2.ellipse(image, (x, y), (width // 2, height // 2), 0, 0, 360, ink, -1)
        else:
            image[y // 2 : y // 2 + width, x // 2 : x // 2 + width] = _crop(rng, PICTURE_PHOTOS, width)
    for _ in range(rng.integers(5)):
        letters = np.zeros((size, size), np.uint8)
        word = "".join(rng.choice(list(string.ascii_letters), rng.integers(3, 10)))
        origin = (int(rng.integers(size // 3)), int(rng.integers(8, size)))
        cv2.putText(
            letters, word, origin, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.25, 0.8), 255, int(rng.integers(1, 3))
        )
        image = _blend(image, palette[rng.integers(1, len(palette))], letters[..., None] / 255)
    return image


def skin(rng: Generator, size: int = 64) -> np.ndarray:
    """The six faces of one object's cube texture, (6 * size, size, 3)."""
    palette = [paint(rng) for _ in range(4)]
    kind = rng.choice(["label", "plain", "mottled", "stripes", "photo"], p=[0.42, 0.22, 0.14, 0.1, 0.12])
    if kind == "label":
        return np.concatenate([_label(rng, size, palette) for _ in range(6)])
    if kind == "photo":
        face = _crop(rng, PICTURE_PHOTOS + GROUND_PHOTOS, size)[..., rng.permutation(3)] * (0.6 + 0.6 * palette[0])
    elif kind == "stripes":
        wave = np.sin(np.linspace(0, rng.uniform(6, 40), size))[:, None, None] + np.zeros((size, size, 1))
        face = _blend(palette[0], palette[1], 5 * (wave - rng.uniform(0, 0.7)))
    elif kind == "mottled":
        face = _blend(palette[0], palette[1], rng.uniform(0.3, 3) * _noise(rng, size, rng.uniform(1, 2.2)))
    else:
        face = palette[0] * (1 + rng.uniform(0, 0.1) * _noise(rng, size, 1.0))
    return np.tile(face, (6, 1, 1))
