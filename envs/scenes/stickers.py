"""Pictures of everyday things that fly across a real place. They add the outlines and parts that our solids lack."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy.spatial.transform import Rotation

from worldmodel.envs.scenes import skins, textures

PANORAMAS = ("city", "courtyard", "forest", "interior", "night", "sunrise", "sunset")
TILE = 96  # The side of one picture on the sheet, in pixels.


def sticker_clip(rng: Generator, frames: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Make a clip in which two to four stickers circle the middle of a still background, well apart.

    Returns:
        Frames (T, size, size, 3) and masks (T, size, size) with 0 for the background, both uint8.
    """
    background = _panorama_view(rng, size)
    images = background[None].repeat(frames, axis=0)
    masks = np.zeros((frames, size, size), np.uint8)

    count = rng.integers(2, 5)
    first_phase = rng.uniform(0, 2 * np.pi)
    orbit_speed = rng.choice([-1, 1]) * rng.uniform(0.3, 0.45)  # Radians per frame.
    for index in range(count):
        sticker = _random_sticker(rng)
        scale = size / TILE * rng.uniform(0.5, 1) * (0.6 - 0.06 * count)
        phases = first_phase + 2 * np.pi * index / count + orbit_speed * np.arange(frames)
        for frame, transform in enumerate(_orbit(rng, phases, scale, size)):
            layer = cv2.warpAffine(sticker, transform, (size, size))
            alpha = layer[..., 3]
            images[frame] = images[frame] * (1 - alpha[..., None]) + layer[..., :3]
            masks[frame][alpha > 0.5] = index + 1
    return (255 * images.clip(0, 1)).astype(np.uint8), masks


def _orbit(rng: Generator, phases: np.ndarray, scale: float, size: int) -> list[np.ndarray]:
    """For each phase of a circular orbit, the affine map (2, 3) that takes a spinning sticker into the frame."""
    first_angle = rng.normal(0, 1)
    spin = rng.normal(0, 0.2)
    radius = rng.uniform(0.24, 0.32)
    stretch = np.exp(rng.normal(0, 0.15, 2))

    transforms = []
    for frame, phase in enumerate(phases):
        rotation = Rotation.from_euler("z", first_angle + spin * frame).as_matrix()[:2, :2]
        linear = rotation * scale * stretch
        centre = size * (0.5 + radius * np.array([np.cos(phase), np.sin(phase)]))
        offset = centre - linear.sum(1) * TILE / 2
        transforms.append(np.column_stack([linear, offset]))
    return transforms


def _panorama_view(rng: Generator, size: int) -> np.ndarray:
    """A perspective view (size, size, 3) into an equirectangular panorama, more or less downwards."""
    panorama = textures.photograph(PANORAMAS[rng.integers(len(PANORAMAS))])
    half_field = rng.uniform(0.4, 0.8)  # The tangent of half the field of view.
    pitch = rng.uniform(0, 0.6) ** 2 * 3
    yaw = rng.uniform(0, 2 * np.pi)
    mirror = rng.choice([-1, 1])

    # Cast a ray through each pixel.
    down, right = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j] * half_field
    camera_rays = np.stack([np.ones_like(down), mirror * right, -down], axis=-1)
    rays = camera_rays @ Rotation.from_euler("yz", [pitch, yaw]).as_matrix().T
    x, y, z = np.moveaxis(rays, -1, 0)

    # Look each ray up by its longitude and latitude.
    height, width = panorama.shape[:2]
    columns = ((np.arctan2(y, x) / (2 * np.pi) + 0.5) * width).astype(np.float32)
    rows = (np.arctan2(np.hypot(x, y), z) / np.pi * height).astype(np.float32)
    view = cv2.remap(panorama, columns, rows, cv2.INTER_CUBIC, borderMode=cv2.BORDER_WRAP).clip(0, 1)

    if rng.random() < 0.2:
        view = view[..., rng.permutation(3)]
    return view


@cache
def _pictures() -> np.ndarray:
    """Every picture on the sheet, as uint8 RGBA (M, TILE, TILE, 4)."""
    sheet = np.asarray(Image.open(textures.PHOTOS / "stickers.webp"))
    grid = sheet.reshape(len(sheet) // TILE, TILE, -1, TILE, 4).swapaxes(1, 2)
    return grid.reshape(-1, TILE, TILE, 4)


def _random_sticker(rng: Generator) -> np.ndarray:
    """Premultiplied RGBA (TILE, TILE, 4), in duller colours than the sheet's, and often with a pattern on it."""
    pictures = _pictures()
    picture = pictures[rng.integers(len(pictures))] / 255
    alpha = picture[..., 3:]

    # Change its hues.
    colours = picture[..., rng.permutation(3)]
    if rng.random() < 0.2:
        colours = 1 - colours

    # Change its saturation, gamma and brightness.
    grey = colours.mean(-1, keepdims=True)
    saturation = rng.uniform(0.1, 1.2)
    gamma = rng.uniform(1, 3)
    brightness = rng.uniform(0.15, 0.7)
    colours = (grey + saturation * (colours - grey)).clip(0, 1) ** gamma
    colours *= brightness / colours[alpha[..., 0] > 0.5].mean()

    if rng.random() < 0.7:
        pattern = skins.skin(rng, TILE)[:TILE] + 0.1
        contrast = rng.uniform(0.1, 0.7)
        colours *= 1 + contrast * (pattern / pattern.mean((0, 1)) - 1)
    return np.concatenate([colours.clip(0, 1) * alpha, alpha], axis=-1).astype(np.float32)
