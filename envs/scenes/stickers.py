"""Pictures of everyday things that fly across a real place. They add the outlines and parts that our solids lack."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.spatial.transform import Rotation

from worldmodel.envs.scenes import textures

PANORAMAS = ("city", "courtyard", "forest", "interior", "night", "sunrise", "sunset")
TILE = 96


@cache
def _sheet() -> np.ndarray:
    """Every picture (M, TILE, TILE, 4)."""
    sheet = np.asarray(Image.open(textures.PHOTOS / "stickers.webp"))
    return sheet.reshape(len(sheet) // TILE, TILE, -1, TILE, 4).swapaxes(1, 2).reshape(-1, TILE, TILE, 4)


def _view(rng: Generator, size: int) -> np.ndarray:
    """A look into a panorama, more or less downwards."""
    panorama = textures.photograph(PANORAMAS[rng.integers(len(PANORAMAS))])
    down, right = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] * rng.uniform(0.4, 0.8)
    turn = Rotation.from_euler("yz", [rng.uniform(0, 0.6) ** 2 * 3, rng.uniform(0, 2 * np.pi)])
    x, y, z = np.moveaxis(
        np.stack([np.ones_like(down), rng.choice([-1, 1]) * right, -down], -1) @ turn.as_matrix().T, -1, 0
    )
    where = np.stack([np.arctan2(y, x) / (2 * np.pi) + 0.5, np.arctan2(np.hypot(x, y), z) / np.pi], -1)
    where = (where * panorama.shape[1::-1]).astype(np.float32)
    view = cv2.remap(panorama, where[..., 0], where[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP).clip(0, 1)
    return view[..., rng.permutation(3)] if rng.random() < 0.2 else view


def _sticker(rng: Generator) -> np.ndarray:
    """RGBA, in duller colours than the sheet's, and often with a pattern printed on it."""
    picture = _sheet()[rng.integers(len(_sheet()))] / 255
    colours, alpha = picture[..., rng.permutation(3)], picture[..., 3:]
    colours = 1 - colours if rng.random() < 0.2 else colours
    grey = colours.mean(-1, keepdims=True)
    colours = (grey + rng.uniform(0.1, 1.2) * (colours - grey)).clip(0, 1) ** rng.uniform(1, 3)
    colours *= rng.uniform(0.15, 0.7) / colours[alpha[..., 0] > 0.5].mean()
    if rng.random() < 0.7:
        pattern = textures.skin(rng, TILE)[:TILE] + 0.1
        colours *= 1 + rng.uniform(0.1, 0.7) * (pattern / pattern.mean((0, 1)) - 1)
    return np.concatenate([colours.clip(0, 1) * alpha, alpha], -1).astype(np.float32)


def stickers(rng: Generator, frames: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Frames (T, size, size, 3) and masks (T, size, size). Two to four stickers circle the middle, well apart."""
    images, masks = _view(rng, size)[None].repeat(frames, 0), np.zeros((frames, size, size), np.uint8)
    count, start, pace = rng.integers(2, 5), rng.uniform(0, 2 * np.pi), rng.choice([-1, 1]) * rng.uniform(0.3, 0.45)
    for index in range(count):
        sticker, scale = _sticker(rng), size / TILE * rng.uniform(0.5, 1) * (0.6 - 0.06 * count)
        angle, spin, orbit = rng.normal(0, 1), rng.normal(0, 0.2), rng.uniform(0.24, 0.32)
        stretch = np.exp(rng.normal(0, 0.15, 2))
        for t in range(frames):
            linear = Rotation.from_euler("z", angle + spin * t).as_matrix()[:2, :2] * scale * stretch
            centre = size * (0.5 + 0.5j + orbit * np.exp(1j * (start + 2 * np.pi * index / count + pace * t)))
            pose = np.column_stack([linear, [centre.real, centre.imag] - linear.sum(1) * TILE / 2])
            layer = cv2.warpAffine(sticker, pose, (size, size))
            images[t] = images[t] * (1 - layer[..., 3:]) + layer[..., :3]
            masks[t][layer[..., 3] > 0.5] = index + 1
    return (255 * images.clip(0, 1)).astype(np.uint8), masks
